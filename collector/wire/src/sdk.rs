//! What a session asks of rocprofiler-sdk. The SDK can be set up only as it starts, so this reaches
//! a program in its environment, and not through the session's memory.

use std::fmt::{Display, Write};
use std::str::FromStr;

/// Where it holds a [`Request`], the probe waits for the SDK and hooks no runtime itself.
pub const VARIABLE: &str = "ROCSPAN_SDK";

/// What only the SDK can give.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// Hardware counters to read over each dispatch.
    pub counters: Vec<String>,
    /// PC sampling.
    pub sampling: Option<Sampling>,
    /// Thread trace.
    pub thread_trace: Option<ThreadTrace>,
    /// The absolute path of the folder for thread traces and copies of code objects. With none,
    /// no code object is saved.
    pub folder: Option<String>,
}

/// How to sample program counters. The numbers are the SDK's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    /// 1 is stochastic, and 2 is host-trap.
    pub method: u32,
    /// 1 is instructions, 2 is cycles, and 3 is microseconds.
    pub unit: u32,
    /// How many of those lie between two samples.
    pub interval: u64,
}

/// What to trace the waves of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadTrace {
    /// The compute unit whose instructions are traced, in each engine.
    pub target_cu: u64,
    /// A bit for each shader engine.
    pub engine_mask: u64,
    /// The SIMDs.
    pub simd_select: u64,
    /// The room on each GPU.
    pub buffer_bytes: u64,
    /// Which of each kernel's dispatches, counted from 1: the first and the last of each range.
    pub iterations: Vec<[u64; 2]>,
    /// POSIX extended expressions for the kernels' names. An empty one is none.
    pub include: String,
    /// See `include`.
    pub exclude: String,
}

impl Request {
    /// Whether a trace without the SDK would lack something that was asked for.
    pub fn needs_sdk(&self) -> bool {
        *self != Self::default()
    }

    /// As a value of [`VARIABLE`]: a line for each setting, none of which may hold a line break.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        let mut line = |name: &str, value: &dyn Display| _ = writeln!(text, "{name}={value}");
        self.counters.iter().for_each(|counter| line("counter", counter));
        self.folder.iter().for_each(|folder| line("folder", folder));
        if let Some(Sampling { method, unit, interval }) = self.sampling {
            line("sampling", &format_args!("{method} {unit} {interval}"));
        }
        if let Some(trace) = &self.thread_trace {
            let ThreadTrace { target_cu, engine_mask, simd_select, buffer_bytes, .. } = trace;
            line("trace", &format_args!("{target_cu} {engine_mask} {simd_select} {buffer_bytes}"));
            line("include", &trace.include);
            line("exclude", &trace.exclude);
            for [first, last] in &trace.iterations {
                line("iterations", &format_args!("{first} {last}"));
            }
        }
        text
    }

    /// The reverse of [`to_text`](Self::to_text).
    pub fn from_text(text: &str) -> Option<Self> {
        let mut request = Self::default();
        for line in text.split_terminator('\n') {
            match line.split_once('=')? {
                ("counter", name) => request.counters.push(name.into()),
                ("folder", path) => request.folder = Some(path.into()),
                ("sampling", value) => {
                    let [method, unit, interval] = numbers::<u64, 3>(value)?;
                    let (method, unit) = (method as u32, unit as u32);
                    request.sampling = Some(Sampling { method, unit, interval });
                }
                ("trace", value) => {
                    let trace = request.thread_trace.insert(ThreadTrace::default());
                    [trace.target_cu, trace.engine_mask, trace.simd_select, trace.buffer_bytes] =
                        numbers(value)?;
                }
                ("include", pattern) => request.thread_trace.as_mut()?.include = pattern.into(),
                ("exclude", pattern) => request.thread_trace.as_mut()?.exclude = pattern.into(),
                ("iterations", range) => {
                    request.thread_trace.as_mut()?.iterations.push(numbers(range)?);
                }
                _ => return None,
            }
        }
        Some(request)
    }
}

fn numbers<T: FromStr, const N: usize>(text: &str) -> Option<[T; N]> {
    text.split(' ').map(|word| word.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// `rocprofiler_pc_sampling_instruction_type_t`, in its order.
pub const INSTRUCTION_TYPES: [&str; 17] = [
    "NONE",
    "VALU",
    "MATRIX",
    "SCALAR",
    "TEX",
    "LDS",
    "LDS_DIRECT",
    "FLAT",
    "EXPORT",
    "MESSAGE",
    "BARRIER",
    "BRANCH_NOT_TAKEN",
    "BRANCH_TAKEN",
    "JUMP",
    "OTHER",
    "NO_INST",
    "DUAL_VALU",
];

/// `rocprofiler_pc_sampling_instruction_not_issued_reason_t`, in its order.
pub const STALL_REASONS: [&str; 10] = [
    "NONE",
    "NO_INSTRUCTION_AVAILABLE",
    "ALU_DEPENDENCY",
    "WAITCNT",
    "INTERNAL_INSTRUCTION",
    "BARRIER_WAIT",
    "ARBITER_NOT_WIN",
    "ARBITER_WIN_EX_STALL",
    "OTHER_WAIT",
    "SLEEP_WAIT",
];

/// `ncclDataType_t`, in its order, with the size of each.
pub const RCCL_TYPES: [(&str, u64); 12] = [
    ("ncclInt8", 1),
    ("ncclUint8", 1),
    ("ncclInt32", 4),
    ("ncclUint32", 4),
    ("ncclInt64", 8),
    ("ncclUint64", 8),
    ("ncclFloat16", 2),
    ("ncclFloat32", 4),
    ("ncclFloat64", 8),
    ("ncclBfloat16", 2),
    ("ncclFp8E4M3", 1),
    ("ncclFp8E5M2", 1),
];

/// `ncclRedOp_t`, in its order.
pub const RCCL_REDUCTIONS: [&str; 5] = ["ncclSum", "ncclProd", "ncclMax", "ncclMin", "ncclAvg"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_survives_the_environment() {
        let request = Request {
            counters: vec!["SQ_WAVES".into(), "TCC_HIT_sum".into()],
            sampling: Some(Sampling { method: 1, unit: 2, interval: 1 << 20 }),
            thread_trace: Some(ThreadTrace {
                engine_mask: 3,
                buffer_bytes: u64::MAX,
                iterations: vec![[1, 1], [5, 9]],
                include: "a=b c".into(),
                ..ThreadTrace::default()
            }),
            folder: Some("/a b/c=d".into()),
        };
        for request in [request, Request::default()] {
            assert_eq!(Request::from_text(&request.to_text()), Some(request));
        }
    }
}
