//! What to do for each HIP function, worked out once.

use rocspan_wire::capture::Capture;
use rocspan_wire::functions::{HipFunction, Kind};
use rocspan_wire::graphs::Effect;
use rocspan_wire::polls::Polling;
use rocspan_wire::ring::Priority;
use rocspan_wire::roles::Role;

/// The numbers are offsets in the function's arguments.
pub struct Plan {
    pub function: u32,
    pub role: Role,
    pub domain: Capture,
    pub priority: Priority,
    pub polling: Option<Polling>,
    /// How much of the arguments is recorded. With 0, HIP need not fill them in.
    pub argument_bytes: usize,
    pub stream: Stream,
    pub out: Option<usize>,
    pub texts: Vec<usize>,
    /// For a copy or fill: its source and destination.
    pub transfer: Option<[Option<usize>; 2]>,
    pub effect: Option<Effect>,
    /// Its first two handles, such as a graph, an event or a kernel.
    pub handles: [Option<usize>; 2],
    /// Whether a kernel is given as a `hipFunction_t`, and whether its grid is in work-items.
    pub takes_function: bool,
    pub takes_work_items: bool,
    pub launches: bool,
    pub replays: bool,
    pub calls_back: bool,
    pub creates_stream: bool,
    /// After it, the program may know that work has finished.
    pub waits: bool,
    /// HIP keeps what it returns.
    pub has_status: bool,
}

/// Where a call's work goes.
#[derive(Clone, Copy)]
pub enum Stream {
    Unknown,
    Default,
    Argument(usize),
    InConfig(usize),
}

impl Plan {
    pub fn new(function: HipFunction) -> Self {
        let (name, role) = (function.name, function.role());
        let all = |kind| function.arguments().filter(move |a| a.kind == kind).map(|a| a.offset);
        let stream = match (all(Kind::Stream).next(), all(Kind::Config).next()) {
            (Some(offset), _) => Stream::Argument(offset),
            (_, Some(offset)) => Stream::InConfig(offset),
            _ if matches!(role, Role::Copy | Role::Fill) => Stream::Default,
            _ => Stream::Unknown,
        };
        // Streams are numbered as they are made, and a launch inside a capture runs nothing.
        let explains_work = role.launches()
            || matches!(role, Role::StreamCreate | Role::BeginCapture | Role::EndCapture);
        Self {
            function: function.number,
            role,
            domain: Capture::of_function(name),
            priority: if explains_work { Priority::Launch } else { Priority::Call },
            polling: Polling::of(name),
            argument_bytes: function.argument_bytes(),
            stream,
            out: all(Kind::Out).next(),
            texts: all(Kind::Text).collect(),
            transfer: role.is_one_transfer().then(|| function.addresses()),
            effect: Effect::of(name, role),
            handles: [0, 1].map(|index| all(Kind::Pointer).nth(index)),
            takes_function: name.contains("Module") || name.contains("Drv"),
            takes_work_items: function.arguments().any(|it| it.name == "globalWorkSizeX"),
            launches: role.launches(),
            replays: role == Role::GraphLaunch,
            calls_back: role == Role::HostFunctionLaunch,
            creates_stream: role == Role::StreamCreate,
            waits: role.may_see_work_finish(),
            has_status: !["LastError", "ErrorString", "StreamDeviceId"]
                .iter()
                .any(|it| name.contains(it)),
        }
    }
}
