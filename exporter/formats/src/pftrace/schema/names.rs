//! Event names as the encoder takes them: as [`Text`], which is hashed only once.

use foldhash::HashMap;
use rocspan_collector::kernel_name::KernelNames;
use rocspan_collector::record::Text;

#[derive(Default)]
pub struct Names {
    pub kernels: KernelNames,
    fixed: HashMap<&'static str, Text>,
}

impl Names {
    /// One of the schema's own names.
    pub fn fixed(&mut self, name: &'static str) -> &Text {
        self.fixed.entry(name).or_insert_with(|| name.into())
    }
}
