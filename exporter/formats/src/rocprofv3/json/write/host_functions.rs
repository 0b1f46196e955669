//! `host_functions`: the functions on the host by whose addresses a program launches its kernels.

use std::collections::BTreeMap;

use rocspan_collector::record::{Call, Correlation};
use serde_json::{Value, json};

/// How many launches can wait for their kernels, which a filter may have left out.
const MAX_LAUNCHES: usize = 1 << 16;

#[derive(Default)]
pub struct HostFunctions {
    launches: BTreeMap<Correlation, u64>,
    /// By the ID of the kernel.
    pub addresses: BTreeMap<u64, u64>,
}

impl HostFunctions {
    pub fn note_call(&mut self, call: &Call) {
        let text = (call.launched > 0).then(|| call.args.get("function_address")).flatten();
        let address = text.and_then(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
        self.launches.extend(address.map(|address| (call.correlation, address)));
        if self.launches.len() > MAX_LAUNCHES {
            self.launches.pop_first();
        }
    }

    pub fn note_dispatch(&mut self, correlation: Correlation, kernel_id: u64) {
        self.addresses.extend(self.launches.remove(&correlation).map(|it| (kernel_id, it)));
    }
}

/// From its kernel's element of `kernel_symbols`.
pub fn to_json(id: u64, address: u64, symbol: &Value) -> Value {
    let name = |key: &str| {
        let name = symbol[key].as_str().unwrap_or_default();
        name.trim_end_matches(" [clone .kd]").trim_end_matches(".kd")
    };
    let none = json!({"x": 0, "y": 0, "z": 0});
    json!({
        "size": if id == 0 { 0 } else { 120 }, "host_function_id": id,
        "kernel_id": symbol["kernel_id"], "code_object_id": symbol["code_object_id"],
        "host_function": {"handle": address}, "modules": {"handle": 0},
        "device_function": name("kernel_name"), "thread_limit": 0, "thread_ids": none,
        "block_ids": none, "block_dims": none, "grid_dims": none, "workgroup_size": 0,
        "formatted_host_function_name": name("formatted_kernel_name"),
        "demangled_host_function_name": name("demangled_kernel_name"),
        "truncated_host_function_name": name("truncated_kernel_name"),
    })
}
