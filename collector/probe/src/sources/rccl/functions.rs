//! What to do for each of RCCL's functions, worked out once.

use std::sync::LazyLock;

use rocspan_wire::collectives::{Asked, UNKNOWN};
use rocspan_wire::functions::{self, Argument, HipFunction, Kind};

use super::communicators::Channel;

pub const REGISTERS: usize = 6;
/// The size of `ncclUniqueId`, which is passed on the stack. No function has more there.
pub const ID_WORDS: usize = 16;

/// A call's arguments: the registers, and then the stack.
pub type Words = [u64; REGISTERS + ID_WORDS];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Collective,
    Send,
    Receive,
    GroupStart,
    GroupEnd,
    /// Ends a group, and drops what it holds.
    GroupDrop,
    InitById,
    InitByIds,
    InitAll,
    Split,
    Shrink,
    Destroy,
    Other,
}

pub struct Function {
    pub number: u32,
    pub action: Action,
    /// How many words of arguments are on the stack.
    pub stack_words: usize,
    /// How many words are recorded, which an ID is not among.
    pub recorded_words: usize,
    place: usize,
    arguments: Vec<Argument>,
}

/// By its place in the table.
pub fn get(place: usize) -> Option<&'static Function> {
    static ALL: LazyLock<Vec<Function>> =
        LazyLock::new(|| functions::rccl_exports().enumerate().map(Function::new).collect());
    ALL.get(place)
}

impl Function {
    fn new((place, function): (usize, HipFunction)) -> Self {
        let arguments: Vec<_> = function.arguments().collect();
        let action = match function.name {
            "ncclSend" => Action::Send,
            "ncclRecv" => Action::Receive,
            "ncclGroupStart" => Action::GroupStart,
            "ncclGroupEnd" => Action::GroupEnd,
            "ncclGroupSimulateEnd" => Action::GroupDrop,
            "ncclCommInitRank" | "ncclCommInitRankConfig" => Action::InitById,
            "ncclCommInitRankScalable" => Action::InitByIds,
            "ncclCommInitAll" => Action::InitAll,
            "ncclCommSplit" => Action::Split,
            "ncclCommShrink" => Action::Shrink,
            "ncclCommDestroy" | "ncclCommAbort" => Action::Destroy,
            _ if arguments.iter().any(|it| it.kind == Kind::Stream) => Action::Collective,
            _ => Action::Other,
        };
        let recorded_words = arguments.iter().map(|it| it.offset / 8 + 1).max().unwrap_or(0);
        let stack_words = match action {
            Action::InitById => ID_WORDS,
            _ => recorded_words.saturating_sub(REGISTERS),
        };
        Self { number: function.number, action, stack_words, recorded_words, place, arguments }
    }

    fn find(&self, words: &Words, is_it: impl Fn(&Argument) -> bool) -> Option<u64> {
        let argument = self.arguments.iter().find(|argument| is_it(argument))?;
        let word = words[argument.offset / 8];
        // The upper half of a register that holds an `int` may be anything.
        Some(if argument.kind.bytes() == 4 { u64::from(word as u32) } else { word })
    }

    /// The value of an argument, or [`UNKNOWN`] if the function has none of this name.
    pub fn argument(&self, words: &Words, name: &str) -> u64 {
        self.find(words, |argument| argument.name == name).unwrap_or(UNKNOWN)
    }

    /// Where it stores what it makes, unless that is null.
    pub fn out(&self, words: &Words) -> Option<u64> {
        self.find(words, |argument| argument.kind == Kind::Out).filter(|place| *place != 0)
    }

    /// What the arguments tell of a collective, a send or a receive.
    pub fn asked(&self, words: &Words) -> (Asked, Channel) {
        let argument = |name| self.argument(words, name);
        let asked = Asked {
            function: self.place as u64,
            count: self.find(words, |it| it.name.ends_with("count")).unwrap_or(UNKNOWN),
            datatype: argument("datatype"),
            reduction: argument("op"),
            peer: argument("peer"),
            root: argument("root"),
            ..Asked::NOTHING
        };
        match self.action {
            Action::Send => (asked, Channel::To(asked.peer)),
            Action::Receive => (asked, Channel::From(asked.peer)),
            _ => (asked, Channel::Collectives),
        }
    }
}
