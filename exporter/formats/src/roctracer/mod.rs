//! Reads roctracer's text traces: its files, or a program's output with its lines among others.

mod call;
pub mod line;
mod processes;
mod ranges;

use std::io::{self, BufRead, BufReader, Read};

use line::Line;
use processes::Processes;
use ranges::Ranges;
use rocspan_collector::record::{
    AgentId, Event, Fields, FieldsBuilder, Interner, Placement, ProcessKey, Work,
};

use crate::import::content::Content;
use crate::import::importer::{Importer, InputFile};
use crate::import::limits::{MAX_RECORD_BYTES, too_long};
use crate::import::requests::Requests;
use crate::import::{InputError, activity};

/// Whether a file that starts so is one of roctracer's.
pub fn recognise(head: &[u8]) -> bool {
    let is_banner = |line: &str| line.starts_with("ROCtracer (") || line.starts_with("ROCTracer (");
    String::from_utf8_lossy(head)
        .lines()
        .any(|line| is_banner(line) || Line::parse(line).pid().is_some())
}

/// Reads the files of one folder.
pub fn read_folder(files: &[InputFile], importer: &mut Importer<'_>) -> Result<(), InputError> {
    let mut reader = Reader::default();
    for file in files {
        reader.read(file, importer)?;
        importer.done_with(file);
    }
    let Some(first) = files.first() else { return Ok(()) };
    let open = reader.ranges.finish().try_for_each(|(key, range)| importer.push(key, range));
    open.and_then(|()| reader.requests.finish(importer)).map_err(|error| first.error(error))
}

#[derive(Default)]
struct Reader {
    processes: Processes,
    ranges: Ranges,
    requests: Requests,
    texts: Interner,
    fields: FieldsBuilder,
}

impl Reader {
    fn read(&mut self, file: &InputFile, importer: &mut Importer<'_>) -> Result<(), InputError> {
        let failed = |error| InputError::io(&file.path, &error);
        let mut content =
            BufReader::with_capacity(1 << 16, Content::open_text(&file.path).map_err(failed)?);
        let (mut bytes, mut damaged, mut latest) = (Vec::new(), 0, None);
        self.processes.next_file();
        for number in 1_u64.. {
            let failed = |error| failed(error).at(format_args!("line {number}"));
            bytes.clear();
            let mut limited = content.by_ref().take(MAX_RECORD_BYTES as u64);
            match limited.read_until(b'\n', &mut bytes).map_err(failed)? {
                0 => break,
                MAX_RECORD_BYTES => return Err(failed(too_long("the line"))),
                _ => importer.count_read(file, || content.get_ref().share_read()),
            }
            let text = String::from_utf8_lossy(&bytes);
            let line = Line::parse(&text);
            damaged += u64::from(line == Line::Damaged);
            if let Some(key) = self.processes.of(&line, file, importer) {
                latest = Some(key);
                self.take(line, key, importer).map_err(failed)?;
            }
        }
        if let Some(key) = latest {
            importer.lose(key, "lines that are cut off or garbled", damaged);
        }
        Ok(())
    }

    fn take(
        &mut self,
        line: Line<'_>,
        key: ProcessKey,
        importer: &mut Importer<'_>,
    ) -> io::Result<()> {
        match line {
            Line::Call(line) => match line.to_call(&mut self.fields, &mut self.texts)? {
                (call, Some(request)) => self.requests.call(key, call, request),
                (call, None) => importer.push(key, Event::Call(call)),
            },
            Line::Work { time, place, name, id: correlation, .. } => {
                let Some(operation) = activity::operation(name, name, &mut self.texts) else {
                    importer.lose(key, activity::BARRIERS, 1);
                    return Ok(());
                };
                let (agent, queue) = place.unzip();
                let placement =
                    Placement { agent: AgentId(agent.unwrap_or(0)), stream: None, queue };
                let work = Work::new(time, correlation, 0, placement, operation);
                self.requests.work(key, work, Fields::default())
            }
            Line::Marker { time, thread, operation, id, text, .. } => {
                let event =
                    self.ranges.take((key, thread), (operation, id), time, self.texts.intern(text));
                event.map_or(Ok(()), |event| importer.push(key, event))
            }
            Line::Damaged | Line::Other => Ok(()),
        }
    }
}
