//! What comes back from a rocpd database of ours.

use rocspan_collector::record::*;
use rocspan_collector::sink::Sink;
use rocspan_formats::RocpdSink;
use rocspan_formats::naming::{Placing, Template};

use crate::rocprofv3_pftrace::all;
use crate::{every_kind, read};

#[test]
fn each_record_is_in_the_database_or_said_to_be_left_out() {
    let (folder, mut written) = (tempfile::tempdir().unwrap(), every_kind::records());
    // Rows with one dispatch ID are one kernel.
    for (record, id) in written.iter_mut().zip(1..) {
        if let Event::Work(work) | Event::UntimedKernel(work) = &mut record.event {
            match &mut work.operation {
                Operation::Kernel(kernel) => kernel.dispatch_id = Some(id),
                Operation::Transfer(fill) => {
                    fill.kernel.iter_mut().for_each(|it| it.dispatch_id = Some(id))
                }
            }
        }
    }
    let name = Template::new(&folder.path().join("app"), &[]);
    let mut sink = Box::new(RocpdSink::new(name, Placing::AtOnce).unwrap());
    sink.write(&written).unwrap();
    let notes = sink.finish().unwrap().notes.concat();
    for left_out in [
        "PC samples (2)",
        "host callbacks (1)",
        "pauses (1)",
        "side files (2)",
        "thread-trace records (6)",
        "long waits (3)",
    ] {
        assert!(notes.contains(left_out), "{notes}");
    }

    let found = read(&folder.path().join("app_results.db")).unwrap();
    let [process, before] = [&found, &written].map(|records| all!(records, Process).remove(0));
    assert_eq!(*process, Process { name: Some("main".into()), source: "rocpd".into(), ..*before });
    assert_eq!(all!(found, Clock)[0], all!(written, Clock)[0]);
    assert_eq!(all!(found, Thread), all!(written, Thread));
    assert_eq!(all!(found, Mark), all!(written, Mark));
    assert_eq!(all!(found, Counter), all!(written, Counter));
    assert_eq!(all!(found, Gap), all!(written, Gap));
    assert!(all!(found, Loss).contains(&all!(written, Loss)[0]));
    assert!(all!(found, Loss).iter().any(|loss| loss.cause.contains("never reported")));

    let [calls, work, untimed, ranges, memory] = [0, 1, 2, 3, 4];
    let describe = |records: &[Record]| {
        let line = |record: &Record| {
            Some(match &record.event {
                Event::Call(it) => (
                    calls,
                    format!("{:?}", (it.time, &it.domain, &it.name, it.correlation, &it.args)),
                ),
                Event::Work(it) => (
                    work,
                    format!("{:?}", (it.time, it.correlation, it.thread, it.placement, shape(it))),
                ),
                Event::UntimedKernel(it) => (untimed, shape(it)),
                Event::Range(it) => {
                    (ranges, format!("{:?}", (it.start, &it.name, it.scope, it.thread)))
                }
                Event::Memory(it) => {
                    (memory, format!("{:?}", (it.time, it.pool, it.action, it.agent)))
                }
                _ => return None,
            })
        };
        let mut lines: Vec<_> = records.iter().filter_map(line).collect();
        lines.sort();
        lines
    };
    assert_eq!(describe(&found), describe(&written));
}

/// A kernel comes back demangled, and with IDs where it had none. A fill comes back as its kernel.
fn shape(work: &Work) -> String {
    let filling = |copy: &Transfer| Some(Operation::Kernel(*copy.kernel.clone()?));
    let as_kernel =
        if let Operation::Transfer(copy) = &work.operation { filling(copy) } else { None };
    match as_kernel.as_ref().unwrap_or(&work.operation) {
        Operation::Kernel(it) => {
            format!("{:?}", (it.grid, it.workgroup, it.lds_bytes, it.registers, &it.counters))
        }
        Operation::Transfer(copy) => format!("{copy:?}"),
    }
}
