//! A live trace with every kind of record, and every field filled in.

use rocspan_collector::correlate::Correlator;
use rocspan_collector::record::*;

pub fn call(id: u64, start: Nanos, end: Nanos, launched: u32) -> Call {
    Call {
        launched,
        ..Call::new(7, Interval::new(start, end), Domain::Hip, "hipLaunchKernel".into(), id)
    }
}

pub fn work(id: u64, start: Nanos, end: Nanos, operation: Operation) -> Event {
    let placement = Placement { agent: AgentId(1), stream: Some(2), queue: Some(u64::MAX) };
    let time = Interval::new(start, end);
    Event::Work(Box::new(Work::new(time, id, 7, placement, operation)))
}

/// A new field gets its value here.
pub fn kernel() -> Operation {
    Operation::Kernel(Kernel { code_object_id: Some(1), ..kernel_of_the_sample() })
}

/// A new field stays empty here.
fn kernel_of_the_sample() -> Kernel {
    Kernel {
        name: "_ZN4demo5scaleEPfj".into(),
        kernel_id: Some(3),
        code_object_id: None,
        dispatch_id: Some(4),
        grid: Some([1 << 33, 2, 3]),
        workgroup: Some([64, 4, 1]),
        lds_bytes: Some(512),
        scratch_bytes: Some(16),
        registers: Registers { vgpr: Some(8), accum_vgpr: Some(0), sgpr: Some(24) },
        counters: vec![CounterValue { name: "SQ_WAVES".into(), value: 0.1 }],
    }
}

pub fn open_range(id: u64, start: Nanos, scope: RangeScope) -> Event {
    let range = Range::new(7, Interval::at(start), "step".into(), id);
    Event::Range(Range { end: None, scope, ..range })
}

pub fn range_end(correlation: u64, time: Nanos) -> Event {
    Event::RangeEnd(RangeEnd { correlation, time, unfinished: false })
}

fn anchor(time: Nanos, unix_ns: u64) -> Event {
    Event::Clock(Anchor { time, unix_ns, origin: AnchorOrigin::Recorded })
}

fn process_of_the_sample() -> Process {
    Process {
        pid: 7,
        name: Some("train".into()),
        host: Some("node1".into()),
        source: "runtime".into(),
        start: 50,
        job: JobIdentity { job_id: Some("007".into()), ..JobIdentity::default() },
        properties: Fields::default(),
    }
}

/// Each batch is flushed, as a live source does, so a link to an earlier batch is a late one.
pub fn correlate(batches: Vec<Vec<Event>>) -> Vec<Record> {
    let mut process = process_of_the_sample();
    (process.job.rank, process.properties) = (Some(3), Fields::from_iter([("hip_version", "7.2")]));
    correlate_in(process, batches)
}

fn correlate_in(process: Process, batches: Vec<Vec<Event>>) -> Vec<Record> {
    let (mut correlator, mut records) = (Correlator::live(), Vec::new());
    for batch in
        [vec![Event::Process(Box::new(process)), anchor(60, 1 << 60)]].into_iter().chain(batches)
    {
        batch.into_iter().for_each(|event| correlator.push(Record::new(ProcessKey(0), event)));
        correlator.flush(&mut records).unwrap();
    }
    correlator.finish(&mut records).unwrap();
    records
}

