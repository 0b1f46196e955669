//! What goes through a ring. A record is one of these structures, and for some a tail of bytes.
//!
//! Times are nanoseconds of `CLOCK_BOOTTIME`. Agents go by the driver's node number.

use crate::layout::{Fingerprint, layout_of};
use crate::ring::Priority;

/// Stands for an agent that is not known.
pub const NO_AGENT: u32 = u32::MAX;
/// Stands for the stream of work that no HIP call launched.
pub const NO_STREAM: u64 = u64::MAX;
/// Stands for a result that is not known.
pub const NO_RESULT: i32 = i32::MIN;

/// The longest tail. The probe cuts texts to this.
pub const MAX_TAIL: usize = 1 << 16;

/// The only variables of a program's environment that leave it.
pub const PUBLIC_VARIABLES: [&str; 36] = [
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK",
    "MPI_LOCALRANKID",
    "PMI_SIZE",
    "PMIX_RANK",
    "MV2_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_SIZE",
    "PALS_RANKID",
    "PALS_LOCAL_RANKID",
    "FLUX_JOB_ID",
    "FLUX_TASK_RANK",
    "FLUX_TASK_LOCAL_ID",
    "FLUX_JOB_SIZE",
    "PBS_JOBID",
    "PBS_VNODENUM",
    "PBS_NODENUM",
    "PBS_NP",
    "SLURM_JOB_ID",
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_NTASKS",
    "TORCHELASTIC_RUN_ID",
    "JOB_COMPLETION_INDEX",
    "JOB_NAME",
    "NODE_NAME",
    "POD_NAME",
    "POD_NAMESPACE",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
];

/// The fixed part of a record.
///
/// # Safety
/// The type must have no padding, and any bytes must be a valid value of it.
pub unsafe trait Body: Copy {
    /// Tells it from the other kinds.
    const KIND: u32;
    /// What happens to it when its ring is nearly full.
    const PRIORITY: Priority;

    /// Its bytes in a ring.
    #[inline(always)]
    fn as_bytes(&self) -> &[u8] {
        // SAFETY: without padding, all its bytes are initialised.
        unsafe { std::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>()) }
    }

    /// The body at the start of a record's content, and the tail.
    #[inline]
    fn read(content: &[u8]) -> Option<(Self, &[u8])> {
        let (body, tail) = content.split_at_checked(size_of::<Self>())?;
        // SAFETY: there are enough bytes, and any are valid.
        Some((unsafe { body.as_ptr().cast::<Self>().read_unaligned() }, tail))
    }
}

