//! What the names of a thread trace's files say. Nothing in the files says it.

use std::path::Path;

use rocspan_collector::record::{SideContent, SideFile};

/// From `PREFIX_AGENT_shader_engine_ENGINE_DISPATCH.att` or `PREFIX_GFX_code_object_id_ID.out`.
pub struct RawName {
    /// What the run's other files start with too, such as `4711_`.
    pub prefix: String,
    /// The agent's handle, or 0 for a code object.
    pub agent: u64,
    pub content: SideContent,
}

impl RawName {
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (start, content) = match name.strip_suffix(".att") {
            Some(stem) => {
                let (start, numbers) = stem.rsplit_once("_shader_engine_")?;
                let (engine, dispatch) = numbers.split_once('_')?;
                let (engine, dispatch_id) = (engine.parse().ok()?, dispatch.parse().ok()?);
                (start, SideContent::RawThreadTrace { dispatch_id, engine })
            }
            None => {
                let (start, id) = name.strip_suffix(".out")?.rsplit_once("_code_object_id_")?;
                (start, SideContent::CodeObject { id: id.parse().ok()? })
            }
        };
        let (prefix, agent) = start.split_at(start.rfind('_').map_or(0, |at| at + 1));
        Some(Self { prefix: prefix.into(), agent: agent.parse().unwrap_or(0), content })
    }

    /// The record for the file that has this name.
    pub fn listed(&self, path: &Path, bytes: Option<u64>) -> SideFile {
        let name = (*path.file_name().unwrap_or_default().to_string_lossy()).into();
        SideFile { name, bytes, content: self.content }
    }
}

/// The agent's handle and the dispatch, from `ui_output_agent_AGENT_dispatch_DISPATCH`.
pub fn decoded(folder: &Path) -> Option<(u64, u64)> {
    let (_, numbers) = folder.file_name()?.to_str()?.split_once("ui_output_agent_")?;
    let (agent, dispatch) = numbers.split_once("_dispatch_")?;
    let dispatch = dispatch.split(|c: char| !c.is_ascii_digit()).next()?;
    Some((agent.parse().ok()?, dispatch.parse().ok()?))
}

/// Whether the file is in the folder of a decoded trace.
pub fn is_beside_an_index(path: &Path) -> bool {
    path.with_file_name("filenames.json").exists()
}