pub fn records() -> Vec<Record> {
    let wait = |kind| {
        let (name, time) = ("hipDeviceSynchronize".into(), Interval::new(100, 900));
        Event::Wait(Box::new(Wait { kind, thread: 7, name, time, correlation: 3, operations: 2 }))
    };
    let gap = Event::Gap(Gap { cause: "a worker hid".into(), time: 200 });
    let time = Interval::new(60, 70);
    let callback = HostCallback { time, thread: 9, stream: Some(2), correlation: 11 };
    let barrier = Barrier {
        time,
        waits: true,
        correlation: 12,
        thread: 7,
        agent: AgentId(1),
        stream: Some(2),
        queue: Some(3),
        event: Some(0x7f00),
        source_queue: Some(4),
    };
    let (callback, barrier) = (Event::HostCallback(callback), Event::Barrier(Box::new(barrier)));
    let gradient = Gradient { forward: 3, backward: 4 };
    let ranges = [(RangeKind::Frame, Gradient::default()), (RangeKind::Operator, gradient)].map(
        |(kind, gradient)| {
            let time = Interval::new(50, 70 + kind as u64);
            Event::Range(Range { kind, gradient, ..Range::new(7, time, kind.as_str().into(), 0) })
        },
    );
    let kernel_of_fill = Some(Box::new(Kernel { name: "fill".into(), ..kernel_of_the_sample() }));
    let fill =
        Transfer { direction: Direction::Fill, kernel: kernel_of_fill, ..Transfer::default() };
    let place = WavePlace {
        hardware_id: Some(0xabcd_1234_5678),
        workgroup: Some([7, 0, 9]),
        wave_in_group: 0,
    };
    let wave = WaveState {
        snapshot: Some(1 << 27 | 1 << 5),
        memory_counters: Some(0),
        ..WaveState::default()
    };
    let sample = Sample {
        time: 95,
        dispatch_id: 99,
        place: Some(place),
        wave: Some(wave),
        ..Sample::default()
    };
    let mut batches = batches_of_the_sample();
    batches
        .insert(0, vec![work(0, 91, 92, Operation::Transfer(fill)), Event::Sample(sample.into())]);
    let polls = Event::Call(Call { folded: Folded { calls: 3, ns: 4 }, ..call(13, 72, 78, 0) });
    batches.insert(0, ranges.into_iter().chain([callback, barrier, polls]).collect());
    batches.insert(
        1,
        WaitKind::ALL.map(wait).into_iter().chain([gap, work(0, 80, 90, kernel())]).collect(),
    );
    correlate(batches)
}

/// What `format-1.pftrace` was written from. Later kinds go into [`records`].
pub fn of_the_sample() -> Vec<Record> {
    correlate_in(process_of_the_sample(), batches_of_the_sample())
}

