//! What rocprofv3's files call each kernel of one process.

use std::collections::VecDeque;

use foldhash::HashMap;
use rocspan_collector::kernel_name::KernelName;
use rocspan_collector::record::{
    Event, Kernel, Links, Mark, RangeKind, RangeScope, Record, RecordId, Text, Tid, Work,
};

use super::Style;

/// How many marks are kept for work that is still to come, in each range and in none.
const KEPT_MARKS: usize = 4096;

/// Gives kernels their names in a [`Style`]. It must [see](Self::note) the records of its process.
#[derive(Default)]
pub struct Names {
    style: Style,
    /// By the innermost pushed range that they were made in, and then by thread.
    marks: HashMap<Option<RecordId>, HashMap<Tid, VecDeque<Mark>>>,
}

/// What a kernel's row or slice is called.
pub struct Shown {
    /// The name.
    pub text: Text,
    /// Whether that is the text of a range or mark, and no form of the kernel's own name.
    pub is_renamed: bool,
}

impl Names {
    /// For one process.
    pub fn new(style: Style) -> Self {
        Self { style, marks: HashMap::default() }
    }

    /// Takes the next record.
    pub fn note(&mut self, record: &Record) {
        match &record.event {
            Event::Mark(mark) if self.style.kernel_rename => {
                let range = pushed(&record.links, mark.thread).map(|(id, _)| id);
                let marks = self.marks.entry(range).or_default().entry(mark.thread).or_default();
                if marks.len() == KEPT_MARKS {
                    marks.pop_front();
                }
                marks.push_back(mark.clone());
            }
            Event::RangeSummary(_) if record.links.range.is_some() => {
                self.marks.remove(&record.links.range);
            }
            _ => {}
        }
    }

    /// The name of `kernel`, which is the operation of `work`.
    pub fn of(&self, work: &Work, links: &Links, kernel: &Kernel, name: &KernelName) -> Shown {
        // The ranges of a kernel without times are not known.
        let renames = self.style.kernel_rename && work.time.end != 0;
        match renames.then(|| self.new_name(work, links)).flatten() {
            Some(text) => Shown { text: text.clone(), is_renamed: true },
            None => {
                Shown { text: self.style.kernel_names.of(&kernel.name, name), is_renamed: false }
            }
        }
    }

    /// The innermost range that the launching thread had pushed, or its last mark in that range.
    fn new_name<'a>(&'a self, work: &Work, links: &'a Links) -> Option<&'a Text> {
        let thread = links.launch.as_ref().map_or(work.thread, |launch| launch.thread);
        let range = pushed(links, thread);
        let is_earlier = |mark: &&Mark| match &links.launch {
            Some(launch) => mark.time <= launch.time.start,
            None => (1..work.correlation).contains(&mark.correlation),
        };
        let marks = self.marks.get(&range.map(|(id, _)| id)).and_then(|it| it.get(&thread));
        let mark = marks.and_then(|marks| marks.iter().rfind(is_earlier));
        mark.map(|mark| &mark.name).or(range.map(|(_, text)| text)).filter(|it| !it.is_empty())
    }
}

fn pushed(links: &Links, thread: Tid) -> Option<(RecordId, &Text)> {
    let wanted = (RangeKind::Annotation, RangeScope::Thread, thread, false);
    let mut owners = links.owners.iter();
    let owner = owners.find(|it| (it.kind, it.scope, it.thread, it.is_replayed) == wanted)?;
    Some((owner.id, &owner.text))
}
