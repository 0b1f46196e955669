//! The Perfetto files of rocprofv3 and `rocpd convert`, made up in the shapes that they have.

use std::fs;

use prost::Message;
use rocspan_collector::record::*;
use rocspan_formats::recording::Recording;
use rocspan_protos::trace_stats::BufferStats;
use rocspan_protos::track_event::Type;
use rocspan_protos::{
    DebugAnnotation, InternedData, InternedString, ProcessDescriptor, Trace, TracePacket,
    TraceStats, TrackDescriptor, TrackEvent,
};

#[derive(Default)]
pub struct Made {
    packets: Vec<TracePacket>,
    interned: u64,
    track: u64,
    buffer: BufferStats,
}

impl Made {
    /// Its slices follow, on a track under its own.
    fn process(mut self, pid: i32) -> Self {
        let own = pid as u64 * 10;
        let process = ProcessDescriptor { pid: Some(pid), process_name: Some("./bin/app".into()) };
        self.track = own + 1;
        for track in [
            TrackDescriptor { uuid: Some(own), process: Some(process), ..Default::default() },
            TrackDescriptor { uuid: Some(own + 1), parent_uuid: Some(own), ..Default::default() },
            TrackDescriptor { uuid: Some(own), ..Default::default() },
        ] {
            self.packets.push(TracePacket { track_descriptor: Some(track), ..Default::default() });
        }
        self
    }

    /// `args` is `name=value`, with `;` between them.
    fn slice(
        mut self,
        category: &str,
        name: impl AsRef<[u8]>,
        [start, end]: [u64; 2],
        args: &str,
    ) -> Self {
        let mut fresh = InternedData::default();
        let mut intern = |table: &mut Vec<InternedString>, text: &[u8]| {
            self.interned += 1;
            table.push(InternedString { iid: Some(self.interned), text: Some(text.into()) });
            self.interned
        };
        let args = format!("begin_ns={start};end_ns={end};{args}");
        let annotations =
            args.split(';').filter_map(|arg| arg.split_once('=')).map(|(name, value)| {
                let (uint_value, real) = (value.parse().ok(), value.parse().ok());
                DebugAnnotation {
                    name_iid: Some(intern(&mut fresh.debug_annotation_names, name.as_bytes())),
                    uint_value,
                    double_value: real.filter(|_| uint_value.is_none()),
                    string_value: real.is_none().then(|| value.into()),
                    ..Default::default()
                }
            });
        let begin = TrackEvent {
            debug_annotations: annotations.collect(),
            category_iids: vec![intern(&mut fresh.event_categories, category.as_bytes())],
            name_iid: Some(intern(&mut fresh.event_names, name.as_ref())),
            ..self.event(Type::SliceBegin)
        };
        for (time, event, interned_data) in
            [(start, begin, Some(fresh)), (end, self.event(Type::SliceEnd), None)]
        {
            self.packets.push(TracePacket {
                timestamp: Some(time),
                timestamp_clock_id: Some(6),
                trusted_packet_sequence_id: Some(2),
                track_event: Some(event),
                interned_data,
                ..Default::default()
            });
        }
        self
    }

    fn event(&self, kind: Type) -> TrackEvent {
        TrackEvent { r#type: Some(kind.into()), track_uuid: Some(self.track), ..Default::default() }
    }

    /// As `rocpd convert` writes the category and the name of the last slice.
    fn uninterned(mut self) -> Self {
        let at = self.packets.len() - 2;
        let TracePacket { track_event: Some(event), interned_data: Some(fresh), .. } =
            &mut self.packets[at]
        else {
            panic!("no slice");
        };
        (event.name, event.name_iid) = (fresh.event_names.remove(0).text, None);
        event.categories.extend(fresh.event_categories.remove(0).text);
        event.category_iids.clear();
        self
    }

    pub fn finish(mut self) -> Vec<u8> {
        let trace_stats = Some(TraceStats { buffer_stats: vec![self.buffer] });
        self.packets.push(TracePacket { trace_stats, ..Default::default() });
        Trace { packet: self.packets }.encode_to_vec()
    }
}

const KERNEL: &str = "kind=11;agent=Agent-3;agent_type=GPU;queue=1;tid=7;kernel_id=5;Scratch_Size=16;\
    LDS_Block_Size=512;VGPR_Count=8;Accum_VGPR_Count=0;SGPR_Count=24;workgroup_size=64;grid_size=4096;stream_ID=4";

pub fn of_rocm_7() -> Made {
    Made::default()
        .process(7)
        .slice(
            "hsa_api",
            "hsa_amd_memory_pool_free",
            [110, 120],
            "tid=8;kind=2;operation=9;corr_id=2",
        )
        .slice(
            "hip_api",
            "hipLaunchKernel",
            [200, 210],
            "tid=7;kind=21;corr_id=3;ancestor_id=1;stream_ID=4",
        )
        .slice("marker_api", "step", [100, 300], "tid=7;kind=32;operation=1;corr_id=1")
        .slice("marker_api", b"load\xff", [105, 400], "tid=8;kind=32;operation=2;corr_id=4")
        .slice("marker_api", "done", [310, 310], "tid=7;kind=32;operation=0;corr_id=5")
        .slice("marker_api", "roctxProfilerPause", [320, 330], "tid=7;kind=8;operation=0;corr_id=6")
        .slice(
            "rocdecode_api",
            "rocDecParseVideoData",
            [340, 350],
            "tid=7;kind=23;corr_id=7;packet=0x10",
        )
        .slice(
            "memory_copy",
            "MEMORY_COPY_HOST_TO_DEVICE",
            [410, 420],
            "kind=10;src_agent=Agent-0;dst_agent=Agent-3;copy_bytes=96;corr_id=8;tid=7;stream_ID=4",
        )
        .slice(
            "kernel_dispatch",
            "scale(float*) [clone .kd]",
            [500, 600],
            &format!("{KERNEL};corr_id=3;SQ_WAVES=64.5"),
        )
}

/// The files, in a folder of their own. Returns the records and the notes.
fn read(files: &[(&str, &[u8])]) -> Result<(Vec<Record>, String), String> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    let mut records = Vec::new();
    let recording = Recording::open(&[folder.path()]).map_err(|error| error.to_string())?;
    let notes = recording.play(&mut records).unwrap().notes.join("\n");
    Ok((records, notes))
}

