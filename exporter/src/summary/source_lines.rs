//! GPU time by the line that launched it.

use foldhash::HashMap;
use rocspan_collector::record::{Line, Operation, Text, Work};

use super::model::{Launched, OTHER_NAMES, SourceLine, WithoutLine};

/// Once the lines take this much, further ones share a row.
const MAX_BYTES: usize = 32 << 20;
/// What a line takes beside its texts.
const ROW_BYTES: usize = 160;

#[derive(Default)]
pub struct LineTable {
    lines: HashMap<(Text, u32, Text), Launched>,
    bytes: usize,
    other_lines: Option<Launched>,
    without: WithoutLine,
    has_stacks: bool,
}

impl LineTable {
    pub fn add(&mut self, work: &Work) {
        let row = match &work.context.stack {
            None => &mut self.without.no_stack,
            Some(stack) => {
                self.has_stacks = true;
                self.row(stack.line())
            }
        };
        match work.operation {
            Operation::Kernel(_) => row.kernels += 1,
            Operation::Transfer(_) => row.copies += 1,
        }
        row.gpu_ns = row.gpu_ns.saturating_add(work.time.usable_duration().unwrap_or(0));
    }

    fn row(&mut self, line: Option<Line>) -> &mut Launched {
        let Some(Line { file, line, function }) = line else {
            return &mut self.without.no_own_frame;
        };
        let key = (file.clone(), line, function.clone());
        if self.bytes > MAX_BYTES && !self.lines.contains_key(&key) {
            return self.other_lines.get_or_insert_default();
        }
        self.lines.entry(key).or_insert_with(|| {
            self.bytes += file.len() + function.len() + ROW_BYTES;
            Launched::default()
        })
    }

    pub fn without_line(&self) -> Option<WithoutLine> {
        self.has_stacks.then_some(self.without)
    }

    pub fn rows(self) -> Vec<SourceLine> {
        let row = |file: &str, line, function: &str, work| SourceLine {
            file: file.into(),
            line,
            function: function.into(),
            work,
        };
        let lines = self.lines.iter().map(|(it, work)| row(&it.0, Some(it.1), &it.2, *work));
        let others = self.other_lines.map(|work| row(OTHER_NAMES, None, OTHER_NAMES, work));
        let mut rows: Vec<_> = lines.chain(others).collect();
        rows.sort_unstable_by(|a, b| {
            (b.work.gpu_ns, &a.file, a.line, &a.function).cmp(&(
                a.work.gpu_ns,
                &b.file,
                b.line,
                &b.function,
            ))
        });
        rows
    }
}

#[cfg(test)]
mod tests {
    use rocspan_collector::record::{Frame, Interval, Kernel, Placement, Stack};

    use super::*;

    #[test]
    fn a_full_table_keeps_its_rows_and_its_total_exact() {
        let (mut table, file) = (LineTable::default(), Text::from(&*"x".repeat(1 << 20)));
        let kernel = Operation::Kernel(Kernel::default());
        let mut work = Work::new(Interval::new(10, 15), 1, 1, Placement::default(), kernel);
        for line in (1..=50).chain([1]) {
            let frame = Frame::in_source("f".into(), file.clone(), line);
            work.context.stack = Some(Stack::from_iter([frame]));
            table.add(&work);
        }
        let rows = table.rows();
        assert_eq!((&*rows[0].file, rows[0].line), (OTHER_NAMES, None));
        assert_eq!((rows[1].line, rows[1].work.kernels), (Some(1), 2));
        assert_eq!(rows.iter().map(|row| row.work.gpu_ns).sum::<u64>(), 51 * 5);
    }
}
