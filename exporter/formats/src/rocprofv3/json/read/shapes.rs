//! The records, as rocprofiler-sdk serialises them. What older releases lack is optional.

use std::collections::BTreeMap;

use rocspan_collector::record::BitFields;
use serde::Deserialize;
use serde_json::Value;

use crate::import::json::{Real, Str, Time, Whole};

#[derive(Clone, Copy, Default, Deserialize)]
pub struct CorrelationId {
    pub internal: Whole,
    /// With `--kernel-rename`, the key of the kernel's new name.
    #[serde(default)]
    pub external: Whole,
}

/// Every kind of buffer record. They share most of their fields, and `serde` is slow to flatten.
#[derive(Deserialize)]
pub struct Traced<'a> {
    pub kind: Whole<usize>,
    #[serde(default)]
    pub operation: Whole<usize>,
    #[serde(default)]
    pub thread_id: Whole<u32>,
    #[serde(default)]
    pub correlation_id: CorrelationId,
    pub start_timestamp: Time,
    pub end_timestamp: Time,
    pub stream_id: Option<Whole>,

    #[serde(default, borrow)]
    pub args: Vec<Argument<'a>>,
    pub retval: Option<Returned>,

    pub dispatch_info: Option<Dispatch>,

    pub src_agent_id: Option<Whole>,
    pub dst_agent_id: Option<Whole>,
    pub src_address: Option<Whole>,
    pub dst_address: Option<Whole>,
    pub bytes: Option<Whole>,

    pub agent_id: Option<Whole>,
    pub queue_id: Option<Whole>,
    #[serde(alias = "starting_address")]
    pub address: Option<Whole>,
    pub allocation_size: Option<Whole>,
    pub flags: Option<Whole<u32>>,

    pub graph_exec_id: Option<Whole<u32>>,
    pub graph_node_id: Option<Whole<u32>>,
    pub kernel_dispatch_count: Option<Whole<u32>>,
    pub hip_event_handle: Option<Whole>,
    pub source_queue_id: Option<Whole>,
}

#[derive(Deserialize)]
pub struct Argument<'a> {
    #[serde(borrow)]
    pub name: Str<'a>,
    #[serde(borrow)]
    pub value: Str<'a>,
}

#[derive(Deserialize)]
pub struct Returned {
    pub uint64_t_retval: Option<Whole>,
}

#[derive(Deserialize)]
pub struct Dispatch {
    pub agent_id: Whole,
    pub queue_id: Option<Whole>,
    pub kernel_id: Whole,
    pub dispatch_id: Option<Whole>,
    pub private_segment_size: Option<Whole<u32>>,
    pub group_segment_size: Option<Whole<u32>>,
    pub workgroup_size: Option<Size<u32>>,
    pub grid_size: Option<Size<u64>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(bound = "T: TryFrom<u64>")]
pub struct Size<T> {
    x: Whole<T>,
    y: Whole<T>,
    z: Whole<T>,
}

impl<T> Size<T> {
    pub fn axes(self) -> [T; 3] {
        [self.x.0, self.y.0, self.z.0]
    }
}

#[derive(Deserialize)]
pub struct Counted {
    #[serde(default)]
    pub thread_id: Whole<u32>,
    pub dispatch_data: CountedDispatch,
    pub records: Vec<Reading>,
    pub stream_id: Option<Whole>,
}

#[derive(Deserialize)]
pub struct CountedDispatch {
    pub correlation_id: CorrelationId,
    pub start_timestamp: Option<Time>,
    pub end_timestamp: Option<Time>,
    pub dispatch_info: Dispatch,
}

#[derive(Deserialize)]
pub struct Reading {
    pub counter_id: Whole,
    pub value: Real,
}

#[derive(Deserialize)]
pub struct Sampled<'a> {
    #[serde(borrow)]
    pub record: Wave<'a>,
    /// -1 where the instruction could not be decoded.
    pub inst_index: Option<Real>,
}

#[derive(Deserialize)]
pub struct Wave<'a> {
    pub pc: Option<Location>,
    pub exec_mask: Whole,
    pub timestamp: Time,
    pub dispatch_id: Whole,
    #[serde(default)]
    pub corr_id: CorrelationId,
    pub wave_issued: Option<Whole>,
    #[serde(default, borrow)]
    pub inst_type: Str<'a>,
    #[serde(default)]
    pub wave_cnt: Whole<u32>,
    #[serde(default, borrow)]
    pub snapshot: Members<'a>,
    #[serde(default, borrow)]
    pub memory_counters: Members<'a>,
    #[serde(default, borrow)]
    pub hw_id: Members<'a>,
    pub wrkgrp_id: Option<Size<u32>>,
    pub wave_in_grp: Option<Whole<u32>>,
}

#[derive(Deserialize)]
pub struct Location {
    pub code_object_id: Whole,
    pub code_object_offset: Whole,
}

#[derive(Default, Deserialize)]
pub struct Members<'a>(#[serde(borrow)] BTreeMap<&'a str, Value>);

impl Members<'_> {
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    /// rocprofv3 ends one of the names in a space.
    pub fn packed(&self, fields: BitFields) -> Option<u64> {
        fields.pack(|field| {
            let (name, value) = self.0.range(field..).next()?;
            value.as_u64().filter(|_| name.trim_end() == field)
        })
    }
}
