use rocspan_collector::correlate::Correlator;
use rocspan_collector::record::*;

use super::*;
use crate::range_name;

fn kernel(name: &str, start: u64, end: u64) -> Event {
    let operation = Operation::Kernel(Kernel { name: name.into(), ..Kernel::default() });
    let (time, placement) = (Interval::new(start, end), Placement::default());
    Event::Work(Box::new(Work::new(time, 0, 0, placement, operation)))
}

fn process() -> Event {
    Event::Process(Box::new(Process { host: Some("n1".into()), ..Process::default() }))
}

/// The text after a live run of these events, which is not over yet.
fn live(max_names: usize, events: impl IntoIterator<Item = (u32, Event)>) -> String {
    let metrics = Metrics::new(Options { live: true, max_names });
    let (mut sink, mut correlator) = (MetricsSink::new(metrics.clone()), Correlator::live());
    events
        .into_iter()
        .for_each(|(key, event)| correlator.push(Record::new(ProcessKey(key), event)));
    correlator.flush(&mut sink).unwrap();
    metrics.text()
}

fn values(text: &str, start: &str) -> Vec<f64> {
    let lines = text.lines().filter(|line| line.starts_with(start));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn processes_on_one_gpu_share_its_busy_time_and_give_back_their_memory() {
    let allocation = |bytes| {
        let (agent, address, time) = (Some(AgentId(0)), Some(8), Interval::at(5));
        Event::Memory(Box::new(Memory {
            agent,
            address,
            time,
            bytes: Some(bytes),
            ..Memory::default()
        }))
    };
    let first = [process(), allocation(100), kernel("a", 1000, 3000)].map(|event| (0, event));
    let second = [process(), allocation(7), kernel("a", 2000, 5000)].map(|event| (1, event));
    let end = (0, Event::ProcessEnd(Box::default()));
    let text = live(10, first.into_iter().chain(second).chain([end]));
    assert_eq!(values(&text, "rocm_gpu_busy"), [4e-6]);
    assert_eq!(values(&text, "rocm_kernel_duration_seconds_sum"), [5e-6]);
    assert_eq!(values(&text, "rocm_memory_usage"), [7.0]);
}

#[test]
fn a_rank_that_starts_again_goes_on_with_its_series_and_its_children_are_bounded() {
    let of_rank = |pid| {
        let job = JobIdentity { rank: Some(3), ..JobIdentity::default() };
        let process = Event::Process(Box::new(Process { pid, job, ..Process::default() }));
        [(pid, process), (pid, kernel("a", 1000, 3000))]
    };
    let counts = |text: &str| values(text, "rocm_kernel_duration_seconds_count");
    let end = (1, Event::ProcessEnd(Box::default()));
    assert_eq!(counts(&live(10, of_rank(1).into_iter().chain([end]).chain(of_rank(2)))), [2.0]);
    let text = live(10, (1..=200).flat_map(of_rank));
    assert_eq!((counts(&text).len(), counts(&text).iter().sum()), (129, 200.0));
    assert_eq!(values(&text, "rocm_gpu_busy"), [2e-6]);
}

#[test]
fn a_heavy_kernel_gets_its_name_after_a_start_up_of_many_others() {
    let start_up = (1..=3000).map(|n| kernel(&format!("tune{n}"), n * 10, n * 10 + 5));
    let steady = (1..=3000).map(|n| kernel("gemm", n * 100_000, n * 100_000 + 9000));
    let text = live(10, [process()].into_iter().chain(start_up).chain(steady).map(|it| (0, it)));
    let counts = values(&text, "rocm_kernel_duration_seconds_count");
    assert_eq!((counts.len(), counts.iter().sum()), (7, 6000.0));
    let gemm = r#"rocm_kernel_duration_seconds_count{hostname="n1",gpu_id="0",kernel="gemm"}"#;
    assert!(values(&text, gemm)[0] > 1900.0);
}

#[test]
fn a_wait_inside_a_wait_counts_once() {
    let call = |start, end, domain, name: &str| {
        (0, Event::Call(Call::new(1, Interval::new(start, end), domain, name.into(), 0)))
    };
    let events = [
        (0, process()),
        call(1000, 9000, Domain::Hip, "hipDeviceSynchronize"),
        call(2000, 8000, Domain::Hsa, "hsa_signal_wait_scacquire"),
    ];
    assert_eq!(values(&live(10, events), "rocm_sync_duration_seconds_sum"), [8e-6]);
}

#[test]
fn ranges_are_named_without_what_changes_from_run_to_run() {
    let parent = "traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    for (text, kind) in [
        ("step 17", "step N"),
        ("ProfilerStep#204", "ProfilerStep#N"),
        ("layers.12.conv2d fp16 3x3", "layers.N.conv2d fp16 3x3"),
        (&format!("decode {parent}"), "decode"),
    ] {
        assert_eq!(range_name::without_numbers(&range_name::split(text).0), kind);
    }
}

#[test]
fn long_names_that_begin_alike_stay_apart() {
    let [one, other] =
        ["a", "b"].map(|end| names::shortened(&("é".repeat(500) + end).as_str().into()));
    assert!(one != other && one.chars().count() == 128);
}
