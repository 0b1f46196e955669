//! What a kernel does for RCCL.
//!
//! Its own arguments tell of its collective, or of all of them together. Where there are several, a
//! dictionary has each, with keys such as `bytes_0` and `bytes_1`.

use rocspan_collector::record::{Collectives, Exchange, Fact};

use super::argument::Argument;
use crate::pftrace::decoded::Args;
use crate::pftrace::encoder::{Draft, Value};

const EACH: &str = "collectives";

pub struct CollectiveArguments;

impl Argument<Option<Collectives>> for CollectiveArguments {
    #[inline]
    fn write(self, collectives: &Option<Collectives>, event: &mut Draft<'_>) {
        if let Some(collectives) = collectives {
            write(collectives, event);
        }
    }

    fn read(self, args: &Args) -> Option<Collectives> {
        args.text(Exchange::NAME)?;
        let own = |name: &'static str| {
            let number = || args.int::<u64>(name).map(|number| number.to_string());
            Some((name, args.text(name).map(ToString::to_string).or_else(number)?))
        };
        let part = own(Collectives::PART);
        match args.entries(EACH) {
            [] => {
                Collectives::from_fields(Exchange::FIELDS.into_iter().filter_map(own).chain(part))
            }
            each => {
                let each = each.iter().filter_map(|(key, value)| {
                    let text = match value {
                        crate::pftrace::decoded::Value::Int(it) => it.cast_unsigned().to_string(),
                        value => value.to_string(),
                    };
                    Some((key.rsplit_once('_')?.0, text))
                });
                Collectives::from_fields(each.chain(part))
            }
        }
    }
}

fn write(collectives: &Collectives, event: &mut Draft<'_>) {
    collectives.together().fields().for_each(|(name, fact)| event.arg(name, value(fact)));
    event.int(Collectives::PART, collectives.part());
    if let all @ [_, _, ..] = collectives.all() {
        let numbered = all.iter().enumerate().flat_map(|(index, exchange)| {
            exchange.fields().map(move |(name, fact)| (format!("{name}_{index}"), value(fact)))
        });
        let numbered: Vec<_> = numbered.collect();
        event.dict(EACH, numbered.iter().map(|(key, value)| (key.as_str(), *value)));
    }
}

fn value(fact: Fact<'_>) -> Value<'_> {
    match fact {
        Fact::Text(text) => Value::Text(text),
        Fact::Number(number) => Value::Int(number),
    }
}
