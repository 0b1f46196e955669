//! The sink behind the real correlator, judged by the requests that leave it.

mod budget;
mod content;
mod cuts;
mod exporters;
mod requests;
mod steps;
mod stored;

use std::collections::{HashMap, HashSet};
use std::sync::mpsc;

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use prost::Message;
use rocspan_collector::correlate::Correlator;
use rocspan_collector::record::*;
use rocspan_collector::sink::{Report, Sink, SinkError};

use super::*;

const TEMPO_LIMIT: usize = 5_000_000;
/// The wall clock of these runs is this much ahead of their own.
const EPOCH: u64 = 1_700_000_000_000_000_000;

/// The request that `opentelemetry-otlp` makes, with the resource's attributes in order.
fn request_of(resource: &Resource, spans: Vec<SpanData>) -> Traces {
    let mut resource_spans = group_spans_by_resource_and_scope(spans, &resource.into());
    for resource in resource_spans.iter_mut().filter_map(|it| it.resource.as_mut()) {
        resource.attributes.sort_by_key(|it| it.key.clone());
    }
    Traces { resource_spans }
}

/// It also holds our JSON of the last spans of each request against the library's.
impl Destination for mpsc::Sender<EncodedRequest> {
    fn export(&mut self, resource: &Resource, spans: Vec<SpanData>) -> Result<(), SinkError> {
        let mut ours = Vec::new();
        let sample = &spans[spans.len().saturating_sub(8)..];
        json::write_request(&mut ours, resource, sample);
        let theirs = serde_json::to_string(&request_of(resource, sample.to_vec()))?;
        assert_eq!(String::from_utf8(ours)?, theirs);
        Ok(self.send(EncodedRequest::of(&request_of(resource, spans)))?)
    }

    fn finish(self: Box<Self>) -> Result<Report, SinkError> {
        Ok(Report { written: vec!["spans".into()], ..Report::default() })
    }
}

/// A live program with one thread at a time, whose GPU runs `lag` operations behind.
struct Run {
    correlator: Correlator,
    sink: OtlpSink,
    encoded_requests: mpsc::Receiver<EncodedRequest>,
    now: Nanos,
    ids: u64,
    thread: Tid,
    lag: usize,
    queued: std::collections::VecDeque<Work>,
}

impl Run {
    fn new(options: Options) -> Self {
        let (destination, encoded_requests) = mpsc::channel();
        Self { encoded_requests, ..Self::to(destination, options) }
    }

    fn to(destination: impl Destination + 'static, options: Options) -> Self {
        let (correlator, sink) = (Correlator::live(), OtlpSink::new(destination, options).unwrap());
        let (_, encoded_requests) = mpsc::channel();
        let queued = Default::default();
        let mut run = Self {
            correlator,
            sink,
            encoded_requests,
            now: 1000,
            ids: 0,
            thread: 7,
            lag: 0,
            queued,
        };
        run.push(Event::Process(Box::new(Process { pid: 7, start: 1000, ..Process::default() })));
        run.push(Event::Clock(Anchor { time: 0, unix_ns: EPOCH, origin: AnchorOrigin::Recorded }));
        run
    }

    fn push(&mut self, event: Event) {
        self.correlator.push(Record::new(ProcessKey(0), event));
        self.correlator.drain(&mut self.sink).unwrap();
    }

    fn flush(&mut self) {
        self.correlator.flush(&mut self.sink).unwrap();
    }

    /// A new correlation ID, and the next microsecond.
    fn tick(&mut self) -> (u64, Interval) {
        self.ids += 1;
        self.now += 1000;
        (self.ids, Interval::new(self.now - 900, self.now))
    }

    fn open(&mut self, name: &str) -> u64 {
        let ((correlation, time), thread) = (self.tick(), self.thread);
        let (name, start) = (name.into(), time.start);
        self.push(Event::Range(Range { thread, name, start, correlation, ..Range::default() }));
        correlation
    }

    fn close(&mut self, correlation: u64) {
        let time = self.tick().1.end;
        self.push(Event::RangeEnd(RangeEnd { correlation, time, unfinished: false }));
    }

    fn range(&mut self, name: &str, launches: usize) {
        let id = self.open(name);
        (0..launches).for_each(|_| self.launch("scale", 1));
        self.close(id);
    }

