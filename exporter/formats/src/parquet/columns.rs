//! The columns, each with its name, its type and where its value comes from.

use std::sync::Arc;

use rocspan_collector::classify::Activity;
use rocspan_collector::kernel_name::KernelName;
use rocspan_collector::record::{
    Anchor, Candidate, Collectives, Damage, GraphNode, Kernel, Launch, Line, Operation, Owner,
    Process, ProcessKey, Tid, Transfer, Work,
};

/// All that is known of an operation but its step.
pub struct Row {
    pub key: ProcessKey,
    pub process: Arc<Process>,
    pub gpu: Option<u32>,
    pub anchor: Option<Anchor>,
    pub work: Work,
    /// Whether it counts as a record with an interval.
    pub is_timed: bool,
    pub kernel_name: Option<KernelName>,
    pub activity: Activity,
    pub launch: Option<Box<Launch>>,
    pub launch_delay: Option<u64>,
    pub thread: Tid,
    pub operator: Option<Arc<Owner>>,
    pub annotation: Option<Arc<Owner>>,
    pub damage: Option<Damage>,
}

/// Reads a column's value from a row and its step.
#[derive(Clone, Copy)]
pub enum Value {
    Text(for<'a> fn(&'a Row, Option<&'a Candidate>) -> Option<&'a str>),
    /// Null where it does not fit a signed integer, which is the only kind that Spark has.
    Number(fn(&Row, Option<&Candidate>) -> Option<u64>),
    /// Keeps its bits, so one that does not fit is negative, and still like no other.
    Id(fn(&Row, Option<&Candidate>) -> Option<u64>),
}

use Value::{Id, Number, Text};

pub const COLUMNS: &[(&str, Value)] = &[
    ("host", Text(|row, _| row.process.node())),
    ("pid", Id(|row, _| known(row.process.pid))),
    ("process", Text(|row, _| row.process.name.as_deref())),
    ("process_id", Id(|row, _| Some(row.key.0.into()))),
    ("rank", Id(|row, _| row.process.job.rank.map(Into::into))),
    ("gpu", Id(|row, _| row.gpu.map(Into::into))),
    ("agent", Id(|row, _| Some(row.work.placement.agent.0.into()))),
    ("stream", Id(|row, _| row.work.placement.stream)),
    ("queue", Id(|row, _| row.work.placement.queue)),
    ("kind", Text(|row, _| Some(if row.kernel().is_some() { "kernel" } else { "copy" }))),
    ("activity", Text(|row, _| Some(row.activity.as_str()))),
    ("name", Text(|row, _| row.name(|name| &name.full))),
    ("short_name", Text(|row, _| row.name(|name| &name.short))),
    ("start_ns", Number(|row, _| known(row.work.time.start))),
    ("end_ns", Number(|row, _| known(row.work.time.end))),
    ("duration_ns", Number(|row, _| row.work.time.usable_duration())),
    ("start_unix_ns", Number(|row, _| Some(row.anchor?.to_unix(known(row.work.time.start)?)))),
    ("correlation_id", Id(|row, _| known(row.work.correlation))),
    ("launch", Text(|row, _| Some(&row.launch.as_ref()?.name))),
    ("thread", Id(|row, _| known(row.thread))),
    ("launch_start_ns", Number(|row, _| known(row.launch.as_ref()?.time.start))),
    ("launch_end_ns", Number(|row, _| known(row.launch.as_ref()?.time.end))),
    ("launch_delay_ns", Number(|row, _| row.launch_delay)),
    ("operator", Text(|row, _| Some(&row.operator.as_ref()?.name))),
    ("operator_id", Id(|row, _| Some(row.operator.as_ref()?.id.0.get()))),
    ("input_dims", Text(|row, _| row.operator.as_ref()?.args.get("input_dims"))),
    ("input_types", Text(|row, _| row.operator.as_ref()?.args.get("input_type"))),
    ("annotation", Text(|row, _| Some(&row.annotation.as_ref()?.name))),
    ("step", Text(|_, step| Some(&step?.name))),
    ("step_kind", Text(|_, step| Some(&step?.family))),
    ("step_id", Id(|_, step| Some(step?.id.0.get()))),
    ("grid_x", Number(|row, _| Some(row.kernel()?.grid?[0]))),
    ("grid_y", Number(|row, _| Some(row.kernel()?.grid?[1]))),
    ("grid_z", Number(|row, _| Some(row.kernel()?.grid?[2]))),
    ("workgroup_x", Number(|row, _| Some(row.kernel()?.workgroup?[0].into()))),
    ("workgroup_y", Number(|row, _| Some(row.kernel()?.workgroup?[1].into()))),
    ("workgroup_z", Number(|row, _| Some(row.kernel()?.workgroup?[2].into()))),
    ("lds_bytes", Number(|row, _| row.kernel()?.lds_bytes.map(Into::into))),
    ("scratch_bytes", Number(|row, _| row.kernel()?.scratch_bytes.map(Into::into))),
    ("bytes", Number(|row, _| row.transfer()?.bytes)),
    ("collective", Text(|row, _| Some(&row.collectives()?.together().name))),
    ("collective_bytes", Number(|row, _| row.collective_bytes())),
    ("communicator", Text(|row, _| row.collectives()?.together().communicator.as_deref())),
    ("sequence", Number(|row, _| row.collectives()?.together().sequence)),
    ("graph_id", Id(|row, _| Some(row.graph()?.graph.into()))),
    ("graph_launch", Id(|row, _| Some(row.graph()?.launch.into()))),
    ("graph_node", Id(|row, _| row.graph()?.node.map(Into::into))),
    ("source_file", Text(|row, _| Some(row.line()?.file))),
    ("source_line", Number(|row, _| Some(row.line()?.line.into()))),
    ("source_function", Text(|row, _| Some(row.line()?.function))),
    ("damage", Text(|row, _| row.damage.map(Damage::as_str))),
];

impl Row {
    fn kernel(&self) -> Option<&Kernel> {
        match &self.work.operation {
            Operation::Kernel(kernel) => Some(kernel),
            Operation::Transfer(_) => None,
        }
    }

    fn collectives(&self) -> Option<&Collectives> {
        self.work.context.collectives.as_ref()
    }

    /// A group that takes several kernels has its bytes on the first, so that sums are right.
    fn collective_bytes(&self) -> Option<u64> {
        self.collectives().filter(|all| all.is_first_part())?.together().bytes
    }

    fn graph(&self) -> Option<&GraphNode> {
        self.work.context.graph.as_ref()
    }

    fn line(&self) -> Option<Line<'_>> {
        self.work.context.stack.as_ref()?.line()
    }

    fn transfer(&self) -> Option<&Transfer> {
        match &self.work.operation {
            Operation::Kernel(_) => None,
            Operation::Transfer(transfer) => Some(transfer),
        }
    }

    fn name(&self, form: fn(&KernelName) -> &str) -> Option<&str> {
        self.kernel_name.as_ref().map(form).or(self.transfer().map(|it| it.direction.label()))
    }
}

/// For the fields in which records have 0 for what is not known.
fn known(value: impl Into<u64>) -> Option<u64> {
    Some(value.into()).filter(|value| *value != 0)
}
