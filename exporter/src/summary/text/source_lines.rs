//! GPU time by the line that launched it.

use super::page::{Name, Page};
use super::units::{count, duration, share};
use crate::summary::{Launched, SourceLine, Summary, WithoutLine};

impl Page {
    pub fn source_lines(&mut self, summary: &Summary) {
        let Some(WithoutLine { no_stack, no_own_frame }) = summary.without_source_line else {
            return;
        };
        let lines = &summary.source_lines;
        let all = lines.iter().map(|line| line.work).chain([no_stack, no_own_frame]);
        let total_ns = all.fold(0u64, |all, work| all.saturating_add(work.gpu_ns));
        self.section("Source lines", "GPU time by the innermost line outside installed code");
        if !lines.is_empty() {
            let folder = shared_folder(lines);
            let rows = lines.iter().map(|SourceLine { file, line, function, work }| {
                let Launched { kernels, copies, gpu_ns } = *work;
                let file = file.strip_prefix(folder).unwrap_or(file);
                let name = line.map_or(file.into(), |line| format!("{file}:{line} {function}"));
                let cells =
                    [share(gpu_ns, total_ns), duration(gpu_ns), count(kernels), count(copies)];
                (cells.into(), Name::Plain(name))
            });
            self.table(&["Share", "GPU", "Kernels", "Copies", "Line and function"], rows);
            if !folder.is_empty() {
                self.line(&format!("in {folder}"));
            }
        }
        for (Launched { kernels, copies, gpu_ns }, why) in
            [(no_stack, "no stack"), (no_own_frame, "no line outside installed code")]
        {
            let (share, time) = (share(gpu_ns, total_ns), duration(gpu_ns));
            match kernels + copies {
                0 => {}
                1 => self.line(&format!("{share} ({time}, 1 operation) has {why}")),
                all => self.line(&format!("{share} ({time}, {} operations) has {why}", count(all))),
            }
        }
    }
}

/// The folder that all absolute paths are in, with its last slash. It is empty if that is the root.
fn shared_folder(lines: &[SourceLine]) -> &str {
    let mut paths = lines.iter().map(|line| &*line.file).filter(|file| file.starts_with('/'));
    let first = paths.next().unwrap_or_default();
    let shared = |path: &str| first.bytes().zip(path.bytes()).take_while(|(a, b)| a == b).count();
    let length = paths.map(shared).fold(first.len(), usize::min);
    match first.as_bytes()[..length].iter().rposition(|&byte| byte == b'/') {
        Some(slash @ 1..) => &first[..=slash],
        _ => "",
    }
}
