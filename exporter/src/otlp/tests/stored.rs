//! The count of records that a file holds, from which a failed write's loss is worked out.

use super::*;
use crate::output_file::OutputFile;

#[test]
fn a_record_counts_once_when_it_is_written_or_left_out_on_purpose() {
    for (detail, left_out) in [(Detail::All, 0), (Detail::Gpu, 1), (Detail::Ranges, 6001)] {
        let file = JsonLines::new(OutputFile::unnamed().unwrap().0);
        let mut run = Run::to(file, Options { detail, ..Options::default() });
        let wait = run.call("hipDeviceSynchronize", 0);
        run.push(Event::Call(wait));
        run.flush();
        let epoch = run.open("epoch"); // it has a continuation in each trace
        run.push(Event::Mark(Mark { thread: 7, time: run.now, ..Mark::default() }));
        (0..3).for_each(|_| run.range("step", 1000));
        run.close(epoch);
        let (spans, so_far) = (1 + 1 + 3 + 6000 - left_out, run.sink.stored().unwrap());
        assert!(so_far < spans + left_out, "the last spans are not written yet");
        run.correlator.finish(&mut run.sink).unwrap();
        assert_eq!(run.sink.stored(), Some(spans + left_out + 1), "{detail:?}");
    }
}

#[test]
fn spans_that_are_only_queued_do_not_count_as_stored() {
    assert_eq!(Run::new(Options::default()).sink.stored(), None);
}