fn batches_of_the_sample() -> Vec<Vec<Event>> {
    let gpu = Some(AgentId(1));
    let args =
        Fields::from_iter([("size", "-1"), ("ptr", "0x10"), ("padded", "0x010"), ("empty", "")]);
    let copy = Operation::Transfer(Transfer {
        direction: Direction::DeviceToHost,
        bytes: Some(4096),
        source: gpu,
        destination: Some(AgentId(0)),
        source_address: Some(u64::MAX),
        destination_address: Some(16),
        kernel: None,
    });
    let memory = |start, pool, action, agent| {
        Event::Memory(Box::new(Memory {
            time: Interval::new(start, start + 5),
            thread: 7,
            correlation: 9,
            pool,
            action,
            agent,
            bytes: Some(64),
            address: Some(32),
            queue: Some(5),
            flags: Some(2),
            usage: None,
        }))
    };
    let sample = Sample {
        time: 310,
        correlation: 3,
        dispatch_id: 4,
        exec_mask: u64::MAX,
        location: Some((1, 256)),
        instruction: Some("s_waitcnt vmcnt(0)".into()),
        source_line: Some("scale.hip:12".into()),
        wave: Some(WaveState {
            issued: false,
            instruction_type: "NO_INST".into(),
            stall_reason: "WAITCNT".into(),
            wave_count: 6,
            snapshot: None,
            memory_counters: None,
        }),
        place: None,
    };
    let first = vec![
        Event::Thread(Thread { tid: 7, name: "main".into() }),
        Event::Agent(Box::new(Agent {
            id: AgentId(1),
            kind: AgentKind::Gpu,
            ordinal: 3,
            name: "gfx942".into(),
            product: "AMD Instinct MI300X".into(),
            pci_address: Some("0000:c1:00.0".into()),
            uuid: Some("GPU-01".into()),
            properties: Fields::from_iter([("simd_count", 1216)]),
        })),
        Event::CodeObject(Box::new(CodeObject {
            time: 70,
            id: 1,
            agent: gpu,
            uri: "memory://7".into(),
            load_address: 4096,
            load_bytes: 8192,
        })),
        open_range(1, 100, RangeScope::Thread),
        open_range(2, 110, RangeScope::Process),
        memory(120, Pool::Virtual, MemoryAction::Allocate, Some(AgentId(9))),
        memory(130, Pool::Scratch, MemoryAction::Reclaim, gpu),
        memory(140, Pool::Heap, MemoryAction::Free, None),
        Event::Call(Call { args: args.clone(), result: Some(-2), ..call(3, 200, 210, 3) }),
        work(3, 300, 400, Operation::Kernel(kernel_of_the_sample())),
        Event::Sample(Box::new(sample)),
        Event::Call(call(4, 220, 260, 0)),
    ];
    let reading = CounterValue { name: "power".into(), value: 1.5 };
    let second = vec![
        Event::Call(Call { domain: Domain::HsaAmd, ..call(5, 230, 240, 1) }),
        work(5, 450, 440, copy),
        range_end(2, 500),
        Event::Range(Range {
            args,
            launched: 1,
            ..Range::new(7, Interval::new(510, 520), "op".into(), 6)
        }),
        work(6, 530, 540, Operation::Kernel(Kernel { name: "plain".into(), ..Kernel::default() })),
        Event::Mark(Mark { thread: 0, name: "done".into(), time: 550, correlation: 8 }),
        Event::Counter(Box::new(Counter { time: 560, agent: gpu, reading })),
        Event::Loss(Loss { cause: "ring full".into(), count: 12, time: 570 }),
        anchor(580, (1 << 60) + 1_000_000),
        Event::Call(Call {
            domain: Domain::Other("rocdecode".into()),
            unfinished: true,
            ..call(7, 600, 900, 0)
        }),
    ];
    vec![first, second, untimed()]
}

fn untimed() -> Vec<Event> {
    let Event::Work(counted) = work(0, 0, 0, Operation::Kernel(kernel_of_the_sample())) else {
        return Vec::new();
    };
    let file = |name: &str, content| {
        Event::SideFile(Box::new(SideFile { name: name.into(), bytes: Some(9), content }))
    };
    let instruction = Instruction {
        text: "v_add_f32 v0, v1, v2".into(),
        kind: "VALU".into(),
        stall_cycles: 3,
        source_line: Some("scale.hip:13".into()),
        location: Some((1, 260)),
    };
    let events = [
        (10, 0, WaveEvent::Enter("scale".into())),
        (10, 50, WaveEvent::Wave("scale".into())),
        (12, 8, WaveEvent::Instruction(instruction)),
        (12, 8, WaveEvent::State("Execute".into())),
        (60, 0, WaveEvent::Leave("scale".into())),
        (64, 0, WaveEvent::Counter(CounterValue { name: "SQ_INSTS".into(), value: 2.0 })),
    ];
    let site = WaveSite { engine: 1, unit: 2, simd: 0, slot: 0 };
    let traced = events.map(|(cycle, cycles, event)| {
        Event::ThreadTrace(Box::new(ThreadTrace {
            dispatch_id: Some(4),
            site,
            cycle,
            cycles,
            event,
        }))
    });
    let others = [
        Event::Pause(Pause { time: Interval::new(700, 800), cause: PauseCause::Program }),
        file("a.att", SideContent::RawThreadTrace { dispatch_id: 4, engine: 1 }),
        file("a.out", SideContent::CodeObject { id: 1 }),
        Event::UntimedKernel(counted),
    ];
    others.into_iter().chain(traced).collect()
}
