//! The line that launched work, as `code.*`.

use rocspan_collector::record::Work;

use super::draft::Attributes;

pub fn add(_: &mut Attributes, _: &Work) {}
