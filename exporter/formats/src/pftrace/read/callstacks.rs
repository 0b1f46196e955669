//! Undoes the interning of stacks.

use std::sync::Arc;

use foldhash::HashMap;
use rocspan_collector::record::{CodeAddress, Frame, Stack, Text};
use rocspan_protos::{self as protos, InternedData};

use crate::pftrace::decoded::lossy;

#[derive(Default)]
pub struct Callstacks {
    functions: HashMap<u64, Text>,
    files: HashMap<u64, Text>,
    paths: HashMap<u64, Text>,
    binaries: HashMap<u64, Text>,
    frames: HashMap<u64, Arc<Frame>>,
    stacks: HashMap<u64, Stack>,
}

impl Callstacks {
    /// What refers to something unknown stays unknown itself.
    pub fn learn(&mut self, fresh: &InternedData) {
        for (known, fresh) in [
            (&mut self.functions, &fresh.function_names),
            (&mut self.files, &fresh.source_paths),
            (&mut self.paths, &fresh.mapping_paths),
        ] {
            known.extend(fresh.iter().map(|entry| (entry.iid(), lossy(entry.text()))));
        }
        self.binaries.extend(fresh.mappings.iter().filter_map(|mapping| {
            Some((mapping.iid(), self.paths.get(mapping.path_string_ids.first()?)?.clone()))
        }));
        for frame in &fresh.frames {
            let found = self.frame(frame);
            self.frames.extend(found.map(|found| (frame.iid(), found.into())));
        }
        self.stacks.extend(fresh.callstacks.iter().filter_map(|stack| {
            let frames = stack.frame_ids.iter().map(|id| self.frames.get(id).cloned());
            Some((stack.iid(), frames.collect::<Option<_>>()?))
        }));
    }

    pub fn get(&self, id: u64) -> Option<Stack> {
        self.stacks.get(&id).cloned()
    }

    fn frame(&self, frame: &protos::Frame) -> Option<Frame> {
        let optional = |known: &HashMap<u64, Text>, id: Option<u64>| match id {
            Some(id) => known.get(&id).cloned().map(Some),
            None => Some(None),
        };
        let binary = optional(&self.binaries, frame.mapping_id)?;
        Some(Frame {
            function: self.functions.get(&frame.function_name_id?)?.clone(),
            file: optional(&self.files, frame.source_path_iid)?,
            line: frame.line_number,
            address: binary.map(|binary| CodeAddress { binary, offset: frame.rel_pc() }),
        })
    }
}
