//! Kernels and copies.

mod assembly;

use std::collections::BTreeMap;
use std::mem::take;

use assembly::{Assembly, TimedTransfer};
use foldhash::{HashMap, HashSet};
use rocspan_wire::records::{self as wire, Body, RuntimeTransfer, runtime_transfer};

use super::Out;
use super::agents::{agent, gpu};
use super::contexts::Contexts;
use super::graphs::{Graphs, Part, Replays};
use super::skew::Shifts;
use super::streams::Streams;
use crate::live::bounds::Bounds;
use crate::record::{
    Agent, AgentKind, Correlation, CounterValue, Direction, Event, GraphNode, Interval, Kernel,
    Nanos, Operation, Pending, PendingOperation, Placement, Registers, Text, Tid, Transfer,
    Unreported, Work,
};

/// How many kernels are remembered from their launch until they have run.
const MAX_IN_FLIGHT: usize = 1 << 16;

/// What is known of the GPUs of one process, and of the work on them.
#[derive(Default)]
pub struct Gpus {
    pub keeps_parts: bool,
    nodes: HashSet<u32>,
    /// What the dispatches of each kernel have in common.
    kernels: HashMap<u32, Kernel>,
    /// How many more bytes those may take, and how many have found no room.
    room_for_kernels: usize,
    refused_kernels: u64,
    /// The kernels that were told of at their launch and have not come since, by dispatch.
    pub in_flight: BTreeMap<u64, wire::Dispatch>,
    unfinished: HashMap<Correlation, Assembly>,
    /// How many further parts those have.
    parts_apart: usize,
    most_unfinished: usize,
    pub contexts: Contexts,
    pub graphs: Graphs,
    replays: Replays,
    pub shifts: Shifts,
    /// The operations that were left alone and are not yet reported as lost, by cause.
    pub untimed: BTreeMap<&'static str, u64>,
    /// When the records that are being read were taken.
    pub now: Nanos,
}

impl Gpus {
    pub fn new(keeps_parts: bool, bounds: &Bounds) -> Self {
        let (contexts, graphs) = (Contexts::new(bounds), Graphs::new(bounds));
        let (room_for_kernels, most_unfinished) = (bounds.held_bytes / 2, bounds.copy_parts);
        Self { keeps_parts, room_for_kernels, most_unfinished, contexts, graphs, ..Self::default() }
    }

    /// How many things have found no room since the last call.
    pub fn take_refused(&mut self) -> u64 {
        take(&mut self.refused_kernels)
            + take(&mut self.contexts.held.refused)
            + self.graphs.take_refused()
    }

    pub fn add_agent(&mut self, agent: &Agent) {
        if agent.kind != AgentKind::Cpu {
            self.nodes.insert(agent.id.0);
        }
    }

    pub fn name(&mut self, it: wire::KernelName, name: Text) {
        let code_object_id = (it.code_object != 0).then_some(it.code_object.into());
        let size = |name: &Text| name.len() + 2 * size_of::<Kernel>();
        self.room_for_kernels += self.kernels.remove(&it.kernel).map_or(0, |old| size(&old.name));
        let Some(room) = self.room_for_kernels.checked_sub(size(&name)) else {
            return self.refused_kernels += 1;
        };
        self.room_for_kernels = room;
        self.kernels.insert(it.kernel, Kernel { name, code_object_id, ..Kernel::default() });
    }

    pub fn registers(&mut self, it: wire::KernelRegisters) {
        let [vgpr, accum_vgpr, sgpr] = [it.vector, it.accumulation, it.scalar].map(Some);
        let registers = Registers { vgpr, accum_vgpr, sgpr };
        self.kernels.entry(it.kernel).and_modify(|kernel| kernel.registers = registers);
    }

    pub fn launch(&mut self, dispatch: &[u8]) {
        if self.in_flight.len() == MAX_IN_FLIGHT {
            self.in_flight.pop_last();
        }
        self.in_flight.extend(wire::Dispatch::read(dispatch).map(|(it, _)| (it.dispatch, it)));
    }

    pub fn pending(&mut self, it: &wire::Unfinished, horizon: Nanos) -> Pending {
        let oldest = || {
            let kernel = self.kernels.get(&it.kernel).map(|kernel| kernel.name.clone());
            let (name, collectives) = match self.replays.get(it.replay) {
                Some((place, _)) if it.node == wire::Replay::WHOLE => (
                    Some(GraphNode::title(Some(place.graph), place.nodes)),
                    self.graphs.collectives(place.graph),
                ),
                Some((_, origins)) => {
                    (kernel, origins.get(it.node as usize).and_then(|it| it.collectives.clone()))
                }
                None => (kernel, self.contexts.awaited_collectives(it.collectives)),
            };
            let unnamed = if it.dispatch == 0 { "copy" } else { "unknown kernel" };
            PendingOperation {
                launched: (it.launched != 0).then_some(it.launched),
                dispatch_id: (it.dispatch != 0).then_some(it.dispatch),
                name: name.unwrap_or_else(|| unnamed.into()),
                collectives,
            }
        };
        let (time, agent, operations) = (it.time.min(horizon), gpu(it.agent), it.operations);
        Pending { time, agent, operations, oldest: (operations > 0).then(oldest) }
    }

    /// Sends the kernels that the process has not lived to time. Their launches still lack them.
    pub fn flush_in_flight(&mut self, streams: &mut Streams, out: &mut Out) {
        for it in take(&mut self.in_flight).into_values() {
            let stream = streams.number(it.stream, it.thread, it.bounds[0]);
            let placement = Placement { agent: gpu(it.agent), stream, queue: Some(it.queue) };
            let kernel = Operation::Kernel(self.kernel(&it, Vec::new()));
            let work = Work::new(Interval::default(), it.correlation, it.thread, placement, kernel);
            out.push(Event::UntimedKernel(Box::new(work)));
        }
    }

