//! The logic of packets and signals, on a runtime that each test drives step by step.

mod runtime;

use std::sync::atomic::Ordering::SeqCst;

use proptest::collection::vec;
use proptest::prelude::*;
use rocspan_wire::capture::Capture;
use rocspan_wire::records::UntimedCause::{BatchCopy, DirectDoorbell, NoTimestamps, SharedSignal};
use runtime::{BARRIER, DISPATCH, QUEUE_SIZE, Runtime, Signal, copy_batch, store};

use super::{queues, watcher};
use crate::base::calls::{self, Entry, Origin};
use crate::base::lock;

const ALL: u64 = 1 << 20;

/// The index of each recorded kernel's packet. Its times must be that packet's.
fn recorded(runtime: &mut Runtime) -> Vec<u64> {
    let mut indexes = Vec::new();
    for kernel in runtime.kernels() {
        let index = u64::from(kernel.grid[0]) - 1;
        assert_eq!((kernel.start, kernel.end), (100 * index + 10, 100 * index + 20));
        indexes.push(index);
    }
    indexes.sort_unstable();
    indexes
}

fn in_hip_call<T>(call: impl FnOnce() -> T) -> T {
    calls::enter(Origin { is_hip: true, stream: 5, ..Origin::NONE }, Some(Entry::bare(0)));
    let result = call();
    calls::exit(|_| {});
    result
}

#[test]
fn the_gpu_gets_a_packet_only_at_the_doorbell_and_with_a_signal() {
    let mut runtime = Runtime::start();
    let queue = runtime.queue;
    assert_eq!(queue.reserve(1), 0);
    queue.fill(0, DISPATCH, None);
    assert_eq!((queue.reserved(), queue.write_index.load(SeqCst)), (1, 0));
    queue.ring(0);
    assert!(queue.write_index.load(SeqCst) == 1 && queue.signal_of(0) != 0);
    assert_eq!(recorded(&mut runtime), []);
    queue.run(ALL);
    assert_eq!(recorded(&mut runtime), [0]);
}

#[test]
fn a_kernel_has_the_id_and_stream_of_its_call() {
    let mut runtime = Runtime::start();
    let correlation = in_hip_call(|| {
        runtime.queue.launch(None);
        calls::origin().unwrap().correlation
    });
    runtime.queue.run(ALL);
    let [kernel] = runtime.kernels()[..] else { panic!("one kernel ran") };
    assert!(correlation != 0);
    assert_eq!((kernel.correlation, kernel.stream, kernel.queue), (correlation, 5, 3));
}

#[test]
fn other_packets_and_those_of_no_session_are_not_changed() {
    let mut runtime = Runtime::start();
    let queue = runtime.queue;
    queue.fill(queue.reserve(1), BARRIER, None);
    queue.ring(0);
    runtime.session().set_capture(Capture::NOTHING);
    assert_eq!((queue.reserve(1), queue.write_index.load(SeqCst)), (1, 2));
    queue.fill(1, DISPATCH, None);
    queue.ring(1);
    queue.run(ALL);
    assert_eq!([0, 1].map(|index| queue.signal_of(index)), [0, 0]);
    assert_eq!(recorded(&mut runtime), []);
}

#[test]
fn an_unwritten_packet_holds_back_those_behind_it() {
    let mut runtime = Runtime::start();
    let queue = runtime.queue;
    queue.reserve(2);
    queue.fill(1, DISPATCH, None);
    queue.ring(1);
    assert_eq!(queue.write_index.load(SeqCst), 0);
    queue.fill(0, DISPATCH, None);
    queue.ring(0);
    queue.run(ALL);
    assert_eq!(recorded(&mut runtime), [0, 1]);
}

#[test]
fn a_hip_thread_does_not_take_the_packet_of_another() {
    let runtime = Runtime::start();
    let queue = runtime.queue;
    in_hip_call(|| {
        queue.fill(queue.reserve(1), DISPATCH, None);
        std::thread::spawn(|| in_hip_call(|| queue.launch(None))).join().unwrap();
        assert_eq!((queue.signal_of(0), queue.write_index.load(SeqCst)), (0, 0));
        queue.ring(0);
    });
    assert_eq!(queue.write_index.load(SeqCst), 2);
}

#[test]
fn a_packet_that_nobody_rings_for_is_rescued() {
    let mut runtime = Runtime::start();
    runtime.queue.fill(runtime.queue.reserve(1), DISPATCH, None);
    queues::all().for_each(|queue| lock(&queue.held).rescue(&queue.signals));
    runtime.queue.run(ALL);
    assert_eq!(recorded(&mut runtime), [0]);
}

#[test]
fn a_queues_first_packet_waits_for_a_hip_thread_that_is_slow_to_ring() {
    let mut runtime = Runtime::start();
    let (queue, mut waiting) = (runtime.queue, Vec::new());
    in_hip_call(|| {
        queue.fill(queue.reserve(1), DISPATCH, None);
        watcher::round(&mut waiting);
        std::thread::sleep(std::time::Duration::from_millis(1));
        watcher::round(&mut waiting);
        queue.ring(0);
    });
    queue.run(ALL);
    let [kernel] = runtime.kernels()[..] else { panic!("one kernel ran") };
    assert_ne!(kernel.correlation, 0);
}

