//! What a kernel does for RCCL, as `rocm.collective.*`.

use rocspan_collector::record::{Exchange, Fact, Work};

use super::draft::Attributes;

/// So many of a group's operations are listed.
const MAX_LISTED: usize = 16;

pub fn add(attributes: &mut Attributes, work: &Work) {
    let Some(collectives) = &work.context.collectives else { return };
    for (field, fact) in collectives.together().fields() {
        let key =
            format!("rocm.collective.{}", if field == Exchange::NAME { "name" } else { field });
        match fact {
            Fact::Text(text) => attributes.text(key, text),
            Fact::Number(number) => attributes.number(key, number),
        }
    }
    attributes.known("rocm.collective.part", collectives.part());
    if let all @ [_, _, ..] = collectives.all() {
        attributes.number("rocm.collective.operations", all.len() as u64);
        let listed: Vec<_> = all.iter().take(MAX_LISTED).map(described).collect();
        attributes.text("rocm.collective.group", &listed.join("; "));
    }
    let measured = collectives.traffic().zip(work.time.usable_duration());
    if let Some([algorithm, bus]) = measured.and_then(|(traffic, ns)| traffic.per_second(ns)) {
        attributes.real("rocm.collective.algorithm_bytes_per_second", algorithm);
        attributes.real("rocm.collective.bus_bytes_per_second", bus);
    }
}

/// `ncclSend bytes=80 peer=3 sequence=7`.
fn described(exchange: &Exchange) -> String {
    let Exchange { name, bytes, sequence, peer, root, .. } = exchange.clone();
    let brief = Exchange { bytes, sequence, peer, root, ..Exchange::default() };
    let fields = brief.fields().skip(1).map(|(field, fact)| format!(" {field}={fact}"));
    format!("{name}{}", fields.collect::<String>())
}