    #[inline]
    fn kernel(&self, it: &wire::Dispatch, counters: Vec<CounterValue>) -> Kernel {
        let known = self.kernels.get(&it.kernel);
        Kernel {
            name: known.map_or_else(|| "unknown kernel".into(), |known| known.name.clone()),
            kernel_id: Some(it.kernel.into()),
            code_object_id: known.and_then(|known| known.code_object_id),
            dispatch_id: Some(it.dispatch),
            grid: Some(it.grid.map(u64::from)),
            workgroup: Some(it.workgroup.map(u32::from)),
            lds_bytes: Some(it.lds_bytes),
            scratch_bytes: Some(it.scratch_bytes),
            registers: known.map(|known| known.registers).unwrap_or_default(),
            counters,
        }
    }

    pub fn dispatch(
        &mut self,
        it: &wire::Dispatch,
        counters: Vec<CounterValue>,
        streams: &mut Streams,
        out: &mut Out,
    ) {
        self.in_flight.remove(&it.dispatch);
        let kernel = self.kernel(it, counters);
        let (gpu, thread) = (gpu(it.agent), it.thread);
        let time = self.shifts.apply(gpu, Interval::new(it.start, it.end), it.bounds, out);
        let stream = streams.number(it.stream, thread, launched_at(it.bounds, time));
        let placement = Placement { agent: gpu, stream, queue: Some(it.queue) };
        let context = self.contexts.of(it.stack, it.collectives);
        let moves = runtime_transfer(kernel.name.as_bytes());
        if moves.is_some() || it.part != 0 {
            let fills = moves == Some(RuntimeTransfer::Fill);
            let direction = if fills { Direction::Fill } else { Direction::Unknown };
            let kernel = fills.then(|| Box::new(kernel));
            let transfer = Transfer { direction, kernel, ..Transfer::default() };
            let timed = TimedTransfer { time, thread, placement, transfer, context };
            return self.add(it.correlation, it.part != 0, [it.replay, it.node], timed, out);
        }
        let operation = Operation::Kernel(kernel);
        let work =
            Work { time, correlation: it.correlation, thread, placement, operation, context };
        self.place([it.replay, it.node], Part::Timed(Box::new(work)), out);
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
            kernel: None,
        };
        let runs_on = if on_device[0] { transfer.source } else { transfer.destination };
        let gpu = runs_on.unwrap_or_default();
        let time = self.shifts.apply(gpu, Interval::new(it.start, it.end), it.bounds, out);
        let stream = streams.number(it.stream, it.thread, launched_at(it.bounds, time));
        let placement = Placement { agent: gpu, stream, queue: None };
        let context = self.contexts.of(it.stack, it.collectives);
        let timed = TimedTransfer { time, thread: it.thread, placement, transfer, context };
        self.add(it.correlation, it.part != 0, [it.replay, it.node], timed, out);
    }

    pub fn untimed(&mut self, it: wire::Untimed, out: &mut Out) {
        self.in_flight.remove(&it.dispatch);
        let cause = wire::UntimedCause::describe(it.cause);
        if it.part == 0 {
            return self.place([it.replay, it.node], Part::Untimed(it.correlation, cause), out);
        }
        self.add_untimed(it.correlation, cause, out);
    }

    pub fn replay(&mut self, thread: Tid, replay: &wire::Replay, out: &mut Out) {
        let name_of = |kernel| self.kernels.get(&kernel).map(|kernel| &kernel.name);
        let origins = self.graphs.origins(thread, replay, name_of);
        self.replays.open(replay, origins, sender(&mut self.untimed, self.now, out));
    }

    /// Stops waiting for the launches of replays that have not come by `time`.
    pub fn release_early(&mut self, time: Nanos, out: &mut Out) {
        self.replays.release_early(time, sender(&mut self.untimed, self.now, out));
    }

    /// Sends an operation on, with its place in a replay if it has one.
    #[inline]
    fn place(&mut self, place: [u32; 2], part: Part, out: &mut Out) {
        let mut send = sender(&mut self.untimed, self.now, out);
        match place {
            [0, _] => send(part),
            _ => self.replays.add(place, part, self.now, send),
        }
    }
}

/// A stream's handle may mean another stream by the time that the work runs.
fn launched_at([call_start, _]: [u64; 2], ran: Interval) -> Nanos {
    if call_start != 0 { call_start } else { ran.start }
}

fn direction(on_device: [bool; 2]) -> Direction {
    match on_device {
        [false, false] => Direction::HostToHost,
        [false, true] => Direction::HostToDevice,
        [true, false] => Direction::DeviceToHost,
        [true, true] => Direction::DeviceToDevice,
    }
}

/// Passes on work that was timed. Counts the rest as lost, and lets its launch and its ranges stop
/// waiting for it.
#[inline]
fn sender(
    untimed: &mut BTreeMap<&'static str, u64>,
    now: Nanos,
    out: &mut Out,
) -> impl FnMut(Part) {
    move |part| match part {
        Part::Timed(work) => out.push(Event::Work(work)),
        Part::Untimed(correlation, cause) => {
            *untimed.entry(cause).or_default() += 1;
            if correlation != 0 {
                let missing = Unreported { correlation, count: 1, until: now };
                out.push(Event::Unreported(Box::new(missing)));
            }
        }
    }
}
