use super::*;

/// An HSA call inside a HIP call launches a kernel, which is then waited for.
fn nested(detail: Detail) -> Sent {
    let mut run = Run::new(Options { detail, ..Options::default() });
    let step = run.open("step");
    let hip = run.call("hipLaunchKernel", 0);
    let time = Interval::new(hip.time.start + 1, hip.time.end - 1);
    let hsa = Call { time, domain: Domain::Hsa, ..run.call("hsa_signal_store", 1) };
    let kernel = work(&hsa, Kernel { name: "_Z5scalePf".into(), ..Kernel::default() });
    let wait = Call { result: Some(719), ..run.call("hipDeviceSynchronize", 0) };
    [hip, hsa, wait].into_iter().for_each(|call| run.push(Event::Call(call)));
    run.close(step);
    run.push(Event::Work(Box::new(kernel)));
    run.finish()
}

fn edges(sent: &Sent) -> Vec<String> {
    let inner = sent.spans.iter().filter(|it| !it.parent_span_id.is_empty());
    let mut edges: Vec<_> =
        inner.map(|it| format!("{} > {}", sent.parent(it).name, it.name)).collect();
    edges.sort();
    edges
}

#[test]
fn each_level_of_detail_adds_to_the_one_before() {
    let mut expected = vec!["GPU run > step"];
    for (detail, more) in [
        (Detail::Ranges, &[][..]),
        (Detail::Gpu, &["step > hipLaunchKernel", "hipLaunchKernel > scale"]),
        (Detail::All, &["step > hipDeviceSynchronize", "hipLaunchKernel > hsa_signal_store"]),
    ] {
        expected.extend(more);
        expected.sort();
        let sent = nested(detail);
        assert_eq!(edges(&sent), expected);
        assert_eq!(said(sent.one("step"), "rocm.gpu.kernel_ns"), "70");
    }
}

#[test]
fn times_are_exact_ids_repeat_and_errors_show() {
    let sent = nested(Detail::All);
    let kernel = sent.one("scale");
    assert_eq!(
        (kernel.start_time_unix_nano, kernel.end_time_unix_nano),
        (EPOCH + 2999, EPOCH + 3069)
    );
    assert_eq!(said(kernel, "rocm.kernel.name"), "scale(float*)");
    assert_eq!(sent.one("hipDeviceSynchronize").status.as_ref().unwrap().code, 2);
    let errors = sent.spans.iter().filter_map(|it| value(&it.attributes, "error.type"));
    assert_eq!(Vec::from_iter(errors), ["719"]);
    assert_eq!(sent.spans, nested(Detail::All).spans);
}

#[test]
fn work_whose_launch_has_gone_gets_a_copy_of_it() {
    let mut run = Run::new(Options::default());
    let hip = run.call("hipMemcpy", 0);
    let hsa = Call { time: hip.time, domain: Domain::Hsa, ..run.call("hsa_copy", 1) };
    let late = work(&hsa, Kernel { name: "blit".into(), ..Kernel::default() });
    run.push(Event::Call(hip));
    run.flush();
    run.push(Event::Call(hsa));
    run.push(Event::Work(Box::new(late)));
    assert_eq!(edges(&run.finish()), ["GPU run > hipMemcpy", "hipMemcpy > blit"]);
}

#[test]
fn what_went_wrong_is_marked() {
    let mut run = Run::new(Options::default());
    let call = run.call("hipGraphLaunch", 3);
    let mut broken = work(&call, Kernel { name: "broken".into(), ..Kernel::default() });
    broken.time.start = 0;
    run.push(Event::Call(call));
    run.push(Event::Work(Box::new(broken)));
    run.push(Event::Loss(Loss { cause: "ring full".into(), count: 5, time: 3000 }));
    let sent = run.finish();
    let broken = sent.one("broken");
    assert_eq!(said(broken, "rocspan.damage"), "has no start time");
    assert_eq!(broken.start_time_unix_nano, broken.end_time_unix_nano);
    let missing = &sent.one("hipGraphLaunch").events[0];
    assert_eq!(value(&missing.attributes, "rocspan.count").unwrap(), "2");
    assert_eq!(said(sent.one("GPU run"), "rocspan.lost.ring_full"), "5");
}