fn records(made: Made) -> Vec<Record> {
    read(&[("trace", &made.finish())]).unwrap().0
}

macro_rules! all {
    ($records:expr, $kind:ident) => {
        $records
            .iter()
            .filter_map(|it| if let Event::$kind(it) = &it.event { Some(it.clone()) } else { None })
            .collect::<Vec<_>>()
    };
}
pub(crate) use all;

fn kernels(records: &[Record]) -> Vec<(Box<Work>, Kernel)> {
    let kernel = |work: Box<Work>| match work.operation.clone() {
        Operation::Kernel(kernel) => Some((work, kernel)),
        Operation::Transfer(_) => None,
    };
    all!(records, Work).into_iter().filter_map(kernel).collect()
}

#[test]
fn each_kind_of_slice_is_read() {
    let records = records(of_rocm_7());
    let process = &all!(records, Process)[0];
    assert_eq!((process.pid, process.name.as_deref()), (7, Some("app")));
    let calls = all!(records, Call);
    let domains: Vec<_> = calls.iter().map(|call| call.domain.clone()).collect();
    let others = ["roctx_api", "rocdecode"].map(|library| Domain::Other(library.into()));
    assert_eq!(domains, [[Domain::HsaAmd, Domain::Hip], others].concat());
    assert_eq!(
        (calls[0].thread, calls[0].time, calls[0].correlation),
        (8, Interval::new(110, 120), 2)
    );
    assert!(calls[1].args.is_empty());
    assert_eq!(calls[3].args, Fields::from_iter([("packet", "0x10")]));
    let ranges: Vec<_> = all!(records, Range).into_iter().map(|it| (it.name, it.scope)).collect();
    assert_eq!(
        ranges,
        [("step".into(), RangeScope::Thread), ("load\u{fffd}".into(), RangeScope::Process)]
    );
    assert_eq!(all!(records, Mark)[0].time, 310);

    let (work, kernel) = &kernels(&records)[0];
    assert_eq!(work.placement, Placement { agent: AgentId(3), stream: Some(4), queue: Some(2) });
    let expected = Kernel {
        name: "scale(float*)".into(),
        kernel_id: Some(5),
        code_object_id: None,
        dispatch_id: None,
        grid: Some([4096, 1, 1]),
        workgroup: Some([64, 1, 1]),
        lds_bytes: Some(512),
        scratch_bytes: Some(16),
        registers: Registers { vgpr: Some(8), accum_vgpr: Some(0), sgpr: Some(24) },
        counters: vec![CounterValue { name: "SQ_WAVES".into(), value: 64.5 }],
    };
    assert_eq!(*kernel, expected);
    let launches: Vec<_> =
        records.iter().filter_map(|it| Some(it.links.launch.as_ref()?.time.start)).collect();
    assert_eq!(launches, [200]);
    let (source, destination) = (Some(AgentId(0)), Some(AgentId(3)));
    let copy = Transfer {
        direction: Direction::HostToDevice,
        bytes: Some(96),
        source,
        destination,
        ..Transfer::default()
    };
    assert_eq!(all!(records, Work)[1].operation, Operation::Transfer(copy));
    assert!(all!(records, Gap).is_empty() && all!(records, Loss).is_empty());
}

