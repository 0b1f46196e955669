use super::*;
use crate::otlp::range_text::RangeText;

pub fn traceparent(n: u16) -> String {
    format!("00-{n:032x}-{n:016x}-01")
}

fn trace(n: u128) -> Vec<u8> {
    n.to_be_bytes().into()
}

#[test]
fn a_requests_range_and_work_are_in_its_trace() {
    let mut run = Run::new(Options::default());
    run.lag = 10;
    let serve = run.open("serve");
    let request = run.open(&format!("prefill {}", traceparent(5)));
    run.range("layer", 3);
    run.close(request);
    run.close(serve);
    let sent = run.finish();
    assert_eq!(sent.traces()[&trace(5)[..]].len(), 8);
    assert_eq!(sent.one("prefill").parent_span_id, 5u64.to_be_bytes());
    assert_eq!(said(sent.one("serve"), "rocm.gpu.kernels"), "3");
}

#[test]
fn a_batch_links_to_each_of_its_requests() {
    let mut run = Run::new(Options::default());
    run.range(&format!("decode {} {}", traceparent(1), traceparent(2)), 1);
    let sent = run.finish();
    let linked: Vec<_> = sent.one("decode").links.iter().map(|it| it.trace_id.clone()).collect();
    assert_eq!((linked, sent.traces().len()), (vec![trace(1), trace(2)], 1));
}

#[test]
fn a_full_request_gets_totals_and_a_link_to_the_rest() {
    let mut run = Run::new(Options::default());
    (0..10).for_each(|_| run.range(&format!("decode {}", traceparent(5)), 500));
    let sent = run.finish();
    let steps = sent.named("decode");
    assert!(steps.len() == 10 && steps.iter().all(|it| it.trace_id == trace(5)));
    assert_eq!(sent.named("scale").len(), 5000);
    let rest = &sent.spans[sent.by_id[&steps[9].links[0].span_id]];
    assert_eq!((sent.children(rest), &rest.links[0].trace_id), (500, &trace(5)));
}

#[test]
fn a_run_under_a_parent_overflows_into_traces_that_link_to_it() {
    let parent = RangeText::new(&traceparent(9)).requests.pop();
    let mut run = Run::new(Options { parent, ..Options::default() });
    (0..3).for_each(|_| run.range("step", 600));
    let sent = run.finish();
    let [first, second] = sent.named("GPU run")[..] else { panic!("not two parts") };
    assert_eq!((&first.trace_id, &first.parent_span_id[..]), (&trace(9), &9u64.to_be_bytes()[..]));
    assert!(
        second.trace_id != trace(9)
            && second.links.iter().any(|it| it.span_id == first.parent_span_id)
    );
}