    fn call(&mut self, name: &str, launched: u32) -> Call {
        let (correlation, time) = self.tick();
        Call {
            thread: self.thread,
            time,
            name: name.into(),
            correlation,
            launched,
            ..Call::default()
        }
    }

    fn launch(&mut self, kernel: &str, count: u32) {
        let call = self.call("hipLaunchKernel", count);
        let work = work(&call, Kernel { name: kernel.into(), ..Kernel::default() });
        self.push(Event::Call(call));
        self.queued.extend(std::iter::repeat_n(work, count as usize));
        self.catch_up(self.lag);
    }

    fn catch_up(&mut self, lag: usize) {
        while self.queued.len() > lag {
            let work = self.queued.pop_front().unwrap();
            self.push(Event::Work(Box::new(work)));
        }
    }

    fn finish(mut self) -> Sent {
        self.catch_up(0);
        self.correlator.finish(&mut self.sink).unwrap();
        let report = Box::new(self.sink).finish().unwrap();
        Sent::new(self.encoded_requests.iter().collect(), report)
    }
}

fn work(call: &Call, kernel: Kernel) -> Work {
    Work::new(
        Interval::new(call.time.end, call.time.end + 70),
        call.correlation,
        call.thread,
        Placement::default(),
        Operation::Kernel(kernel),
    )
}

struct Sent {
    spans: Vec<Span>,
    by_id: HashMap<Vec<u8>, usize>,
    report: Report,
}

impl Sent {
    /// Checks what must hold for any run.
    fn new(encoded_requests: Vec<EncodedRequest>, report: Report) -> Self {
        let mut spans = Vec::new();
        for encoded in encoded_requests {
            let request = Traces::decode(encoded.body.clone()).unwrap();
            assert!(request.items() == encoded.items && encoded.body.len() < 4 << 20);
            let scopes = request.resource_spans.into_iter().flat_map(|it| it.scope_spans);
            spans.extend(scopes.flat_map(|it| it.spans));
        }
        let by_id = spans.iter().enumerate().map(|(n, it)| (it.span_id.clone(), n)).collect();
        let sent = Self { spans, by_id, report };
        assert_eq!(sent.by_id.len(), sent.spans.len(), "an ID is used twice");
        for span in &sent.spans {
            const PARENT_IS_REMOTE: u32 = 0x200;
            assert!(span.start_time_unix_nano <= span.end_time_unix_nano);
            if !span.parent_span_id.is_empty() && span.flags & PARENT_IS_REMOTE == 0 {
                assert_eq!(sent.parent(span).trace_id, span.trace_id);
            }
        }
        for trace in sent.traces().values() {
            assert!(trace.iter().map(|it| it.encoded_len() + 4).sum::<usize>() < TEMPO_LIMIT);
        }
        sent
    }

    fn parent(&self, span: &Span) -> &Span {
        &self.spans[*self.by_id.get(&span.parent_span_id).expect("an orphan")]
    }

    fn traces(&self) -> HashMap<&[u8], Vec<&Span>> {
        let mut traces = HashMap::<_, Vec<_>>::new();
        self.spans.iter().for_each(|span| traces.entry(&span.trace_id[..]).or_default().push(span));
        traces
    }

    /// Without continuations.
    fn named(&self, name: &str) -> Vec<&Span> {
        self.spans.iter().filter(|it| it.name == name && !is_continuation(it)).collect()
    }

    fn one(&self, name: &str) -> &Span {
        let [span] = self.named(name)[..] else { panic!("there is not just one {name}") };
        span
    }

    fn children(&self, parent: &Span) -> usize {
        self.spans.iter().filter(|it| it.parent_span_id == parent.span_id).count()
    }

    fn continuations(&self) -> HashSet<&str> {
        self.spans.iter().filter(|it| is_continuation(it)).map(|it| it.name.as_str()).collect()
    }
}

fn is_continuation(span: &Span) -> bool {
    value(&span.attributes, "rocspan.continuation").is_some()
}

fn value(attributes: &[KeyValue], key: &str) -> Option<String> {
    Some(match attributes.iter().find(|it| it.key == key)?.value.clone()?.value? {
        Value::StringValue(text) => text,
        Value::IntValue(number) => number.to_string(),
        other => format!("{other:?}"),
    })
}

fn said(span: &Span, key: &str) -> String {
    value(&span.attributes, key).unwrap_or_default()
}
