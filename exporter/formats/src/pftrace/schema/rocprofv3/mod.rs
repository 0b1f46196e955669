//! rocprofv3's words for the schema's, and the arguments that only its slices have.
//!
//! [`Additions`] gives those to our slices. [`read`] makes records of the slices that rocprofv3 wrote.

mod additions;
pub mod read;

pub use additions::Additions;

use super::{common, gpu, host};
use crate::pftrace::spelling::{Spelling, Words};
use crate::rocprofv3::vocabulary::ROCTX_CALLS;

/// The categories of calls.
const LIBRARIES: [&str; 5] = ["hip", "hsa", "rccl", "rocdecode", "rocjpeg"];

pub const SPELLING: Spelling = Spelling {
    categories: Words(&[
        (LIBRARIES[0], "hip_api"),
        (LIBRARIES[1], "hsa_api"),
        (LIBRARIES[2], "rccl_api"),
        (LIBRARIES[3], "rocdecode_api"),
        (LIBRARIES[4], "rocjpeg_api"),
        (host::ROCTX, "marker_api"),
        (ROCTX_CALLS, "marker_api"),
        (gpu::KERNEL, "kernel_dispatch"),
        (gpu::COPY, "memory_copy"),
        (gpu::MEMORY, "memory_allocation"),
        (gpu::SCRATCH, "scratch_memory"),
    ]),
    arguments: Words(&[
        (common::CORRELATION_ID, "corr_id"),
        (gpu::THREAD_ID, "tid"),
        (gpu::STREAM_ID, "stream_ID"),
        (gpu::LDS_BYTES, "LDS_Block_Size"),
        (gpu::SCRATCH_BYTES, "Scratch_Size"),
        (gpu::REGISTERS[0], "VGPR_Count"),
        (gpu::REGISTERS[1], "Accum_VGPR_Count"),
        (gpu::REGISTERS[2], "SGPR_Count"),
        (KIND, "kind"),
        (host::KIND, "rocspan.kind"),
        // TraceLens would show it in place of the kernel's name.
        (gpu::SYMBOL, "rocspan.symbol"),
    ]),
};

const BEGIN: &str = "begin_ns";
const END: &str = "end_ns";
const DURATION: &str = "delta_ns";
/// The SDK's number for the kind of record. `rocpd convert` writes its name.
const KIND: &str = "rocprofv3.kind";
/// The same for what was done.
const OPERATION: &str = "operation";
const ANCESTOR: &str = "ancestor_id";
/// `Agent-3` or `GPU-0`, and before ROCm 7 a number.
const AGENT: &str = "agent";
const AGENT_TYPE: &str = "agent_type";
/// Those of a copy's source and destination.
const ENDS: [&str; 2] = ["src_agent", "dst_agent"];
const COPY_BYTES: &str = "copy_bytes";
/// From ROCm 7 on, one less than the queue's ID.
const QUEUE: &str = "queue";
/// Each is the product of three axes.
const WORKGROUP_SIZE: &str = "workgroup_size";
const GRID_SIZE: &str = "grid_size";