#[test]
fn a_programs_own_signal_is_kept_and_read_before_it_is_used_again() {
    let mut runtime = Runtime::start();
    let (queue, signal) = (runtime.queue, Signal::new(1));
    for index in 0..3 {
        queue.launch(Some(signal));
        assert_eq!(queue.signal_of(index), signal.handle());
        queue.run(ALL);
        assert_eq!(signal.value.load(SeqCst), 0);
        store(signal, 1);
    }
    assert_eq!(recorded(&mut runtime), [0, 1, 2]);
}

#[test]
fn a_signal_that_counts_several_kernels_is_left_to_the_gpu() {
    let mut runtime = Runtime::start();
    let signal = Signal::new(3);
    (0..3).for_each(|_| runtime.queue.launch(Some(signal)));
    runtime.queue.run(ALL);
    assert_eq!(signal.value.load(SeqCst), 0);
    assert_eq!(recorded(&mut runtime), []);
    assert_eq!(runtime.untimed, [SharedSignal as u32; 3]);
}

#[test]
fn a_kernel_is_not_given_the_times_of_another_that_joins_its_signal() {
    let mut runtime = Runtime::start();
    let signal = Signal::new(1);
    runtime.queue.launch(Some(signal));
    store(signal, 2);
    runtime.queue.launch(Some(signal));
    runtime.queue.run(ALL);
    assert_eq!(recorded(&mut runtime), []);
    assert_eq!(runtime.untimed, [SharedSignal as u32; 2]);
}

#[test]
fn a_bare_signal_is_read_also_when_it_is_set_anew_unseen() {
    let mut runtime = Runtime::start();
    let signal = Signal::bare(0);
    for _ in 0..3 {
        signal.value.store(1, SeqCst);
        runtime.queue.launch(Some(signal));
        runtime.queue.run(ALL);
    }
    assert_eq!(recorded(&mut runtime), [0, 1, 2]);
}

#[test]
fn the_ticks_of_an_earlier_use_are_no_times() {
    let mut runtime = Runtime::start();
    let signal = Signal::new(1);
    for (is_profiling, timed) in [(true, vec![0, 1]), (false, vec![])] {
        runtime.queue.is_profiling.store(is_profiling, SeqCst);
        store(signal, 1);
        runtime.queue.launch(Some(signal));
        runtime.queue.launch(None);
        runtime.queue.run(ALL);
        assert_eq!(recorded(&mut runtime), timed);
    }
    assert_eq!(runtime.untimed, [NoTimestamps as u32; 2]);
}

#[test]
fn after_a_rescue_packets_are_counted_and_not_held_until_hsa_rings_again() {
    let mut runtime = Runtime::start();
    let queue = runtime.queue;
    queue.fill(queue.reserve(1), DISPATCH, None);
    queues::all().for_each(|queue| lock(&queue.held).rescue(&queue.signals));
    assert_eq!((queue.reserve(1), queue.write_index.load(SeqCst)), (1, 2));
    queue.fill(1, DISPATCH, None);
    queue.ring(1);
    queue.launch(None);
    queue.run(ALL);
    assert_eq!(recorded(&mut runtime), [0, 2]);
    assert_eq!(runtime.untimed, [DirectDoorbell as u32]);
}

#[test]
fn each_operation_of_an_accepted_batch_of_copies_is_counted() {
    let mut runtime = Runtime::start();
    assert_eq!([copy_batch(3), copy_batch(101)], [0, 1]);
    assert_eq!(recorded(&mut runtime), []);
    assert_eq!(runtime.untimed, [BatchCopy as u32; 3]);
}

#[test]
fn a_call_is_recorded_with_all_its_work_when_the_session_ends_inside_it() {
    let mut runtime = Runtime::start();
    in_hip_call(|| {
        runtime.queue.launch(None);
        runtime.session().set_capture(Capture::NOTHING);
        runtime.queue.launch(None);
    });
    in_hip_call(|| runtime.queue.launch(None));
    runtime.queue.run(ALL);
    assert_eq!(recorded(&mut runtime), [0, 1]);
}

proptest! {
    /// The steps are to reserve, to fill any reserved slot and ring, to run, and to collect.
    #[test]
    fn every_kernel_is_recorded_once_with_its_own_times(steps in vec((0..4, 0..3_u64), 0..80)) {
        let mut runtime = Runtime::start();
        let queue = runtime.queue;
        let (mut unwritten, mut ran, mut found) = (Vec::new(), 0, Vec::new());
        let write = |index| {
            queue.fill(index, DISPATCH, (index % 3 == 0).then(|| Signal::new(1)));
            queue.ring(index);
        };
        for (step, n) in steps {
            match step {
                0 if queue.reserved() + n < ran + QUEUE_SIZE => {
                    let first = queue.reserve(n + 1);
                    unwritten.extend(first..=first + n);
                }
                1 if !unwritten.is_empty() => write(unwritten.remove(n as usize % unwritten.len())),
                2 => {
                    queue.run(n);
                    ran = queue.write_index.load(SeqCst).min(ran + n);
                }
                _ => found.extend(recorded(&mut runtime)),
            }
        }
        unwritten.into_iter().for_each(write);
        queue.run(ALL);
        found.extend(recorded(&mut runtime));
        found.sort_unstable();
        prop_assert_eq!(found, Vec::from_iter(0..queue.reserved()));
    }
}
