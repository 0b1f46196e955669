//! Kernels and copies.
//!
//! HIP does one `hipMemcpy` or `hipMemset` with any number of engine copies and kernels of its own.
//! They are put together again here, as one operation with the size and direction of the call.

use foldhash::{HashMap, HashSet};
use rocspan_wire::records::{
    RuntimeTransfer, runtime_transfer, {self as wire},
};

use super::Out;
use super::process::agent;
use super::streams::Streams;
use crate::record::{
    Agent, AgentId, AgentKind, Correlation, CounterValue, Direction, Event, Interval, Kernel,
    Operation, Placement, Registers, Text, Tid, Transfer, Work,
};

/// How many copies can wait for their pieces, which may have been dropped.
const MAX_UNFINISHED: usize = 1 << 18;

/// The copy or fill that a call asked for.
pub struct Asked {
    pub correlation: Correlation,
    pub pieces: u32,
    pub fills: bool,
    pub bytes: Option<u64>,
    /// The source and the destination.
    pub sides: [Side; 2],
}

pub struct Side {
    pub address: Option<u64>,
    /// By the function's name or its `kind`.
    pub said_to_be_device: Option<bool>,
    /// The node whose memory HSA says it is.
    pub owner: u32,
}

/// A transfer, or some of its pieces.
struct Moved {
    time: Interval,
    thread: Tid,
    placement: Placement,
    transfer: Transfer,
}

#[derive(Default)]
struct Assembly {
    asked: Option<Asked>,
    pieces: u32,
    moved: Option<Moved>,
}

#[derive(Default)]
pub struct Gpus {
    nodes: HashSet<u32>,
    kernels: HashMap<u32, (Text, Registers)>,
    unfinished: HashMap<Correlation, Assembly>,
}

impl Gpus {
    pub fn introduce(&mut self, agent: &Agent) {
        if agent.kind != AgentKind::Cpu {
            self.nodes.insert(agent.id.0);
        }
    }

    pub fn name(&mut self, kernel: u32, name: Text) {
        self.kernels.insert(kernel, (name, Registers::default()));
    }

    pub fn registers(&mut self, it: wire::KernelRegisters) {
        let [vgpr, accum_vgpr, sgpr] = [it.vector, it.accumulation, it.scalar].map(Some);
        let registers = Registers { vgpr, accum_vgpr, sgpr };
        self.kernels.entry(it.kernel).and_modify(|kernel| kernel.1 = registers);
    }

    pub fn dispatch(
        &mut self,
        it: &wire::Dispatch,
        counters: Vec<CounterValue>,
        streams: &mut Streams,
        out: &mut Out,
    ) {
        let unknown = || ("unknown kernel".into(), Registers::default());
        let (name, registers) = self.kernels.get(&it.kernel).cloned().unwrap_or_else(unknown);
        let (time, thread) = (Interval::new(it.start, it.end), it.thread);
        let stream = streams.number(it.stream, thread, it.start);
        let placement = Placement { agent: AgentId(it.agent), stream, queue: Some(it.queue) };
        let moves = runtime_transfer(name.as_bytes());
        if moves.is_some() || it.piece != 0 {
            let fills = moves == Some(RuntimeTransfer::Fill);
            let direction = if fills { Direction::Fill } else { Direction::Unknown };
            let transfer = Transfer { direction, ..Transfer::default() };
            let moved = Moved { time, thread, placement, transfer };
            return self.add(it.correlation, it.piece != 0, moved, out);
        }
        let operation = Operation::Kernel(Kernel {
            name,
            kernel_id: Some(it.kernel.into()),
            dispatch_id: Some(it.dispatch),
            grid: Some(it.grid.map(u64::from)),
            workgroup: Some(it.workgroup.map(u32::from)),
            lds_bytes: Some(it.lds_bytes),
            scratch_bytes: Some(it.scratch_bytes),
            registers,
            counters,
        });
        let work = Work { time, correlation: it.correlation, thread, placement, operation };
        out.push(Event::Work(Box::new(work)));
    }

