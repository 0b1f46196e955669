use std::time::Duration;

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
    Live::new(Options { max_names, ..Options::default() }).feed(events)
}

struct Live {
    metrics: Metrics,
    sink: MetricsSink,
    correlator: Correlator,
}

impl Live {
    fn new(options: Options) -> Self {
        let metrics = Metrics::new(Options { live: true, ..options });
        Self { sink: MetricsSink::new(metrics.clone()), metrics, correlator: Correlator::live() }
    }

    fn of_node() -> Self {
        Self::new(Options { whole_node: true, ..Options::default() })
    }

    fn feed(&mut self, events: impl IntoIterator<Item = (u32, Event)>) -> String {
        for (key, event) in events {
            self.correlator.push(Record::new(ProcessKey(key), event));
        }
        self.correlator.flush(&mut self.sink).unwrap();
        self.metrics.text()
    }

    /// The text as it will be in so many seconds, with a linger of ten minutes.
    fn after(&self, seconds: u64) -> String {
        let (mut meter, then) =
            (self.metrics.meter(), Instant::now() + Duration::from_secs(seconds));
        meter.expire(then, Duration::from_secs(600));
        exposition::text::render(&meter.current(then), exposition::Format::Text)
    }
}

/// A process of a user, and maybe of a job.
fn of_user(pid: u32, user: u32, job_id: Option<&str>) -> Event {
    let job = JobIdentity { job_id: job_id.map(Text::from), ..JobIdentity::default() };
    let (properties, source) = (Fields::from_iter([(Process::USER, user)]), "runtime".into());
    Event::Process(Box::new(Process { pid, job, properties, source, ..Process::default() }))
}

fn end() -> Event {
    Event::ProcessEnd(Box::default())
}

fn series(text: &str) -> usize {
    text.lines().filter(|line| !line.starts_with('#')).count()
}

/// The sum of the lines of a metric that have all these parts.
fn total(text: &str, metric: &str, parts: &[&str]) -> f64 {
    let lines = text.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
    lines.flat_map(|line| values(line, metric)).sum()
}

const KERNELS: &str = "rocm_kernel_duration_seconds_count";
const SECOND: u64 = 1_000_000_000;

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
    let end = (0, end());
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
    let end = (1, end());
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

#[test]
fn the_jobs_and_users_of_a_node_never_share_series() {
    let jobs =
        [(7, 1, None), (8, 1, None), (9, 1, Some("a")), (10, 1, Some("a")), (11, 2, Some("a"))];
    let mut node = Live::of_node();
    for (key, (pid, user, job)) in (1..).zip(jobs) {
        node.feed([(key, of_user(pid, user, job))]);
        node.feed((0..key).map(|_| (key, kernel("k", 10, 20))));
    }
    let text = node.feed([(1, end()), (6, of_user(7, 1, None)), (6, kernel("k", 10, 20))]);
    let count = |labels: &str| total(&text, KERNELS, &[&format!("{labels},gpu_id")]);
    let labels = [
        r#"uid="1",pid="7""#,
        r#"uid="1",pid="8""#,
        r#"uid="1",job_id="a""#,
        r#"uid="1",job_id="a",pid="10""#,
        r#"uid="2",job_id="a""#,
        r#"uid="1",pid="7-2""#,
    ];
    assert_eq!(labels.map(count), [1.0, 2.0, 3.0, 4.0, 5.0, 1.0]);
}

#[test]
fn a_process_cannot_name_the_node_or_grow_its_labels() {
    let long = Some(Text::from("\"\n".repeat(30_000).as_str()));
    let job = JobIdentity { node: Some("forged".into()), pod: long, ..JobIdentity::default() };
    let process = Event::Process(Box::new(Process { job, ..Process::default() }));
    let text = Live::of_node().feed([(1, process)]);
    assert!(!text.contains("forged") && text.len() < 2000);
    assert!(text.lines().all(|line| line.starts_with(['#', 'r'])));
}

#[test]
fn the_series_of_a_job_outlast_it_for_a_while() {
    let job = |key, name| [(key, of_user(key, 1, Some(name))), (key, kernel("k", 10, 20))];
    let mut node = Live::of_node();
    node.feed(job(1, "over").into_iter().chain([(1, end())]).chain(job(2, "lives")));
    let jobs = |text: String| ["over", "lives"].map(|job| text.contains(&format!("\"{job}\"")));
    assert_eq!([jobs(node.after(0)), jobs(node.after(601))], [[true, true], [false, true]]);
}

#[test]
fn a_flood_of_one_users_jobs_is_bounded_and_leaves_room_for_later_ones() {
    let job = |key: u32, user| {
        [(key, of_user(key, user, Some(&format!("j{key}")))), (key, kernel("k", 10, 20))]
    };
    let mut node = Live::of_node();
    let text = node.feed((1..=300).flat_map(|key| job(key, 1)).chain(job(301, 2)));
    assert_eq!((values(&text, KERNELS).len(), total(&text, KERNELS, &[])), (256 + 2, 301.0));
    assert_eq!(total(&text, KERNELS, &["j301"]), 1.0);

    node.feed((1..=301).map(|key| (key, end())));
    let text = node.feed((302..=900).flat_map(|key| job(key, 1).into_iter().chain([(key, end())])));
    assert_eq!(total(&text, KERNELS, &["j900"]), 1.0);
    assert!(values(&text, KERNELS).len() <= 256 + 2);
    assert_eq!(series(&node.after(601)), 0);
    assert!(node.metrics.meter().processes.is_empty());
}

