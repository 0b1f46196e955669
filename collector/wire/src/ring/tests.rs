use proptest::prelude::*;

use super::*;

/// Returns how many blocks were written to.
pub fn with_ring(block_bytes: usize, test: impl FnOnce(Ring)) -> usize {
    const FENCE: u8 = 0xa5;
    let (cursors, mut memory) = (Cursors::default(), vec![FENCE; (BLOCKS + 2) * block_bytes]);
    // SAFETY: the memory outlives the test, which makes one writer and one reader.
    test(unsafe { Ring::new(&cursors, memory.as_mut_ptr().add(block_bytes), block_bytes) });
    let is_written = |block: &[u8]| block.iter().any(|&byte| byte != FENCE);
    let written: Vec<_> = memory.chunks(block_bytes).map(is_written).collect();
    assert!(!written[0] && !written[BLOCKS + 1]);
    written.iter().filter(|&&written| written).count()
}

#[derive(Clone, Debug)]
enum Step {
    Write(Priority, Vec<u8>, Vec<u8>),
    Take,
}

fn step() -> impl Strategy<Value = Step> {
    use Priority::*;
    let priority =
        prop::sample::select(&[Ordinary, Ordinary, Definition, Closing, Launch, Call][..]);
    let bytes = |most| prop::collection::vec(any::<u8>(), 0..most);
    prop_oneof![
        12 => (priority, bytes(40), bytes(200)).prop_map(|(p, body, tail)| Step::Write(p, body, tail)),
        1 => Just(Step::Take),
    ]
}

proptest! {

    #[test]
    fn a_ring_is_a_bounded_queue_that_counts_its_drops(
        block in prop::sample::select(&[8_usize, 16, 24, 64, 256][..]),
        steps in prop::collection::vec(step(), 0..150),
    ) {
        let size = block * BLOCKS;
        with_ring(block, |ring| {
            let mut writer = ring.writer();
            let (mut queued, mut used, mut dropped) = (Vec::new(), 0, 0);
            for (kind, step) in (0..).zip(steps.iter().chain([&Step::Take])) {
                if let Step::Write(priority, body, tail) = step {
                    let total = 8 + (body.len() + tail.len()).div_ceil(8) * 8;
                    let left_free = size / 16 * [2, 1, 0, 4, 6][*priority as usize];
 let fits = used + total + left_free <= size;
                    assert_eq!(writer.write(kind, *priority, body, tail), fits);
                    dropped += u64::from(!fits && [true, false, false, true, true][*priority as usize]);
                    if fits {
                        used += total;
                        queued.push((kind, [&body[..], tail].concat()));
                    }
                } else {
                    let mut bytes = Vec::new();
                    assert_eq!(ring.take(Writing::GoesOn, &mut bytes), dropped);
                    let taken: Vec<_> = split(&bytes).map(|(k, b)| (k, b.to_vec())).collect();
                    assert_eq!(taken, queued);
                    (queued, used, dropped) = (Vec::new(), used % block, 0);
                }
            }
        });
    }

    #[test]
    fn a_scribbled_head_cannot_lead_the_reader_outside(heads in any::<[u64; 4]>()) {
        with_ring(8, |ring| {
            for head in heads {
                ring.cursors.written.bytes.store(head, Relaxed);
                let mut bytes = Vec::new();
                ring.take(Writing::GoesOn, &mut bytes);
                assert!(bytes.len() <= 8 * BLOCKS);
                assert!(split(&bytes).all(|(_, content)| content.len() < 8 * BLOCKS));
            }
        });
    }
}

#[test]
fn a_ring_whose_reader_keeps_up_touches_few_blocks() {
    let touched = with_ring(1024, |ring| {
        let mut writer = ring.writer();
        for _ in 0..2000 {
            assert!((0..10).all(|_| writer.write(1, Priority::Ordinary, &[1; 50], &[])));
            ring.take(Writing::GoesOn, &mut Vec::new());
        }
    });
    assert_eq!(touched, 2);
}

#[test]
fn records_cross_threads_whole_and_in_order() {
    const COUNT: u32 = 200_000;
    let content = |kind: u32| vec![kind as u8; kind as usize % 50];
    with_ring(32, |ring| {
        let mut writer = ring.writer();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                (0..COUNT).for_each(|n| _ = writer.write(n, Priority::Ordinary, &[], &content(n)));
            });
            let (mut accounted, mut last) = (0, None);
            while accounted < u64::from(COUNT) {
                let mut bytes = Vec::new();
                accounted += ring.take(Writing::GoesOn, &mut bytes);
                for (kind, bytes) in split(&bytes) {
                    assert!(last.replace(kind) < Some(kind));
                    assert_eq!(bytes, content(kind));
                    accounted += 1;
                }
            }
            assert_eq!(accounted, u64::from(COUNT));
        });
    });
}