#[test]
fn counters_and_samples_are_on_their_kernel_and_scratch_is_on_its_range() {
    let mut run = Run::new(Options::default());
    let step = run.open("step");
    let call = run.call("hipLaunchKernel", 1);
    let counters = vec![CounterValue { name: "SQ_WAVES".into(), value: 64. }];
    let kernel = work(
        &call,
        Kernel { name: "k".into(), dispatch_id: Some(9), counters, ..Kernel::default() },
    );
    let (time, running) = (call.time, kernel.time.start + 1);
    run.push(Event::Call(call));
    let scratch =
        Memory { time, thread: 7, pool: Pool::Scratch, bytes: Some(4096), ..Memory::default() };
    run.push(Event::Memory(Box::new(scratch)));
    run.push(Event::Work(Box::new(kernel)));
    for (dispatch_id, instruction, issued) in
        [(9, "wait", false), (9, "add", true), (9, "wait", false), (10, "add", true)]
    {
        let wave =
            Some(WaveState { issued, stall_reason: "WAITCNT".into(), ..WaveState::default() });
        let instruction = Some(instruction.into());
        run.push(Event::Sample(Box::new(Sample {
            time: running,
            dispatch_id,
            instruction,
            wave,
            ..Sample::default()
        })));
    }
    run.close(step);
    let sent = run.finish();
    let keys =
        ["counter.SQ_WAVES", "samples", "samples.stall.WAITCNT", "samples.hottest.instruction"];
    let found = keys.map(|key| said(sent.one("k"), &format!("rocm.{key}")));
    assert_eq!(found, ["DoubleValue(64.0)", "3", "2", "wait"]);
    assert_eq!(sent.one("step").events[0].name, "Allocate scratch");
    assert_eq!(value(&sent.one("GPU run").events[0].attributes, "rocm.dispatch_id").unwrap(), "10");
}

#[test]
fn a_kernel_with_counters_and_no_times_is_an_event() {
    let mut run = Run::new(Options::default());
    let counters = vec![CounterValue { name: "SQ_WAVES".into(), value: 64. }];
    let kernel = Kernel { name: "k".into(), counters, ..Kernel::default() };
    run.push(Event::UntimedKernel(Box::new(work(&Call::default(), kernel))));
    let sent = run.finish();
    let event = &sent.one("GPU run").events[0];
    assert_eq!((event.name.as_str(), sent.spans.len()), ("k", 1));
    assert_eq!(value(&event.attributes, "rocm.counter.SQ_WAVES").unwrap(), "DoubleValue(64.0)");
}

#[test]
fn an_observer_learns_the_ids_of_work_and_ranges() {
    let (mut run, (tell, told)) = (Run::new(Options::default()), mpsc::channel());
    run.sink.observe(Box::new(move |record, trace, span| {
        let is_work = matches!(record.event, Event::Work(_));
        tell.send((is_work, trace.to_bytes().to_vec(), span.to_bytes().to_vec())).unwrap();
    }));
    run.range("step", 1);
    let sent = run.finish();
    let ids =
        |is_work, name| (is_work, sent.one(name).trace_id.clone(), sent.one(name).span_id.clone());
    assert_eq!(told.iter().collect::<Vec<_>>(), [ids(true, "scale"), ids(false, "step")]);
}

#[test]
fn a_ranges_numbers_are_only_in_its_full_name() {
    let mut run = Run::new(Options::default());
    for name in ["step 17", "conv2d", "a \"b\" \\ \u{1}\né"] {
        run.range(name, 0);
    }
    let sent = run.finish();
    assert_eq!(said(sent.one("step N"), "rocspan.full_name"), "step 17");
    assert_eq!(value(&sent.one("conv2d").attributes, "rocspan.full_name"), None);
}