#[test]
fn each_job_has_its_own_names_and_gets_back_those_that_no_longer_run() {
    let named = |key, prefix: &'static str| {
        (0..15).map(move |n| (key, kernel(&format!("{prefix}{n}"), 10, 20)))
    };
    let mut node = Live::of_node();
    node.feed([(1, of_user(1, 1, Some("a"))), (2, of_user(2, 1, Some("b")))]);
    let text = node.feed(named(1, "early").chain(named(2, "own")).chain(named(1, "late")));
    let counts = |text: &str| ["early", "own", "late"].map(|name| total(text, KERNELS, &[name]));
    assert_eq!(counts(&text), [15.0, 15.0, 0.0]);
    for seconds in [301, 602] {
        node.after(seconds);
        node.feed(named(1, "late"));
    }
    assert_eq!(counts(&node.after(602)), [0.0, 15.0, 15.0]);
}

#[test]
fn a_rank_that_has_too_many_names_of_every_kind_stays_within_300_series() {
    use catalogue::{Label, Metric as M};
    use names::Table;

    let node = Live::of_node();
    let mut meter = node.metrics.meter();
    let owners::Owner { series: all, names, .. } = meter.owners.at(&Fields::default());
    let tables = [
        (Table::Kernels, Label::Kernel),
        (Table::Annotations, Label::Range),
        (Table::Operators, Label::Range),
        (Table::Steps, Label::Step),
        (Table::Collectives, Label::Collective),
        (Table::Functions, Label::Function),
        (Table::Causes, Label::Cause),
    ];
    let mut given = Vec::new();
    for (number, (table, label)) in tables.into_iter().enumerate() {
        for n in 0..2000 {
            given.push((
                label,
                names.count(table, &format!("{number} {}", n % 50).as_str().into(), 1),
            ));
        }
    }
    let words = |label, count| (0..count).map(move |n| (label, Text::from("x".repeat(n).as_str())));
    given.extend(words(Label::Direction, 6).chain(words(Label::Signal, 2)));
    for metric in M::ALL {
        let label = metric.describe().label.filter(|label| *label != Label::Stuck);
        let own = given.iter().filter(|it| Some(it.0) == label).map(|it| Some(it.1.clone()));
        for name in own.chain(label.is_none().then_some(None)) {
            all.at(series::Key::new(*metric, Some(0), name));
        }
    }
    let text = exposition::text::render(&meter.owners.points(None), exposition::Format::Text);
    assert!((290..=300).contains(&series(&text)), "{}", series(&text));
}

/// Three operations at `second`, of which the oldest was launched at `launched`.
fn pending(second: u64, launched: u64) -> Event {
    let exchange =
        Exchange { name: "ncclAllReduce".into(), sequence: Some(7), ..Exchange::default() };
    let oldest = Some(PendingOperation {
        launched: Some(launched * SECOND),
        dispatch_id: Some(launched),
        name: "ncclDevKernel".into(),
        collectives: Collectives::new(vec![exchange], None),
    });
    Event::Pending(Box::new(Pending {
        time: second * SECOND,
        agent: AgentId(0),
        operations: 3,
        oldest,
    }))
}

#[test]
fn a_deep_queue_is_old_but_only_an_operation_that_stays_the_oldest_is_named() {
    let mut node = Live::of_node();
    let text = node.feed([(1, of_user(1, 1, Some("a"))), (1, kernel("k", 10, 20))]);
    assert_eq!(values(&text, "rocm_gpu_pending"), [0.0]);
    let text = node.feed((100..130).map(|second| (1, pending(second, second - 60))));
    assert_eq!(
        (values(&text, "rocm_gpu_oldest"), text.contains("operation=")),
        (vec![60.0], false)
    );
    let text = node.feed([(1, pending(139, 69))]);
    let stuck = r#"operation="ncclDevKernel",collective="ncclAllReduce",sequence="7"} 70"#;
    assert!(text.contains(stuck) && values(&text, "rocm_gpu_oldest").len() == 1);
    assert_eq!(values(&text, "rocm_gpu_pending"), [3.0]);
}

#[test]
fn nothing_is_said_of_the_work_of_a_process_that_is_silent_or_over() {
    let mut node = Live::of_node();
    let has_gauges = |text: String| text.contains("pending");
    node.feed([(1, of_user(1, 1, Some("a"))), (1, kernel("k", 10, 20)), (1, pending(50, 1))]);
    assert!(!has_gauges(node.after(11)));
    assert!(has_gauges(node.feed([(1, pending(51, 1))])));
    assert!(!has_gauges(node.feed([(1, end())])));
}

#[test]
fn a_scraper_gets_the_format_that_it_likes_best() {
    use exposition::Format;

    let protobuf = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;\
        encoding=delimited;q=0.6";
    let first = format!("{protobuf},application/openmetrics-text;version=1.0.0;q=0.5,*/*;q=0.1");
    let chosen = [
        Format::choose(&first, Buckets::Exponential),
        Format::choose(&first, Buckets::Explicit),
        Format::choose(&format!("{protobuf}, text/plain"), Buckets::Exponential),
        Format::choose("*/*", Buckets::Exponential),
    ];
    assert_eq!(chosen, [Format::Protobuf, Format::OpenMetrics, Format::Text, Format::Text]);
}