    pub fn transfer(&mut self, it: &wire::Transfer, streams: &mut Streams, out: &mut Out) {
        let on_device = [it.source, it.destination].map(|node| self.nodes.contains(&node));
        let transfer = Transfer {
            direction: direction(on_device),
            bytes: Some(it.bytes),
            source: agent(it.source),
            destination: agent(it.destination),
            source_address: Some(it.source_address),
            destination_address: Some(it.destination_address),
        };
        let runs_on = if on_device[0] { transfer.source } else { transfer.destination };
        let stream = streams.number(it.stream, it.thread, it.start);
        let placement = Placement { agent: runs_on.unwrap_or_default(), stream, queue: None };
        let time = Interval::new(it.start, it.end);
        let moved = Moved { time, thread: it.thread, placement, transfer };
        self.add(it.correlation, it.piece != 0, moved, out);
    }

    /// The call has returned, so the number of its pieces is known.
    pub fn expect(&mut self, asked: Asked, out: &mut Out) {
        let correlation = asked.correlation;
        self.unfinished.entry(correlation).or_default().asked = Some(asked);
        self.send_if_whole(correlation, out);
    }

    /// Sends the pieces of calls that never returned. A copy that lacks some stays unreported.
    pub fn give_up(&mut self, out: &mut Out) {
        for (correlation, assembly) in self.unfinished.drain() {
            let moved = assembly.moved.filter(|_| assembly.asked.is_none());
            moved.into_iter().for_each(|moved| send(correlation, moved, out));
        }
    }

    fn add(&mut self, correlation: Correlation, is_piece: bool, piece: Moved, out: &mut Out) {
        if !is_piece {
            return send(correlation, piece, out);
        }
        let assembly = self.unfinished.entry(correlation).or_default();
        assembly.pieces += 1;
        match &mut assembly.moved {
            None => assembly.moved = Some(piece),
            Some(Moved { time, transfer, .. }) => {
                *time = time.hull(piece.time);
                let both = transfer.bytes.zip(piece.transfer.bytes);
                transfer.bytes = both.map(|(these, more)| these.saturating_add(more));
            }
        }
        self.send_if_whole(correlation, out);
    }

    fn send_if_whole(&mut self, correlation: Correlation, out: &mut Out) {
        let is_whole = |it: &Assembly| it.asked.as_ref().is_some_and(|a| a.pieces == it.pieces);
        if self.unfinished.get(&correlation).is_some_and(is_whole)
            && let Some(Assembly { asked: Some(asked), moved: Some(mut moved), .. }) =
                self.unfinished.remove(&correlation)
        {
            moved.transfer = self.as_asked(&asked, &moved.transfer);
            send(correlation, moved, out);
        } else if self.unfinished.len() > MAX_UNFINISHED {
            self.give_up(out);
        }
    }

    /// What the call says counts for more than what its pieces do, which may go through buffers.
    fn as_asked(&self, asked: &Asked, seen: &Transfer) -> Transfer {
        let [source, destination] = &asked.sides;
        let on_device = |side: &Side| match side.said_to_be_device {
            _ if agent(side.owner).is_some() => Some(self.nodes.contains(&side.owner)),
            None => side.address.map(|_| false),
            said => said,
        };
        let direction = match on_device(source).zip(on_device(destination)) {
            _ if asked.fills => Direction::Fill,
            Some(ends) => direction(ends.into()),
            None => seen.direction,
        };
        Transfer {
            direction,
            bytes: asked.bytes.or(seen.bytes),
            source: agent(source.owner).or(seen.source),
            destination: agent(destination.owner).or(seen.destination),
            source_address: source.address,
            destination_address: destination.address,
        }
    }
}

fn direction(on_device: [bool; 2]) -> Direction {
    match on_device {
        [false, false] => Direction::HostToHost,
        [false, true] => Direction::HostToDevice,
        [true, false] => Direction::DeviceToHost,
        [true, true] => Direction::DeviceToDevice,
    }
}

fn send(correlation: Correlation, moved: Moved, out: &mut Out) {
    let Moved { time, thread, placement, transfer } = moved;
    let operation = Operation::Transfer(transfer);
    out.push(Event::Work(Box::new(Work { time, correlation, thread, placement, operation })));
}