/// Declares the records. Every field must be an integer or an array of integers.
macro_rules! records {
    ($($(#[$doc:meta])* $priority:ident $name:ident {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    })*) => {
        enum Kind { $($name),* }

        pub(crate) const LAYOUT: Fingerprint =
            Fingerprint::NEW$(.text(stringify!($name)).and(layout_of!($name { $($field),* })))*;

        /// A record of any kind, with its tail.
        #[derive(Clone, Copy, Debug)]
        pub enum Message<'a> { $($(#[$doc])* $name($name, &'a [u8])),* }

        impl<'a> Message<'a> {
            /// `None` if the record is none of ours.
            #[inline(always)]
            pub fn read(kind: u32, content: &'a [u8]) -> Option<Self> {
                match kind {
                    $($name::KIND => $name::read(content).map(|(b, tail)| Self::$name(b, tail)),)*
                    _ => None,
                }
            }
        }

        /// Whether other rings' records may depend on one of this kind.
        #[inline]
        pub fn is_definition(kind: u32) -> bool {
            [$(Priority::$priority),*].get(kind as usize) == Some(&Priority::Definition)
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            #[repr(C)]
            #[allow(missing_docs)]
            pub struct $name { $($(#[$field_doc])* pub $field: $type),* }

            const _: () = assert!(size_of::<$name>() == 0 $(+ size_of::<$type>())*, "padding");

            // SAFETY: it is made of integers, and the assertion above finds any padding.
            unsafe impl Body for $name {
                const KIND: u32 = Kind::$name as u32;
                const PRIORITY: Priority = Priority::$priority;
            }
        )*
    };
}

records! {
    /// Opens every ring. The tail is [`pairs`]: `thread` and `process` for their names,
    /// `namespace` for that of the process's ID, `attached` if it is, `paused` for the start of a
    /// pause that lasts, and the [`PUBLIC_VARIABLES`].
    Definition Hello {}

    /// Something that the user should know about the tracing of this process. The tail is the text.
    Definition Note {}

    /// The CPUs and GPUs. The tail is [`pairs`]: the variables by which HIP chooses its GPUs, and
    /// then for each agent its `node` and what HSA says about it.
    Definition Agents {}

    /// The tail is the name that dispatches with this ID have.
    Definition KernelName {
        kernel: u32,
        /// The [`CodeObject`] that it is in, or 0.
        code_object: u32,
    }

    /// From this time on, the handle means a new stream.
    Definition StreamCreated {
        time: u64,
        handle: u64,
    }

    /// A call begins. The tail is its arguments as HIP laid them out, and then their texts, each
    /// ended by a NUL.
    Call Enter {
        time: u64,
        correlation: u64,
        /// See [`crate::functions`].
        function: u32,
        /// Where the texts begin in the tail.
        argument_bytes: u32,
    }

    /// The thread's innermost call returns.
    Closing Exit {
        time: u64,
        /// What the call stored through its `out` argument.
        out: u64,
        /// How many [`Dispatch`] and [`Transfer`] records will carry its correlation ID.
        launched: u32,
        result: i32,
        /// For a call that copies: the owners of the two addresses.
        source: u32,
        destination: u32,
    }

    /// A run of calls that ask whether work is done. See [`crate::polls`] for the tail.
    Call Polls {}

    /// `roctxRangePush`. The tail is the text.
    Ordinary Push {
        time: u64,
        correlation: u64,
    }

    /// `roctxRangePop`, of a range whose [`Push`] is in this ring.
    Closing Pop {
        time: u64,
    }

    /// A [`Push`] while the tracing is paused. The range counts only if it outlasts the pause.
    Ordinary PausedPush {
        time: u64,
        correlation: u64,
    }

    /// A [`Pop`] while the tracing is paused.
    Closing PausedPop {
        time: u64,
    }

    /// `roctxProfilerPause`, on any thread.
    Definition Paused {
        since: u64,
    }

    /// `roctxProfilerResume`, on any thread, with the start of the pause that it ends.
    Definition Resumed {
        since: u64,
        time: u64,
    }

    /// `roctxRangeStart`. The tail is the text.
    Ordinary Start {
        time: u64,
        correlation: u64,
        id: u64,
    }

    /// `roctxRangeStop`, on any thread.
    Definition Stop {
        time: u64,
        id: u64,
    }

    /// `roctxMark`. The tail is the text.
    Ordinary Mark {
        time: u64,
        correlation: u64,
    }

    /// A kernel has run. The tail is [`pairs`]: its counters, with their values.
    Ordinary Dispatch {
        start: u64,
        end: u64,
        /// It cannot have run outside these times, which are the host's: from the start of its call,
        /// or 0, until it was seen to be over, or 0 if its times are not to be moved.
        bounds: [u64; 2],
        correlation: u64,
        /// HIP's handle.
        stream: u64,
        dispatch: u64,
        queue: u64,
        thread: u32,
        agent: u32,
        kernel: u32,
        grid: [u32; 3],
        /// Its [`StackDefined`], or 0.
        stack: u32,
        /// Its [`CollectivesDefined`], or 0.
        collectives: u32,
        /// The [`Replay`] that it is part of, or 0.
        replay: u32,
        /// Its place in that, from 0, or [`Replay::WHOLE`].
        node: u32,
        lds_bytes: u32,
        scratch_bytes: u32,
        workgroup: [u16; 3],
        /// Not 0 if this is a part of the one copy or fill that its call describes.
        part: u16,
    }

    /// A copy engine has run a copy.
    Ordinary Transfer {
        start: u64,
        end: u64,
        /// It cannot have run outside these times, which are the host's: from the start of its call,
        /// or 0, until it was seen to be over, or 0 if its times are not to be moved.
        bounds: [u64; 2],
        correlation: u64,
        /// HIP's handle.
        stream: u64,
        bytes: u64,
        source_address: u64,
        destination_address: u64,
        thread: u32,
        source: u32,
        destination: u32,
        /// These are as in [`Dispatch`].
        part: u32,
        stack: u32,
        collectives: u32,
        replay: u32,
        node: u32,
    }

    /// Memory was taken or, if `bytes` is 0, given back.
    Ordinary Allocation {
        start: u64,
        end: u64,
        correlation: u64,
        address: u64,
        bytes: u64,
        agent: u32,
        /// Not 0 if `address` is a handle of the virtual memory API.
        is_virtual: u32,
    }

    /// A queue's scratch memory changed.
    Ordinary Scratch {
        start: u64,
        end: u64,
        bytes: u64,
        queue: u32,
        agent: u32,
        flags: u32,
        /// 0 allocates, 1 frees and 2 reclaims.
        action: u32,
    }

    /// GPU code was loaded. The tail is its URI.
    Ordinary CodeObject {
        time: u64,
        address: u64,
        bytes: u64,
        id: u32,
        agent: u32,
    }

    /// rocprofiler-sdk's function of this number. The tail is its line, as in [`crate::functions`].
    Definition FunctionDefined {
        number: u32,
    }

    /// What the kernel of the last [`KernelName`] with this ID uses.
    Definition KernelRegisters {
        kernel: u32,
        vector: u32,
        accumulation: u32,
        scalar: u32,
    }

    /// Something that was asked for cannot be had. The tail says why.
    Definition Refusal {}

    /// A file has been written. The tail is its path.
    Definition FileSaved {
        /// The code object, or the dispatch whose thread trace it is.
        id: u64,
        /// The thread trace's shader engine, or [`FileSaved::CODE_OBJECT`].
        engine: u64,
    }

    /// Records were lost before they reached the probe. The tail is the cause.
    Definition Lost {
        count: u64,
    }

    /// A sample of a wave's program counter. The numbers are those of [`crate::sdk`]'s tables.
    Ordinary Sample {
        time: u64,
        correlation: u64,
        dispatch: u64,
        exec_mask: u64,
        code_object: u64,
        offset: u64,
        /// These three are the SDK's bit-fields.
        hardware_id: u64,
        snapshot: u32,
        memory_counters: u32,
        workgroup: [u32; 3],
        wave_count: u32,
        wave_in_group: u16,
        has_memory_counters: u16,
        is_stochastic: u8,
        issued: u8,
        instruction_type: u8,
        stall_reason: u8,
    }

    /// A kernel or copy was left alone, because it cannot be timed safely. If it has an ID, its
    /// call counts it as it would a [`Dispatch`].
    Ordinary Untimed {
        correlation: u64,
        /// A kernel's, or 0.
        dispatch: u64,
        /// An [`UntimedCause`].
        cause: u32,
        /// These are as in [`Dispatch`].
        part: u32,
        replay: u32,
        node: u32,
    }

    /// An unknown number of records is missing. The tail says which, and why.
    Definition Gap {}

    /// A function that the program put into a stream has returned, on the thread that ran it.
    Ordinary HostCallback {
        start: u64,
        end: u64,
        /// Of the call that put it there.
        correlation: u64,
        stream: u64,
        thread: u32,
        unused: u32,
    }

    /// What launches with this stack's ID were made from. See [`crate::stacks`] for the tail.
    Definition StackDefined {
        id: u32,
    }

    /// What the launch with this ID does for RCCL. See [`crate::collectives`] for the tail.
    Definition CollectivesDefined {
        id: u32,
    }

    /// A call has added to a capture, and run nothing. For a kernel, the tail is its name if HIP
    /// tells that.
    Ordinary Captured {
        time: u64,
        /// The last correlation ID that had been given out.
        last_correlation: u64,
        /// HIP's handles.
        stream: u64,
        event: u64,
        capture: u32,
        /// A [`crate::graphs::Action`].
        action: u32,
        /// A kernel's [`crate::graphs::shape`], or 0.
        shape: u32,
        /// These are as in [`Dispatch`].
        stack: u32,
        collectives: u32,
        unused: u32,
    }

    /// The tail has the next [`crate::graphs::Node`]s of the thread's next [`Replay`]. They are
    /// sent only where they differ from those of the graph's replay before.
    Ordinary Nodes {
        /// How many were sent before these.
        first: u32,
    }

    /// A graph has been launched.
    Ordinary Replay {
        /// A hash of its [`Nodes`], of which a replay that is timed as a whole has none.
        order: u64,
        id: u32,
        /// Numbers the executable graphs, from 1.
        graph: u32,
        /// The capture that it was made of, or 0.
        capture: u32,
        /// How often the graph had been launched since it was made or updated.
        number: u32,
        nodes: u32,
        /// How many records will carry its ID.
        timed: u32,
    }

    /// The process has taken a new title, which is the tail.
    Definition Title {}

    /// No graph is left of this capture, or this executable graph is gone. The other is 0.
    Ordinary GraphGone {
        capture: u32,
        graph: u32,
    }

    /// A kernel has been launched. The tail is its [`Dispatch`], without times.
    Definition Launched {}

    /// What a GPU has yet to finish. The fields after `operations` are those of the oldest.
    Definition Unfinished {
        time: u64,
        agent: u32,
        operations: u32,
        /// The start of its call, or 0.
        launched: u64,
        /// These are as in [`Dispatch`], and 0 for a copy by an engine.
        dispatch: u64,
        kernel: u32,
        collectives: u32,
        replay: u32,
        node: u32,
    }
}

/// Why work is [`Untimed`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum UntimedCause {
    OtherProfiler,
    SharedSignal,
    NoTimestamps,
    DirectDoorbell,
    BatchCopy,
    GraphChanged,
}

impl UntimedCause {
    /// The cause of loss for the cause with this number.
    pub fn describe(number: u32) -> &'static str {
        const CAUSES: [&str; 6] = [
            "timed by another profiler",
            "untimed: one signal counts several operations",
            "untimed: the GPU wrote no times",
            "untimed: packets whose doorbell is written directly",
            "untimed: copies in a batch",
            "untimed: a whole graph whose nodes ran in a new way",
        ];
        CAUSES.get(number as usize).unwrap_or(&"untimed")
    }
}

