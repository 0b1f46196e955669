//! How a capture and a replay describe a graph's nodes, so that the two can be matched.

use crate::roles::Role;

/// What a function of HIP does to a graph, or to a capture that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Adds to the capture of its stream, if that has one.
    Capture(Action),
    /// Makes an executable graph of a graph.
    Instantiate,
    /// Makes a graph of a graph.
    Clone,
    /// Gives an executable graph the nodes of a graph.
    Update,
    /// Destroys a graph, or changes it so that its capture no longer describes it.
    Forget,
    /// Destroys an executable graph.
    Destroy,
    /// Replays one.
    Launch,
}

impl Effect {
    /// Of the function with this name and role.
    pub fn of(function: &str, role: Role) -> Option<Self> {
        Some(match (role, function.strip_prefix("hipGraph")) {
            (Role::BeginCapture, _) => Self::Capture(Action::Begin),
            (Role::EndCapture, _) => Self::Capture(Action::End),
            (Role::KernelLaunch, _) => Self::Capture(Action::Kernel),
            (Role::AsyncCopy | Role::AsyncFill, _) => Self::Capture(Action::Transfer),
            (Role::RecordEvent, _) => Self::Capture(Action::RecordEvent),
            (Role::WaitEvent, _) => Self::Capture(Action::WaitEvent),
            (Role::GraphLaunch, _) => Self::Launch,
            _ if function == "hipStreamUpdateCaptureDependencies" => Self::Capture(Action::Detach),
            (_, Some(rest)) if rest.starts_with("Instantiate") => Self::Instantiate,
            (_, Some("Clone")) => Self::Clone,
            (_, Some("ExecUpdate")) => Self::Update,
            (_, Some("ExecDestroy")) => Self::Destroy,
            (_, Some("Destroy" | "RemoveDependencies")) => Self::Forget,
            (_, Some("AddNode" | "AddKernelNode" | "AddChildGraphNode")) => Self::Forget,
            _ => return None,
        })
    }
}

/// What a call adds to a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The capture begins, on this stream.
    Begin,
    /// A kernel.
    Kernel,
    /// A copy or a fill.
    Transfer,
    /// The event now stands for all that the stream has waited for and run.
    RecordEvent,
    /// The stream waits for the event.
    WaitEvent,
    /// What the stream runs next need not follow what it has run.
    Detach,
    /// The capture ends.
    End,
}

impl Action {
    /// The action with this number.
    pub fn numbered(number: u32) -> Option<Self> {
        use Action::{Begin, Detach, End, Kernel, RecordEvent, Transfer, WaitEvent};
        [Begin, Kernel, Transfer, RecordEvent, WaitEvent, Detach, End].get(number as usize).copied()
    }
}

/// An operation of a replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Node {
    /// As in a [`Dispatch`](crate::records::Dispatch), or 0 for a copy by an engine.
    pub kernel: u32,
    /// Its [`shape`].
    pub shape: u32,
}

impl Node {
    /// Its place in a tail.
    pub fn to_bytes(self) -> [u8; 8] {
        (u64::from(self.kernel) << 32 | u64::from(self.shape)).to_ne_bytes()
    }

    /// A hash of nodes in their order.
    pub fn order(nodes: &[Self]) -> u64 {
        nodes.iter().fold(1, |hash, node| mix(hash, u64::from_ne_bytes(node.to_bytes())))
    }

    /// Those in a tail.
    pub fn all_in(tail: &[u8]) -> impl Iterator<Item = Self> {
        let words = tail.as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes));
        words.map(|word| Self { kernel: (word >> 32) as u32, shape: word as u32 })
    }
}

/// A hash of a kernel's grid, in work-items, and of its workgroup. It is never 0.
#[inline]
pub fn shape(grid: [u32; 3], workgroup: [u32; 3]) -> u32 {
    // HIP shrinks a workgroup that is larger than the grid.
    let word =
        |axis: usize| u64::from(workgroup[axis].min(grid[axis])) << 32 | u64::from(grid[axis]);
    ([0, 1, 2].map(word).into_iter().fold(1, mix) >> 32) as u32 | 1
}

#[inline]
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
