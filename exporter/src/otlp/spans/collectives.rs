//! What a kernel does for RCCL, as `rocm.collective.*`.

use rocspan_collector::record::Work;

use super::draft::Attributes;

pub fn add(_: &mut Attributes, _: &Work) {}
