//! One process's JSON file. Its arrays grow side by side, and are joined when the process ends.

mod catalogue;
mod host_functions;
mod records;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use catalogue::Catalogue;
use rocspan_collector::record::{Process, ProcessEnd};
use serde_json::{Map, Value, json};

use crate::rocprofv3::files::{Files, with_ending};
use crate::rocprofv3::rows::Row;
use crate::rocprofv3::spool::Spooled;
use crate::rocprofv3::stats::Stats;
use crate::rocprofv3::tables::{JSON_ENDING, TABLES, Table};
use crate::rocprofv3::{NameForm, Statistics, Style};

/// JSON cannot be added to, so a live file is written afresh at each flush, up to this size.
const PREVIEW_BYTES: u64 = 8 << 20;

pub struct Document {
    path: PathBuf,
    process: Process,
    /// `metadata.config`.
    config: Value,
    command: Vec<String>,
    catalogue: Catalogue,
    /// The elements of each array, with commas between them.
    arrays: [Spooled; TABLES],
    /// Those of `strings.marker_api`.
    messages: Spooled,
    /// How many records with an interval have come since the file was last written.
    pub unwritten: u64,
    has_changed: bool,
    outgrew_previews: bool,
}

impl Document {
    /// Without a `command`, there is only the program's name.
    pub fn new(
        prefix: &Path,
        process: Process,
        style: Style,
        statistics: &Statistics,
        command: &[String],
    ) -> Self {
        let mut config = statistics.config();
        config["json_output"] = true.into();
        config["kernel_rename"] = style.kernel_rename.into();
        config["group_by_queue"] = style.group_by_queue.into();
        config["demangle"] = (style.kernel_names != NameForm::Mangled).into();
        config["truncate"] = (style.kernel_names == NameForm::Truncated).into();
        let name = || process.name.iter().map(|name| name.as_str().into()).collect();
        let command = if command.is_empty() { name() } else { command.into() };
        let path = with_ending(prefix, JSON_ENDING);
        let (arrays, messages, has_changed, outgrew_previews) = Default::default();
        Self {
            path,
            process,
            config,
            command,
            catalogue: Catalogue::new(style.kernel_names),
            arrays,
            messages,
            unwritten: 0,
            has_changed,
            outgrew_previews,
        }
    }

    pub fn add(&mut self, row: &Row<'_>, is_timed: bool) -> io::Result<()> {
        self.unwritten += u64::from(is_timed);
        self.has_changed = true;
        self.catalogue.note(row);
        self.write_record(row)
    }

    /// Frees the memory of the arrays that have gathered at least `bytes`.
    pub fn unload(&mut self, bytes: usize, files: &mut Files) -> io::Result<()> {
        let arrays = self.arrays.iter_mut().chain([&mut self.messages]);
        arrays.filter(|it| it.tail.len() >= bytes).try_for_each(|it| files.store(&self.path, it))
    }

    /// Leaves a valid file with what has come so far, in case nothing more is written.
    pub fn preview(&mut self, files: &mut Files) -> io::Result<()> {
        if !files.is_live() || self.outgrew_previews || !std::mem::take(&mut self.has_changed) {
            return Ok(());
        }
        let parts = self.parts(None, None)?;
        self.outgrew_previews = parts.iter().map(Spooled::len).sum::<u64>() > PREVIEW_BYTES;
        if self.outgrew_previews { Ok(()) } else { self.replace(parts, files) }
    }

    pub fn close(
        &mut self,
        end: &ProcessEnd,
        stats: Option<&Stats>,
        files: &mut Files,
    ) -> io::Result<()> {
        self.replace(self.parts(Some(end), stats)?, files)
    }

    fn replace(&mut self, parts: Vec<Spooled>, files: &mut Files) -> io::Result<()> {
        files.replace(self.path.clone(), parts)?;
        self.unwritten = 0;
        Ok(())
    }

    /// The members are in rocprofv3's order, so that a streaming reader has the names first.
    fn parts(&self, end: Option<&ProcessEnd>, stats: Option<&Stats>) -> io::Result<Vec<Spooled>> {
        let mut parts = Vec::new();
        let mut text = Vec::new();
        write!(text, r#"{{"rocprofiler-sdk-tool":[{{"metadata":{}"#, self.metadata(end))?;
        self.catalogue.write_agents_and_counters(&mut text)?;
        write!(text, r#","strings":{{"marker_api":["#)?;
        parts.extend([std::mem::take(&mut text).into(), self.messages.clone()]);
        write!(text, "]")?;
        self.catalogue.write_strings(&mut text)?;
        write!(text, "}}")?;
        self.catalogue.write_symbols(&mut text)?;
        let summary = stats.map_or(json!([]), Stats::to_json);
        write!(text, r#","summary":{summary},"callback_records":{{"counter_collection":["#)?;
        parts.extend([text.into(), self.arrays[Table::Counters as usize].clone()]);
        let mut lead_in = r#"]},"buffer_records":{"#;
        for (table, array) in Table::ALL.into_iter().zip(&self.arrays) {
            if let Some(name) = table.json_array()
                && table != Table::Counters
                && (table != Table::OtherCalls || !array.is_empty())
            {
                parts
                    .extend([format!(r#"{lead_in}"{name}":["#).into_bytes().into(), array.clone()]);
                lead_in = "],";
            }
        }
        parts.push(b"]}}]}\n".to_vec().into());
        Ok(parts)
    }

    fn metadata(&self, end: Option<&ProcessEnd>) -> Value {
        let process = &self.process;
        let account = end.map(|end| {
            let counts = end.account.counts().map(|(name, count)| (name.into(), count.into()));
            counts
                .into_iter()
                .chain([("lost".into(), json!(end.account.lost))])
                .chain([("missing".into(), json!(end.account.gaps))])
                .collect::<Map<_, _>>()
        });
        json!({
            "node": {
                "id": 0, "hash": 0, "machine_id": "", "system_name": "", "release": "",
                "hostname": process.host.as_deref().unwrap_or(""), "version": "",
                "hardware_name": "", "domain_name": "",
            },
            "pid": process.pid,
            "init_time": process.start,
            "fini_time": end.map_or(0, |end| end.time),
            "command": self.command,
            "config": self.config,
            "rocspan": {
                "version": env!("CARGO_PKG_VERSION"),
                "source": process.source.as_str(),
                "complete": end.is_some(),
                "account": account,
            },
        })
    }
}
