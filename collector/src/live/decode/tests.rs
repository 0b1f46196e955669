//! Made-up batches, for the orders and shapes that a real run gives only by chance.

use rocspan_wire::functions;
use rocspan_wire::records::{self as wire, Body, NO_AGENT, push_pair};
use rocspan_wire::segment::{Chunk, RingOwner};

use super::*;
use crate::record::{AgentKind, Direction, Domain, Operation, RecordCounts, Transfer};

const CPU: u32 = 0;
const GPU: u32 = 1;

pub fn framed(kind: u32, content: &[u8]) -> Vec<u8> {
    let mut bytes = [&kind.to_le_bytes(), &(content.len() as u32).to_le_bytes(), content].concat();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

pub fn record<B: Body>(body: B, tail: &[u8]) -> Vec<u8> {
    framed(B::KIND, &[body.as_bytes(), tail].concat())
}

fn agents(visible: &str, gpus: u32) -> Vec<u8> {
    let mut tail = Vec::new();
    push_pair(&mut tail, "HIP_VISIBLE_DEVICES", visible.as_bytes());
    for node in 0..=gpus {
        push_pair(&mut tail, "node", node.to_string().as_bytes());
        push_pair(&mut tail, "device", if node == CPU { b"0" } else { b"1" });
        push_pair(&mut tail, "uuid", format!("GPU-{node}{node}ab").as_bytes());
    }
    tail
}

/// Each sweep is a list of threads with their records. The process has one CPU and one GPU.
fn decode(sweeps: Vec<Vec<(u32, Vec<Vec<u8>>)>>) -> (Vec<Record>, RecordCounts) {
    let hello = vec![record(wire::Hello {}, &[]), record(wire::Agents {}, &agents("", 1))];
    let (mut decoder, mut correlator, mut out) =
        (Decoder::new(&Settings::default()), Correlator::live(), Vec::new());
    let mut time = 1;
    for sweep in [vec![(1, hello)]].into_iter().chain(sweeps) {
        let chunk = |(thread, records): (u32, Vec<Vec<u8>>)| {
            let owner = RingOwner { pid: 7, process_start: 1, thread };
            Chunk { owner, bytes: records.concat(), dropped: 0, last: false }
        };
        // A sweep ends after all that it has taken.
        let chunks: Vec<_> = sweep.into_iter().map(chunk).collect();
        let times = chunks.iter().flat_map(|chunk| super::turns::times(&chunk.bytes));
        time = times.map(|(time, _)| time).fold(time, u64::max);
        let batch = Batch { time, chunks, ..Batch::default() };
        decoder.decode(batch, &mut correlator, &mut out).unwrap();
    }
    decoder.decode(Batch { time: 900, ..Batch::default() }, &mut correlator, &mut out).unwrap();
    decoder.finish(&mut correlator, &mut out).unwrap();
    let account = correlator.finish(&mut out).unwrap();
    (out, account)
}

pub fn enter(name: &str, correlation: u64, time: u64, arguments: &[u64]) -> Vec<u8> {
    let function = functions::hip().find(|it| it.name == name).unwrap().number;
    let tail: Vec<u8> = arguments.iter().flat_map(|word| word.to_le_bytes()).collect();
    record(wire::Enter { time, correlation, function, argument_bytes: tail.len() as u32 }, &tail)
}

pub fn exit(time: u64, launched: u32, [source, destination]: [u32; 2]) -> Vec<u8> {
    record(wire::Exit { time, launched, source, destination, ..Default::default() }, &[])
}

fn part(start: u64) -> Vec<u8> {
    let (end, correlation, bytes) = (start + 5, 1, 64);
    let ends = wire::Transfer { source: CPU, destination: GPU, ..Default::default() };
    record(wire::Transfer { start, end, correlation, bytes, part: 1, ..ends }, &[])
}

fn transfers(records: &[Record]) -> Vec<(u64, u64, &Transfer)> {
    let transfer = records.iter().filter_map(|record| match &record.event {
        Event::Work(work) => match &work.operation {
            Operation::Transfer(transfer) => Some((work.time.start, work.time.end, transfer)),
            Operation::Kernel(_) => None,
        },
        _ => None,
    });
    transfer.collect()
}

#[test]
fn a_kernel_gets_a_name_that_is_swept_up_after_it() {
    let dispatch = wire::Dispatch { start: 20, end: 30, kernel: 5, ..Default::default() };
    let name = record(wire::KernelName { kernel: 5, code_object: 0 }, b"late");
    let (records, _) = decode(vec![vec![(2, vec![record(dispatch, &[])])], vec![(1, vec![name])]]);
    let is_named = |work: &crate::record::Work| matches!(&work.operation, Operation::Kernel(it) if &*it.name == "late");
    assert!(records.iter().any(|it| matches!(&it.event, Event::Work(work) if is_named(work))));
}

#[test]
fn the_parts_of_a_copy_are_one_operation_whenever_they_come() {
    let call = vec![enter("hipMemcpy", 1, 10, &[0xd, 0x5, 1000, 1]), exit(50, 2, [NO_AGENT, GPU])];
    for call_at in 0..3 {
        let mut sweeps = vec![vec![(2, vec![part(30)])], vec![(2, vec![part(20)])]];
        sweeps.insert(call_at, vec![(1, call.clone())]);
        let (records, account) = decode(sweeps);
        let [(20, 35, transfer)] = transfers(&records)[..] else { panic!("{records:?}") };
        assert_eq!((transfer.bytes, transfer.direction), (Some(1000), Direction::HostToDevice));
        assert_eq!((account.linked, account.unreported), (1, 0));
    }
}

#[test]
fn a_copy_that_lacks_a_part_is_unreported() {
    let call = vec![enter("hipMemcpy", 1, 10, &[0xd, 0x5, 1000, 1]), exit(50, 2, [NO_AGENT, GPU])];
    let (_, account) = decode(vec![vec![(1, call), (2, vec![part(20)])]]);
    assert_eq!((account.copies, account.unreported), (0, 1));
}

#[test]
fn size_and_direction_come_from_the_owners_the_name_and_the_arguments() {
    use Direction::*;
    let cases: [(&str, &[u64], _, _, _); 7] = [
        ("hipMemcpy", &[1, 2, 100, 4], [GPU, NO_AGENT], 100, DeviceToHost),
        ("hipMemcpy", &[1, 2, 100, 1], [GPU, GPU], 100, DeviceToDevice),
        ("hipMemcpy", &[1, 2, 100, 2], [NO_AGENT; 2], 100, DeviceToHost),
        ("hipMemcpyDtoH", &[1, 2, 100], [NO_AGENT; 2], 100, DeviceToHost),
        ("hipMemcpyFromSymbol", &[1, 2, 100, 0, 4], [NO_AGENT, CPU], 100, DeviceToHost),
        ("hipMemcpy2D", &[1, 99, 2, 99, 10, 3, 3], [NO_AGENT; 2], 30, DeviceToDevice),
        ("hipMemsetD32", &[1, 0, 100], [NO_AGENT, GPU], 400, Fill),
    ];
    for (name, arguments, owners, bytes, direction) in cases {
        let call = vec![enter(name, 1, 10, arguments), part(20), exit(50, 1, owners)];
        let (records, _) = decode(vec![vec![(1, call)]]);
        let transfer = transfers(&records)[0].2;
        assert_eq!((transfer.bytes, transfer.direction), (Some(bytes), direction), "{name}");
    }
}

#[test]
fn a_helpers_launch_is_in_the_step_in_which_it_began_however_the_rings_are_swept() {
    let step = |name: &[u8], time| {
        vec![
            record(wire::Push { time, correlation: time }, name),
            record(wire::Pop { time: time + 10 }, &[]),
        ]
    };
    let main = [step(b"first", 10), step(b"second", 30), step(b"third", 50)].concat();
    // It returns only after the next step is over too.
    let helper = vec![enter("hipGraphLaunch", 1, 35, &[0, 0]), exit(65, 1, [0; 2])];
    let dispatch = wire::Dispatch { start: 70, end: 77, correlation: 1, ..Default::default() };
    let done = vec![(3, vec![record(dispatch, &[])])];
    let (main, helper) = ((1, main), (2, helper));
    for sweeps in [
        vec![vec![main.clone(), helper.clone()]],
        vec![vec![helper.clone(), main.clone()]],
        vec![vec![helper.clone()], vec![main.clone()]],
        vec![vec![main.clone()], vec![helper.clone()]],
    ] {
        let (records, _) = decode(sweeps.into_iter().chain([done.clone()]).collect());
        let working = records.iter().filter_map(|record| match &record.event {
            Event::RangeSummary(it) if it.totals.ns() > 0 => Some((&*it.name, it.totals.ns())),
            _ => None,
        });
        assert_eq!(working.collect::<Vec<_>>(), [("graph of 1 node", 7), ("second", 7)]);
    }
}

#[test]
fn a_range_that_another_thread_stops_holds_only_the_calls_before_that() {
    let call = |id, time| [enter("hipDeviceSynchronize", id, time, &[]), exit(time + 1, 0, [0; 2])];
    let start =
        vec![(1, vec![record(wire::Start { time: 10, correlation: 9, id: 3 }, b"request")])];
    let stop = vec![(2, vec![record(wire::Stop { time: 30, id: 3 }, &[])])];
    for stop_at in 0..5 {
        let calls = vec![(1, [call(1, 20), call(2, 40)].concat())];
        let mut sweeps = vec![start.clone(), vec![], vec![], calls];
        sweeps.insert(stop_at.min(4), stop.clone());
        let (records, _) = decode(sweeps);
        let calls = records.iter().filter(|record| matches!(record.event, Event::Call(_)));
        let inside: Vec<_> = calls.map(|call| call.links.range.is_some()).collect();
        assert_eq!(inside, [true, false], "with the stop in sweep {stop_at}");
    }
}

#[test]
fn every_range_of_a_backlog_keeps_its_end() {
    const RANGES: u64 = 70_000;
    let starts =
        (0..RANGES).map(|id| record(wire::Start { time: 10, correlation: id + 1, id }, b"request"));
    let stops = (0..RANGES).map(|id| record(wire::Stop { time: 30, id }, &[]));
    for starts_at in 0..2 {
        let mut sweeps = vec![vec![(2, stops.clone().collect())], vec![], vec![]];
        sweeps[starts_at].push((1, starts.clone().collect()));
        let (records, _) = decode(sweeps);
        let has_end = |it: &&Record| matches!(&it.event, Event::Range(it) if it.end == Some(30));
        assert_eq!(records.iter().filter(has_end).count() as u64, RANGES);
    }
}

#[test]
fn a_call_that_never_returns_comes_before_what_is_inside_it() {
    let inner = [enter("hipDeviceReset", 2, 20, &[]), exit(30, 0, [0; 2])].concat();
    let (records, _) =
        decode(vec![vec![(1, vec![enter("hipDeviceSynchronize", 1, 10, &[]), inner])]]);
    let calls = records.iter().filter_map(|record| match &record.event {
        Event::Call(call) => Some((call.time.end, call.unfinished, record.links.caller.is_some())),
        _ => None,
    });
    assert_eq!(calls.collect::<Vec<_>>(), [(900, true, false), (30, false, true)]);
}

#[test]
fn a_function_that_is_in_no_table_has_the_domain_of_its_name() {
    for (name, domain, result) in [
        ("hsa_newer_function", Domain::Hsa, None),
        ("hsa_amd_newer_function", Domain::HsaAmd, None),
        ("hipNewerFunction", Domain::Hip, Some(0)),
        ("ncclNewerFunction", Domain::Rccl, Some(0)),
    ] {
        let number = functions::number_of_line(name);
        let enter = wire::Enter { time: 10, correlation: 1, function: number, argument_bytes: 0 };
        let defined = record(wire::FunctionDefined { number }, name.as_bytes());
        let (records, _) =
            decode(vec![vec![(1, vec![defined, record(enter, &[]), exit(20, 0, [0; 2])])]]);
        let calls = records.iter().filter_map(|record| match &record.event {
            Event::Call(call) => Some((&*call.name, &call.domain, call.result)),
            _ => None,
        });
        assert_eq!(calls.collect::<Vec<_>>(), [(name, &domain, result)]);
    }
}

#[test]
fn a_reused_handle_is_a_new_stream() {
    let mut streams = streams::Streams::default();
    streams.create(0x10, 100);
    streams.create(0x10, 200);
    let numbers = [(0x10, 1, 150), (0x10, 1, 250), (2, 1, 0), (2, 9, 0), (1, 1, 0)];
    let numbers =
        numbers.map(|(handle, thread, time)| streams.number(handle, thread, time).unwrap());
    assert_eq!(numbers, [1, 2, 3, 4, 0]);
}

#[test]
fn gpus_are_numbered_as_hip_reads_its_list() {
    for (list, expected) in [
        ("", [0, 1, 2]),
        ("2,0", [1, 2, 0]),
        ("1,1,GPU-33", [2, 0, 1]),
        ("2,7,1", [1, 2, 0]),
        ("2, 1", [1, 2, 0]),
    ] {
        let gpus =
            agents::read(&agents(list, 3)).into_iter().filter(|it| it.kind == AgentKind::Gpu);
        assert_eq!(gpus.map(|gpu| gpu.ordinal).collect::<Vec<_>>(), expected, "{list}");
    }
}