impl Replay {
    /// In place of a node: the operation is timed only for the start or end of its replay.
    pub const WHOLE: u32 = u32::MAX;
}

impl FileSaved {
    /// In place of an engine: the file is a code object.
    pub const CODE_OBJECT: u64 = u64::MAX;
}

/// Appends a named value to a tail.
pub fn push_pair(tail: &mut Vec<u8>, name: &str, value: &[u8]) {
    for part in [name.as_bytes(), &[0], value, &[0]] {
        tail.extend_from_slice(part);
    }
}

/// The names and values in a tail that [`push_pair`] made.
pub fn pairs(tail: &[u8]) -> impl Iterator<Item = (&str, std::borrow::Cow<'_, str>)> {
    let mut parts = tail.split(|&byte| byte == 0);
    std::iter::from_fn(move || {
        Some((str::from_utf8(parts.next()?).ok()?, String::from_utf8_lossy(parts.next()?)))
    })
}

/// What a kernel does, if it is one of those with which HIP moves memory.
pub fn runtime_transfer(kernel: &[u8]) -> Option<RuntimeTransfer> {
    match kernel.strip_prefix(b"__amd_rocclr_")?.first_chunk()? {
        b"copy" => Some(RuntimeTransfer::Copy),
        b"fill" => Some(RuntimeTransfer::Fill),
        _ => None,
    }
}

/// See [`runtime_transfer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeTransfer {
    /// It copies.
    Copy,
    /// It sets memory to a value.
    Fill,
}
