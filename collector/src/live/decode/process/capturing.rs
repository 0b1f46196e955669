//! Gives a captured node the ranges that began inside its capture and are open.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use rocspan_wire::graphs::Action;
use rocspan_wire::records::{Captured, MAX_TAIL};

use super::ProcessState;
use crate::live::decode::Shared;
use crate::live::decode::graphs::Origin;
use crate::live::decode::held::Texts;
use crate::live::decode::thread::ThreadState;
use crate::record::{Context, Correlation, Fields, FieldsBuilder, Nanos, Range, Text, Tid};

/// A node keeps only its innermost ranges: so many, and no more text than a record holds.
const MAX_RANGES: usize = 256;
const MAX_STARTED: usize = 4096;

/// The start-and-stop ranges that began while a capture was under way, each with its thread, its
/// text and its end. A stop is read before what its thread did earlier.
#[derive(Default)]
pub struct Started(BTreeMap<Correlation, (Tid, Text, Nanos)>);

impl Started {
    pub fn start(&mut self, range: &Range, end: Option<Nanos>) {
        if self.0.len() == MAX_STARTED {
            self.0.pop_first();
        }
        let end = end.unwrap_or(Nanos::MAX);
        self.0.insert(range.correlation, (range.thread, range.name.clone(), end));
    }

    pub fn stop(&mut self, id: Correlation, time: Nanos) {
        self.0.entry(id).and_modify(|(.., end)| *end = time);
    }
}

impl ProcessState {
    /// `None` if the record is damaged.
    pub(super) fn captured(
        &mut self,
        it: &Captured,
        name: &[u8],
        (tid, thread): (Tid, &ThreadState),
        shared: &mut Shared,
    ) -> Option<()> {
        let (action, mut origin) = (Action::numbered(it.action)?, Origin::default());
        if action == Action::Begin {
            self.gpus.graphs.begin(it.capture, tid, it.last_correlation);
        }
        if matches!(action, Action::Kernel | Action::Transfer) {
            self.started_in_captures.0.retain(|_, (.., end)| *end > it.time);
            let Context { stack, collectives, .. } =
                self.gpus.contexts.of(it.stack, it.collectives);
            let ranges = self.ranges_in(it.capture, (tid, thread), &mut shared.texts);
            origin = Origin { stack, collectives, ranges: ranges.unwrap_or_default() };
        }
        self.gpus.graphs.add(action, it, shared.text(name), origin);
        if action == Action::End && !self.gpus.graphs.is_capturing() {
            self.started_in_captures.0.clear();
        }
        Some(())
    }

    /// A thread without ranges of its own there, as autograd's is, helps the one that captures.
    fn ranges_in(
        &self,
        capture: u32,
        (tid, thread): (Tid, &ThreadState),
        texts: &mut Texts,
    ) -> Option<Fields> {
        let capture = self.gpus.graphs.capture(capture)?;
        let before = capture.last_range_before;
        let mut open = self.open_since(before, tid, thread);
        if open.is_empty() {
            open = self.open_since(before, capture.thread, self.threads.get(&capture.thread)?);
        }
        let mut ranges = FieldsBuilder::default();
        let mut room = MAX_TAIL;
        let fits =
            |(_, text): &&(_, &Text)| room.checked_sub(text.len()).map(|it| room = it).is_some();
        let count = open.iter().rev().take(MAX_RANGES).take_while(fits).count();
        for (id, text) in &open[open.len() - count..] {
            ranges.push(&(id - before).to_string(), text);
        }
        Some(texts.fields(ranges))
    }

    /// A thread's open ranges with IDs above `before`, the outermost first.
    fn open_since<'a>(
        &'a self,
        before: Correlation,
        tid: Tid,
        thread: &'a ThreadState,
    ) -> Vec<(Correlation, &'a Text)> {
        let started = self
            .started_in_captures
            .0
            .range((Excluded(before), Unbounded))
            .filter(|(_, it)| it.0 == tid);
        let mut open: Vec<_> = started.map(|(id, (_, text, _))| (*id, text)).collect();
        open.extend(thread.ranges_after(before).take(MAX_RANGES));
        open.sort_unstable_by_key(|(id, _)| *id);
        open
    }
}
