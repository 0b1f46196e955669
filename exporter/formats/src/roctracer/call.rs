//! The record of a call's line, and what its arguments ask of the GPU.

use std::io;

use rocspan_collector::record::{
    Call, Fields, FieldsBuilder, Interner, Kernel, Operation, Role, Transfer,
};

use super::line::{self, CallLine};
use crate::import::{activity, conventions, number, requests};

impl CallLine<'_> {
    pub fn to_call(
        &self,
        fields: &mut FieldsBuilder,
        texts: &mut Interner,
    ) -> io::Result<(Call, Option<Operation>)> {
        for (index, (name, value)) in line::arguments(self.args).enumerate() {
            match name {
                Some(name) => fields.push(name, value),
                None => fields.push(&format!("arg{index}"), value),
            }
        }
        let domain = activity::domain_of(self.name, "other").map_err(io::Error::other)?;
        let mut call = Call::new(self.thread, self.time, domain, texts.intern(self.name), self.id);
        (call.args, call.result) = (fields.take(texts), self.result);
        let request = request(self, &call.args);
        Ok((call, request))
    }
}

fn request(line: &CallLine<'_>, args: &Fields) -> Option<Operation> {
    let named = |name| whole(args.get(name)?);
    if !Role::of(line.name).launches_kernels() {
        return Some(Operation::Transfer(Transfer {
            bytes: Some(named("sizeBytes")?),
            source_address: named("src"),
            destination_address: named("dst"),
            ..Transfer::default()
        }));
    }
    let grid = size(args, &["numBlocks", "gridDim", "globalWorkSize"]);
    let workgroup = size(args, &["dimBlocks", "blockDim", "localWorkSize"]);
    Some(Operation::Kernel(Kernel {
        name: conventions::kernel_name(line.kernel).into(),
        ..requests::launch(line.name, grid, workgroup.map(|size| size.map(|axis| axis as u32)))
    }))
}

/// From `numBlocks={z=1, y=2, x=3}`, or from `gridDimX=3` and its two fellows.
fn size(args: &Fields, names: &[&str]) -> Option<[u64; 3]> {
    names.iter().find_map(|name| {
        let axis = |axis: &str| match args.get(name) {
            Some(all) => {
                let mut parts = line::arguments(all.trim_matches(['{', '}']));
                whole(parts.find(|(part, _)| *part == Some(axis))?.1)
            }
            None => whole(args.get(&format!("{name}{}", axis.to_uppercase()))?),
        };
        Some([axis("x")?, axis("y")?, axis("z")?])
    })
}

fn whole(text: &str) -> Option<u64> {
    number::whole(text.as_bytes(), b',').ok()
}
