//! Gives the calls and work of `results.json` IDs, which it lacks, by its flows.
//!
//! A flow goes from a microsecond within a call to the one in which its work starts. Some releases
//! draw none to HIP's copies, which then stay without a call.

use std::io;

use rocspan_collector::record::{Call, Correlation, Operation, ProcessKey, Role, Work};

use super::Linked;
use crate::import::order::pack::{Pack, Packer, Unpacker, pack_enum};
use crate::import::order::sorter::Sorter;

/// A section, a lane and a microsecond.
pub type Point = [u64; 3];

enum Start {
    Call((u32, Box<(Call, Option<Operation>)>)),
    /// With where it ends.
    Flow(Point),
}

enum End {
    Flow(Correlation),
    /// With whether its GPU is known.
    Work((u32, (Box<Work>, bool))),
}

pack_enum!(Start: 0 Call(call), 1 Flow(end));
pack_enum!(End: 0 Flow(id), 1 Work(work));

/// Sorted by point, and then in the order of the variants.
#[derive(Default)]
pub struct Flows {
    starts: Sorter<4, Start>,
    ends: Sorter<4, End>,
    /// Of the flow whose end comes next.
    pub start: Option<Point>,
}

fn key([section, lane, time]: Point, step: u64) -> [u64; 4] {
    [section, lane, time, step]
}

impl Flows {
    /// Returns a call that launches nothing, or has its ID.
    pub fn slice(
        &mut self,
        point: Point,
        process: ProcessKey,
        linked: Linked,
    ) -> io::Result<Option<Linked>> {
        match linked {
            Linked::Call(call, request) if call.correlation == 0 && launches(&call) => {
                self.starts
                    .push(key(point, 0), &Start::Call((process.0, Box::new((call, request)))))?;
            }
            Linked::Call(..) => return Ok(Some(linked)),
            Linked::Work { work, has_gpu } => {
                self.ends
                    .push(key(point, 1), &End::Work((process.0, (Box::new(work), has_gpu))))?;
            }
        }
        Ok(None)
    }

    pub fn end(&mut self, end: Point) -> io::Result<()> {
        self.start.take().map_or(Ok(()), |start| self.starts.push(key(start, 1), &Start::Flow(end)))
    }

    pub fn finish(
        mut self,
        mut take: impl FnMut(ProcessKey, Linked) -> io::Result<()>,
    ) -> io::Result<()> {
        // The latest call: its ID, its section and lane, and its last microsecond.
        let (mut starts, mut id, mut latest) = (self.starts.finish()?, 0, ([0; 2], 0));
        while let Some(([section, lane, time, _], start)) = starts.next()? {
            match start {
                Start::Call((process, asked)) => {
                    let (call, request) = *asked;
                    id += 1;
                    latest =
                        ([section, lane], time.saturating_add(call.time.duration() / 1000 + 1));
                    let call = Call { correlation: id, ..call };
                    take(ProcessKey(process), Linked::Call(call, request))?;
                }
                Start::Flow(end) if latest.0 == [section, lane] && time <= latest.1 => {
                    self.ends.push(key(end, 0), &End::Flow(id))?;
                }
                Start::Flow(_) => {}
            }
        }
        let (mut ends, mut flow) = (self.ends.finish()?, None);
        while let Some(([point @ .., _], end)) = ends.next()? {
            match end {
                End::Flow(id) => flow = Some((point, id)),
                End::Work((process, (mut work, has_gpu))) => {
                    work.correlation = flow.take_if(|(at, _)| *at == point).map_or(0, |(_, id)| id);
                    take(ProcessKey(process), Linked::Work { work: *work, has_gpu })?;
                }
            }
        }
        Ok(())
    }
}

/// A graph has a flow to only one of its operations, and would seem to have no others.
fn launches(call: &Call) -> bool {
    match call.role() {
        _ if call.domain.is_hsa() => call.name.starts_with(super::HSA_COPY),
        role => role.launches() && role != Role::GraphLaunch,
    }
}