#[test]
fn rocm_6_has_other_arguments() {
    let args =
        "kind=11;agent=4;corr_id=1;queue=1;tid=7;private_segment_size=16;group_segment_size=512";
    let made = Made::default().process(7).slice("kernel_dispatch", "fill.kd", [500, 600], args);
    let records =
        records(made.slice("marker_api", "load", [100, 200], "tid=7;kind=7;operation=3;corr_id=2"));
    let (work, kernel) = &kernels(&records)[0];
    assert_eq!(work.placement, Placement { agent: AgentId(4), stream: None, queue: Some(1) });
    assert_eq!(
        (&*kernel.name, kernel.lds_bytes, kernel.scratch_bytes),
        ("fill", Some(512), Some(16))
    );
    assert_eq!(all!(records, Range)[0].scope, RangeScope::Process);
}

#[test]
fn a_converted_database_may_have_several_processes() {
    let args = "kind=KERNEL_DISPATCH;agent=GPU-1;corr_id=1;queue=2;grid_size=24 (x=4, y=3, z=2);stream_id=0;SQ_WAVES=0.5";
    let made = Made::default()
        .process(1)
        .process(7)
        .slice("kernel_dispatch", "a", [500, 600], args)
        .uninterned();
    let records =
        records(made.process(8).slice("kernel_dispatch", "b", [500, 600], args).uninterned());
    assert_eq!(all!(records, Process).iter().map(|it| it.pid).collect::<Vec<_>>(), [7, 8]);
    let ((work, kernel), gpu) = (&kernels(&records)[1], &all!(records, Agent)[1]);
    assert_eq!((&*kernel.name, kernel.grid, kernel.counters.len()), ("b", Some([4, 3, 2]), 0));
    assert_eq!(work.placement, Placement { agent: gpu.id, stream: Some(0), queue: Some(2) });
    assert_eq!(gpu.label(), "GPU 1");
}

#[test]
fn what_is_missing_is_said() {
    let mut full = of_rocm_7().slice("openmp", "parallel", [700, 800], "corr_id=9").slice(
        "kernel_dispatch",
        "a",
        [700, 800],
        "agent=?",
    );
    full.buffer.chunks_discarded = Some(3);
    let records = records(full);
    assert!(all!(records, Gap)[0].cause.contains("buffer was too small"));
    let losses = all!(records, Loss);
    assert_eq!(losses.iter().map(|loss| loss.count).collect::<Vec<_>>(), [1, 1]);
    assert!(losses[0].cause.contains("\"openmp\"") && losses[1].cause.contains("damaged"));

    let whole = of_rocm_7().finish();
    for len in whole.len() / 2..whole.len() {
        let (records, _) = read(&[("trace", &whole[..len])]).unwrap();
        assert!(
            all!(records, Gap)[0].cause.contains("cut off") && all!(records, Call).len() > 1,
            "{len}"
        );
    }
}

#[test]
fn cut_kernels_give_way_to_the_true_ones() {
    let kernel = |made: Made, id, time| {
        made.slice("kernel_dispatch", "a.kd", time, &format!("{KERNEL};corr_id={id}"))
    };
    let cut = kernel(
        kernel(kernel(Made::default().process(7), 1, [100, 200]), 2, [300, 390]),
        3,
        [390, 500],
    )
    .finish();
    let table = b"Kind,Agent_Id,Queue_Id,Thread_Id,Dispatch_Id,Kernel_Id,Grid_Size_X,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n\
        KERNEL_DISPATCH,3,2,7,1,5,64,a,1,100,200\nKERNEL_DISPATCH,3,2,7,2,5,64,a,2,300,400\nKERNEL_DISPATCH,3,2,7,3,5,64,a,3,380,500\n";
    let ends = |files: &[(&str, &[u8])], note| {
        let (records, notes) = read(files).unwrap();
        assert!(notes.contains(note), "{notes}");
        kernels(&records).iter().map(|(work, _)| work.time.end).collect::<Vec<_>>()
    };
    assert_eq!(
        ends(&[("7_results.pftrace", &cut)], "1 start just where another ends"),
        [200, 390, 500]
    );
    assert_eq!(
        ends(&[("7_results.pftrace", &cut), ("7_kernel_trace.csv", table)], "skipped"),
        [200, 400, 500]
    );
    assert_eq!(
        ends(&[("renamed", &cut), ("7_kernel_trace.csv", table)], "only that counts"),
        [200, 400, 500]
    );
}

#[test]
fn another_programs_trace_is_refused_by_name() {
    for (category, args) in [("rocm_hip_api", "corr_id=1"), ("hip_api", "")] {
        let other =
            Made::default().process(7).slice(category, "hipMalloc", [100, 200], args).finish();
        assert!(
            read(&[("trace", &other)])
                .unwrap_err()
                .contains("Perfetto file that another tool wrote")
        );
    }
}
