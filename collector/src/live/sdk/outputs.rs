//! Makes records of what only the SDK gives, and reports a request that has yielded nothing.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rocspan_wire::records::{self as wire, FileSaved};
use rocspan_wire::sdk::{INSTRUCTION_TYPES, STALL_REASONS};

use super::disassembler::{self, Line, Listing};
use super::wave_decoder::WaveDecoder;
use super::{Sdk, waves};
use crate::record::{
    BitFields, Event, Interner, Sample, SideContent, SideFile, WavePlace, WaveState,
};

/// How many code objects and thread traces of one process are taken.
const MAX_FILES: usize = 1 << 20;

/// What the SDK has yielded in a session.
#[derive(Default)]
pub struct SdkOutputs {
    sdk: Option<Sdk>,
    disassembler: Option<PathBuf>,
    /// Whether any process had the SDK as its source.
    pub was_source: bool,
    pub has_counters: bool,
    has_samples: bool,
    has_traces: bool,
    notes: BTreeSet<String>,
}

/// The files that one process has saved.
#[derive(Default)]
pub struct ProcessFiles {
    code: HashMap<u64, Listing>,
    /// Thread traces, each with its dispatch and shader engine.
    traces: Vec<(PathBuf, u64, u32)>,
}

impl ProcessFiles {
    pub(super) fn line(
        &mut self,
        code: u64,
        address: u64,
        program: Option<&Path>,
    ) -> Option<&Line> {
        self.code.get_mut(&code)?.line(address, program?)
    }
}

impl SdkOutputs {
    pub fn new(sdk: Option<Sdk>) -> Self {
        let disassembler = sdk.as_ref().and_then(|sdk| disassembler::find(sdk.install.as_ref()));
        Self { sdk, disassembler, ..Self::default() }
    }

    /// The record of a file that the probe has saved. `None` if it is no file in the session's folder.
    pub fn file(
        &mut self,
        saved: FileSaved,
        path: &[u8],
        files: &mut ProcessFiles,
    ) -> Option<Event> {
        let path = Path::new(OsStr::from_bytes(path));
        let folder = self.sdk.as_ref()?.request.folder.as_deref()?;
        let is_full = files.code.len() + files.traces.len() >= MAX_FILES;
        // A link could lead anywhere, and reading a pipe would hang.
        let found = (path.parent()? == Path::new(folder)).then(|| path.symlink_metadata().ok())?;
        if is_full || found.as_ref().is_some_and(|found| !found.is_file()) {
            return None;
        }
        let content = if saved.engine == FileSaved::CODE_OBJECT {
            files.code.insert(saved.id, Listing::new(path.into()));
            SideContent::CodeObject { id: saved.id }
        } else {
            self.has_traces = true;
            files.traces.push((path.into(), saved.id, saved.engine as u32));
            SideContent::RawThreadTrace { dispatch_id: saved.id, engine: saved.engine as u32 }
        };
        let name = (*path.file_name()?.to_string_lossy()).into();
        let bytes = found.map(|found| found.len());
        Some(Event::SideFile(Box::new(SideFile { name, bytes, content })))
    }

    pub fn sample(
        &mut self,
        it: &wire::Sample,
        files: &mut ProcessFiles,
        texts: &mut Interner,
    ) -> Event {
        self.has_samples = true;
        let mut word = |words: &[&str], number: u8| match words.get(usize::from(number)) {
            Some(word) => texts.intern(word),
            None => texts.intern(&number.to_string()),
        };
        let wave = (it.is_stochastic != 0).then(|| WaveState {
            issued: it.issued != 0,
            instruction_type: word(&INSTRUCTION_TYPES, it.instruction_type),
            stall_reason: word(&STALL_REASONS, it.stall_reason),
            wave_count: it.wave_count,
            snapshot: Some(BitFields::SNAPSHOT.only(it.snapshot.into())),
            memory_counters: (it.has_memory_counters != 0).then_some(it.memory_counters.into()),
        });
        let line = files.line(it.code_object, it.offset, self.disassembler.as_deref());
        Event::Sample(Box::new(Sample {
            time: it.time,
            correlation: it.correlation,
            dispatch_id: it.dispatch,
            exec_mask: it.exec_mask,
            location: Some((it.code_object, it.offset)),
            instruction: line.map(|line| line.text.clone()),
            source_line: line.and_then(|line| line.source.clone()),
            place: Some(WavePlace {
                hardware_id: Some(BitFields::HARDWARE_ID.only(it.hardware_id)),
                workgroup: Some(it.workgroup),
                wave_in_group: it.wave_in_group.into(),
            }),
            wave,
        }))
    }

    /// Decodes a process's thread traces. That is slow, so it waits for the process's end.
    pub fn decode(&mut self, mut files: ProcessFiles, out: &mut dyn FnMut(Event)) {
        let Some(sdk) = &self.sdk else { return };
        if files.traces.is_empty() {
            return;
        }
        let folder = sdk.decoder_folder.as_deref().or(sdk.install.as_ref().map(|it| it.folder()));
        let Some(decoder) = WaveDecoder::load(folder) else {
            self.notes.insert(format!(
                "the thread trace is saved and not decoded, because {} is not installed; \
                 --att-library-path names its folder",
                WaveDecoder::LIBRARY
            ));
            return;
        };
        for (path, dispatch, engine) in std::mem::take(&mut files.traces) {
            let mut line =
                |code, address| files.line(code, address, self.disassembler.as_deref()).cloned();
            let warnings = match std::fs::read(&path) {
                Ok(data) => waves::decode(&decoder, data, (dispatch, engine), &mut line, out),
                Err(error) => vec![error.to_string()],
            };
            self.notes
                .extend(warnings.iter().map(|warning| format!("{}: {warning}", path.display())));
        }
    }

    /// The notes, and the reasons why the session counts as failed.
    pub fn finish(
        mut self,
        refusals: impl Iterator<Item = String>,
    ) -> (BTreeSet<String>, Vec<String>) {
        let mut refusals: Vec<_> = refusals.collect();
        if self.disassembler.is_none() && (self.has_samples || self.has_traces) {
            let why = "instructions have no text, because llvm-objdump is neither in ROCm nor on the PATH";
            self.notes.insert(why.into());
        }
        let request = self.sdk.map(|sdk| sdk.request).unwrap_or_default();
        let checks = [
            (request.needs_sdk(), self.was_source, "no process had rocprofiler-sdk as its source"),
            (
                !request.counters.is_empty(),
                self.has_counters,
                "no counter was read: no kernel ran, or the GPU gave no values",
            ),
            (
                request.sampling.is_some(),
                self.has_samples,
                "no PC sample was taken: the kernels may be shorter than --pc-sampling-interval",
            ),
            (
                request.thread_trace.is_some(),
                self.has_traces,
                "no thread trace was taken: no dispatch was chosen, or the GPU gave no data",
            ),
        ];
        let empty = checks.into_iter().find(|(requested, got, _)| *requested && !got);
        if let Some((.., why)) = empty
            && refusals.is_empty()
        {
            refusals.push(why.into());
        }
        (self.notes, refusals)
    }
}
