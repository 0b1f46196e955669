//! Makes events of the entries in the order of time.

use std::collections::BTreeMap;
use std::mem::take;

use rocspan_collector::record::{Correlation, Event, Gradient, Nanos, RangeKind, Tid};

use super::{Key, Timed};

/// More events than this at one position are not compared with each other.
const MAX_ALIKE: usize = 16;

#[derive(Default)]
pub struct Assembler {
    /// How much work the next event owns.
    launched: u32,
    /// The events so far that have the key which comes next.
    alike: Vec<Event>,
    /// A time, and what its operators have not yet taken, by thread.
    gradients: (Nanos, BTreeMap<Tid, Gradient>),
    /// How many events were dropped because they stood twice.
    pub repeats: u64,
}

impl Assembler {
    /// The event that an entry completes. `next` is the key after it, if that may be the same.
    #[inline(always)]
    pub fn take(&mut self, key: &Key, timed: Timed, next: Option<&Key>) -> Option<Event> {
        let mut event = match timed {
            Timed::Launched(count) => {
                self.launched += count;
                return None;
            }
            Timed::Gradient((thread, gradient)) => {
                self.add_gradient(key[1], thread, gradient);
                return None;
            }
            Timed::Event(event) => event,
        };
        let repeated = self.alike.contains(&event);
        if next.is_none_or(|next| next.iter().ne(key)) {
            self.alike.clear();
        } else if self.alike.len() < MAX_ALIKE && is_unique(&event, key[4]) {
            self.alike.push(event.clone());
        }
        if repeated {
            self.repeats += 1;
            return None;
        }
        let launched = take(&mut self.launched);
        match &mut event {
            Event::Call(call) => call.launched = call.launched.max(launched),
            Event::Range(range) => {
                range.launched = range.launched.max(launched);
                if (range.kind, range.start) == (RangeKind::Operator, self.gradients.0) {
                    range.gradient =
                        self.gradients.1.remove(&range.thread).unwrap_or(range.gradient);
                }
            }
            _ => {}
        }
        Some(event)
    }

    fn add_gradient(&mut self, time: Nanos, thread: Tid, Gradient { forward, backward }: Gradient) {
        if self.gradients.0 != time {
            self.gradients = (time, BTreeMap::new());
        }
        let both = self.gradients.1.entry(thread).or_default();
        (both.forward, both.backward) = (both.forward.max(forward), both.backward.max(backward));
    }
}

/// Whether an equal event must be the same one again. Two waves may well give equal samples.
fn is_unique(event: &Event, correlation: Correlation) -> bool {
    correlation != 0 || matches!(event, Event::Memory(_))
}
