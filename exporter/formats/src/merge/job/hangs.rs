//! The collectives that were launched and never finished, in recordings that do not number them.
//!
//! A kernel is named only once it has run. So a launch is known to be a collective's by the RCCL
//! call or PyTorch range around it, or by the function, if that has run a collective before.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rocspan_collector::classify::{Activities, Activity, is_collective};
use rocspan_collector::record::{
    Call, Correlation, Domain, Event, Fields, Nanos, Operation, Process, Role, Text, Tid, Work,
};

use super::wording::{Member, members};

/// The most launches that wait for their kernels, and the most functions that are remembered.
const MAX_KEPT: usize = 4096;

/// Where a process stopped.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Outcome {
    finished: u64,
    unfinished: u64,
    /// The last unfinished one.
    name: String,
}

#[derive(Default)]
pub struct Hangs {
    kernels: Activities,
    pub current: Watched,
    outcomes: BTreeMap<Outcome, Vec<Member>>,
}

/// Each launch comes just before its work.
#[derive(Default)]
pub struct Watched {
    member: Option<Member>,
    has_kernels: bool,
    /// Then a launch may have no kernel because it was not wanted.
    is_filtered: bool,
    finished_kernels: u64,
    finished_calls: u64,
    /// By thread: the collective that was asked for last, and when that call or range ended.
    asked: HashMap<Tid, (Text, Nanos)>,
    /// The kernel of each function that has run a collective.
    functions: HashMap<String, Text>,
    latest_launch: (Correlation, Fields),
    waiting: Vec<Waiting>,
    blocked_in: Option<Text>,
    /// Its calls of RCCL are numbered, and so each launch says whether it has work.
    is_numbered: bool,
}

struct Waiting {
    correlation: Correlation,
    name: Text,
    /// Its source says that it has work.
    is_awaited: bool,
}

fn function(args: &Fields) -> Option<&str> {
    args.get("function_address").or_else(|| args.get("f"))
}

impl Hangs {
    #[inline]
    pub fn watch(&mut self, event: &Event, member: Member) {
        let current = &mut self.current;
        match event {
            Event::Call(call) => current.call(call),
            Event::Range(range) if range.name.starts_with("nccl:") => {
                current
                    .asked
                    .insert(range.thread, (range.name.clone(), range.end.unwrap_or(Nanos::MAX)));
            }
            Event::Work(work) => current.work(work, &mut self.kernels),
            Event::Process(process) => {
                current.member = Some(member);
                current.is_filtered = process.properties.get(Process::FILTER).is_some();
            }
            Event::ProcessEnd(_) => {
                if let Some((member, outcome)) = std::mem::take(current).outcome() {
                    self.outcomes.entry(outcome).or_default().push(member);
                }
            }
            _ => {}
        }
    }

    /// Nothing, unless some process left a collective unfinished.
    pub fn notes(self) -> Vec<String> {
        if self.outcomes.keys().all(|outcome| outcome.unfinished == 0) {
            return Vec::new();
        }
        let line = |(Outcome { finished, unfinished, name }, who): (Outcome, Vec<Member>)| {
            let (who, next, last) = (members(who.into_iter()), finished + 1, finished + unfinished);
            match unfinished {
                0 => format!("{who} never launched collective {next}"),
                1 => format!("{who} never finished collective {last} ({name:.100})"),
                _ => format!(
                    "{who} never finished collectives {next} to {last} (the last is {name:.100})"
                ),
            }
        };
        // Those that stopped first are the likely cause.
        self.outcomes.into_iter().map(line).collect()
    }
}

impl Watched {
    fn call(&mut self, call: &Call) {
        if call.domain == Domain::Rccl {
            return self.rccl_call(call);
        }
        if call.role() != Role::KernelLaunch {
            return;
        }
        self.latest_launch = (call.correlation, call.args.clone());
        let asked = self.asked.get(&call.thread).filter(|(_, end)| call.time.start < *end);
        let known = || {
            let named = call.args.get("kernel").filter(|name| is_collective(name)).map(Text::from);
            let functions = Some(&self.functions).filter(|known| !known.is_empty());
            named.or_else(|| functions?.get(function(&call.args)?).cloned())
        };
        if let Some(name) = asked.map(|(name, _)| name.clone()).or_else(known)
            && self.waiting.len() < MAX_KEPT
        {
            let (correlation, is_awaited) = (call.correlation, call.launched > 0);
            self.waiting.push(Waiting { correlation, name, is_awaited });
        }
    }

    /// Within a group, it is the group's end that launches the kernel.
    fn rccl_call(&mut self, call: &Call) {
        if call.role() == Role::Collective {
            self.asked.insert(call.thread, (call.name.clone(), call.time.end));
            self.is_numbered = self.is_numbered || call.args.get("sequence").is_some();
            self.finished_calls += u64::from(!call.unfinished);
        } else if call.role() != Role::GroupEnd {
            return;
        }
        if let Some((name, end)) = self.asked.get_mut(&call.thread) {
            *end = call.time.end;
            self.blocked_in = call.unfinished.then(|| name.clone());
        }
    }

    fn work(&mut self, work: &Work, kernels: &mut Activities) {
        if self.waiting.last().is_some_and(|last| last.correlation == work.correlation) {
            self.waiting.pop();
        }
        let Operation::Kernel(kernel) = &work.operation else { return };
        self.has_kernels = true;
        if kernels.of(&work.operation) != Activity::Collective {
            return;
        }
        self.finished_kernels += 1;
        // An earlier launch whose kernel is merely not in the recording held nothing up.
        self.waiting.retain(|launch| launch.is_awaited);
        let (correlation, args) = &self.latest_launch;
        if let Some(function) = function(args).filter(|_| *correlation == work.correlation)
            && self.functions.len() < MAX_KEPT
        {
            self.functions.insert(function.into(), kernel.name.clone());
        }
    }

    fn outcome(mut self) -> Option<(Member, Outcome)> {
        let must_have_work = self.has_kernels && !self.is_filtered && !self.is_numbered;
        self.waiting.retain(|launch| launch.is_awaited || must_have_work);
        let finished = if self.has_kernels { self.finished_kernels } else { self.finished_calls };
        let last = self.waiting.last().map(|launch| launch.name.clone()).or(self.blocked_in);
        let unfinished = self.waiting.len().max(last.iter().len()) as u64;
        let name = last.unwrap_or_default().split('(').next().unwrap_or_default().into();
        let member = self.member.filter(|_| finished + unfinished > 0)?;
        Some((member, Outcome { finished, unfinished, name }))
    }
}
