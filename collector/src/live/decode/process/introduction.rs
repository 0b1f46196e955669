//! What a process says of itself, its threads and its GPUs.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use rocspan_wire::records::pairs;

use super::ProcessState;
use crate::correlate::Correlator;
use crate::identity;
use crate::live::decode::held::cut;
use crate::live::decode::{Out, Shared, agents};
use crate::record::{Anchor, Event, Fields, Process, Text, Thread, Tid};

/// A variable may list the UUIDs of all GPUs.
const MAX_VARIABLE_BYTES: usize = 4 << 10;
/// Sinks keep a name for each thread.
const MAX_NAME_BYTES: usize = 256;
const MAX_VERSIONS: usize = 8;
/// How often a process's agents may change. It describes them each time that it starts HSA.
const MAX_DESCRIPTIONS: u32 = 16;

/// The hash of the last description of the agents, and how many different ones there have been.
#[derive(Clone, Copy, Default)]
pub struct Described(u64, u32);

pub fn name(text: &str) -> Text {
    cut(text, MAX_NAME_BYTES).into()
}

fn variable<'a>(hello: &'a [u8], name: &str) -> Option<Cow<'a, str>> {
    let (_, value) = pairs(hello).find(|pair| pair.0 == name)?;
    let is_long = value.len() > MAX_VARIABLE_BYTES;
    Some(if is_long { cut(&value, MAX_VARIABLE_BYTES).to_owned().into() } else { value })
}

fn fact(hello: &[u8], key: &str) -> Option<Text> {
    variable(hello, key).map(|value| name(&value))
}

impl ProcessState {
    /// Sends its first records. `hello` is empty if its first ring does not begin as it should.
    pub fn introduce(&mut self, hello: &[u8], shared: &mut Shared, to: &mut Correlator) {
        let (out, variable) = (&mut self.out(to), |name: &str| variable(hello, name));
        self.is_attached = variable("attached").is_some();
        let devices = identity::visible_devices(variable);
        let is_version = |(name, value): &(&str, Cow<str>)| {
            name.ends_with("_version") && name.len() + value.len() <= MAX_NAME_BYTES
        };
        let versions: Fields = pairs(hello).filter(is_version).take(MAX_VERSIONS).collect();
        let is_first = shared.living.insert((self.pid, fact(hello, "namespace")));
        let after_exec = (!is_first).then_some((Process::AFTER_EXEC, "1"));
        // The source tells the sinks how to read the records, so it is one of ours.
        let source = if variable("source").is_some() { "sdk" } else { "runtime" };
        out.push(Event::Process(Box::new(Process {
            pid: self.pid,
            name: fact(hello, "process"),
            host: shared.host.clone(),
            source: source.into(),
            start: self.start,
            job: identity::job(variable),
            properties: devices.iter().chain(versions.iter()).chain(after_exec).collect(),
        })));
        let (time, unix_ns) = (self.start, shared.clock.to_unix(self.start));
        out.push(Event::Clock(Anchor { time, unix_ns, ..shared.clock }));
    }

    pub(super) fn hello(&mut self, tid: Tid, hello: &[u8], shared: &mut Shared, out: &mut Out) {
        shared.sdk.was_source |= variable(hello, "source").is_some();
        self.pauses.pause(variable(hello, "paused").and_then(|it| it.parse().ok()).unwrap_or(0));
        out.push(Event::Thread(Thread { tid, name: fact(hello, "thread").unwrap_or_default() }));
    }

    pub(super) fn describe_agents(&mut self, tail: &[u8], out: &mut Out) {
        let (hash, Described(last, count)) = (FixedState::default().hash_one(tail), self.described);
        if count == MAX_DESCRIPTIONS && hash != last {
            self.refused += 1;
        } else if count == 0 || hash != last {
            self.described = Described(hash, count + 1);
            for agent in agents::read(tail) {
                self.gpus.add_agent(&agent);
                out.push(Event::Agent(Box::new(agent)));
            }
        }
    }
}
