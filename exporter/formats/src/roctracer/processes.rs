//! Tells which process a line is of. Runs in containers have the same process ID.

use foldhash::HashMap;
use rocspan_collector::record::{Domain, Interval, Process, ProcessKey};

use super::line::Line;
use crate::import::coverage::may_be_one_boot;
use crate::import::importer::{Importer, InputFile};

/// roctracer writes a file for each of these, or all to one.
#[derive(Clone, Copy, PartialEq)]
enum Output {
    HipCalls,
    HsaCalls,
    HipWork,
    HsaCopies,
    Markers,
}

struct Known {
    key: ProcessKey,
    outputs: Vec<Output>,
    span: Interval,
}

#[derive(Default)]
pub struct Processes {
    /// By process ID.
    all: HashMap<u32, Vec<Known>>,
    /// By process ID, where in `all` the current file's lines go.
    of_file: HashMap<u32, usize>,
}

impl Processes {
    pub fn next_file(&mut self) {
        self.of_file.clear();
    }

    /// A file joins the process with its ID that is nearest in time and still lacks what it holds.
    pub fn of(
        &mut self,
        line: &Line<'_>,
        file: &InputFile,
        importer: &mut Importer<'_>,
    ) -> Option<ProcessKey> {
        let (output, time) = match line {
            Line::Call(call) if Domain::of(call.name).is_some_and(|it| it.is_hsa()) => {
                (Output::HsaCalls, call.time.start)
            }
            Line::Call(call) => (Output::HipCalls, call.time.start),
            Line::Work { place: Some(_), time, .. } => (Output::HipWork, time.start),
            Line::Work { time, .. } => (Output::HsaCopies, time.start),
            Line::Marker { time, .. } => (Output::Markers, *time),
            Line::Damaged | Line::Other => return None,
        };
        let (pid, now) = (line.pid()?, Interval::at(time));
        let known = self.all.entry(pid).or_default();
        let index = *self.of_file.entry(pid).or_insert_with(|| {
            let fits = |known: &Known| {
                !known.outputs.contains(&output) && may_be_one_boot(known.span, now)
            };
            let distance = |span: Interval| time.abs_diff(time.clamp(span.start, span.end));
            let fitting = (0..known.len()).filter(|index| fits(&known[*index]));
            fitting.min_by_key(|index| distance(known[*index].span)).unwrap_or_else(|| {
                let process = Process { pid, source: "roctracer".into(), ..Process::default() };
                let key = importer.add_process(process, file);
                known.push(Known { key, outputs: Vec::new(), span: now });
                known.len() - 1
            })
        });
        let Known { key, outputs, span } = &mut known[index];
        *span = span.hull(now);
        if !outputs.contains(&output) {
            outputs.push(output);
        }
        Some(*key)
    }
}
