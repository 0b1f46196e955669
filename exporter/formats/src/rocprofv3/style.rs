//! How rocprofv3's files name kernels and agents: its options `-T`, `-M`, `--kernel-rename`, `-A`
//! and `--group-by-queue`. Every writer of such a file takes one [`Style`].

use rocspan_collector::kernel_name::KernelName;
use rocspan_collector::record::{Agent, AgentKind, Text};

/// What rocprofv3's files show. The default is what rocprofv3 does without options.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Style {
    /// The form of kernels' names.
    pub kernel_names: NameForm,
    /// A kernel is called after the range or mark that it was launched in or after.
    pub kernel_rename: bool,
    /// The numbers of agents.
    pub agent_index: AgentIndex,
    /// Work is drawn on its queue and not on its stream.
    pub group_by_queue: bool,
}

/// A form of a kernel's name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum NameForm {
    /// `void demo::reduce<float>(float*)`.
    #[default]
    Demangled,
    /// The symbol of its descriptor: `_ZN4demo6reduceIfEEvPT_.kd`.
    Mangled,
    /// `reduce`.
    Truncated,
}

/// A way to number agents.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum AgentIndex {
    /// The driver's node, counting those that are hidden from the process.
    Absolute,
    /// Among the nodes that the process can see.
    #[default]
    Relative,
    /// Among those of its kind.
    TypeRelative,
}

impl NameForm {
    /// This form of the name that was `recorded`.
    pub fn of(self, recorded: &Text, name: &KernelName) -> Text {
        match self {
            Self::Demangled => name.full.clone(),
            Self::Mangled => format!("{recorded}.kd").as_str().into(),
            Self::Truncated => truncated(&name.full).into(),
        }
    }
}

impl Style {
    /// The word and the number that stand for an agent: `Agent` and 2, or `GPU` and 0.
    pub fn agent(&self, agent: &Agent) -> (&'static str, u32) {
        let node = || agent.properties.get("node_id")?.parse().ok();
        match (self.agent_index, agent.kind) {
            (AgentIndex::Absolute, _) => ("Agent", node().unwrap_or(agent.id.0)),
            (AgentIndex::Relative, _) => ("Agent", agent.id.0),
            (AgentIndex::TypeRelative, AgentKind::Cpu) => ("CPU", agent.ordinal),
            (AgentIndex::TypeRelative, AgentKind::Gpu) => ("GPU", agent.ordinal),
            (AgentIndex::TypeRelative, AgentKind::Other) => ("UNK", agent.ordinal),
        }
    }
}

/// A symbol's `truncated_kernel_name`. Unlike that of `-T`, a name without parameters ends in `.kd`.
pub fn truncated_descriptor(full: &str) -> String {
    truncated(&super::vocabulary::descriptor(full)).into()
}

/// The last word before the brackets that `full` ends in. Where there is none, it is all of it.
fn truncated(full: &str) -> &str {
    let mut rest = full.trim_end();
    while let Some(pair) = ["()", "<>", "[]"].iter().find(|pair| rest.ends_with(&pair[1..])) {
        let mut depth = 0;
        let opening = rest.rmatch_indices(|it| pair.contains(it)).find(|(_, bracket)| {
            depth += if pair.ends_with(bracket) { 1 } else { -1 };
            depth == 0
        });
        rest = rest[..opening.map_or(0, |(at, _)| at)].trim_end();
    }
    rest.rsplit([' ', ':']).next().filter(|word| !word.is_empty()).unwrap_or(full)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_truncated_name_is_the_function_alone() {
        for (full, word) in [
            ("void at::native::fill<4, a::b<(int)1> >(int, void (*)(int)) [clone .kd]", "fill"),
            ("(anonymous namespace)::scale(float*)", "scale"),
            ("Cijk_Ailk_MT64x64", "Cijk_Ailk_MT64x64"),
            ("größer>", "größer>"),
            ("<unknown>", "<unknown>"),
        ] {
            assert_eq!(super::truncated(full), word);
        }
    }
}
