//! Joins ranges and marks to their texts, which a file lists apart and in no order.

use std::io;

use rocspan_collector::record::{Correlation, Event, Mark, ProcessKey, Range, Text};

use crate::import::importer::Importer;
use crate::import::order::pack::{Pack, Packer, Unpacker, pack_enum};
use crate::import::order::sorter::Sorter;

enum Entry {
    Message(Text),
    Marker(Event),
}

pack_enum!(Entry: 0 Message(text), 1 Marker(event));

#[derive(Default)]
pub struct Markers(Sorter<2, Entry>);

impl Markers {
    pub fn message(&mut self, id: Correlation, text: Text) -> io::Result<()> {
        self.0.push([id, 0], &Entry::Message(text))
    }

    /// It keeps its name if it has no message.
    pub fn marker(&mut self, id: Correlation, marker: Event) -> io::Result<()> {
        self.0.push([id, 1], &Entry::Marker(marker))
    }

    pub fn finish(self, process: ProcessKey, importer: &mut Importer<'_>) -> io::Result<()> {
        let mut sorted = self.0.finish()?;
        let mut message = None;
        while let Some(([id, _], entry)) = sorted.next()? {
            match entry {
                Entry::Message(text) => message = Some((id, text)),
                Entry::Marker(mut event) => {
                    if let Event::Range(Range { name, .. }) | Event::Mark(Mark { name, .. }) =
                        &mut event
                        && let Some((_, text)) = message.as_ref().filter(|(of, _)| *of == id)
                    {
                        *name = text.clone();
                    }
                    importer.push(process, event)?;
                }
            }
        }
        Ok(())
    }
}
