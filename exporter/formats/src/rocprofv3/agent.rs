//! rocprofv3's description of an agent, as CSV columns or as JSON.

use rocspan_collector::record::{Agent, AgentId, AgentKind};
use serde_json::Value;

use crate::import::limits::MAX_AGENTS;
use crate::rocprofv3::cells::BIT_FIELDS;

/// IDs from here on are given to agents that have none of their own, such as `GPU 2`.
pub const UNLISTED: u32 = 1 << 16;

pub fn ensure_room(agents: &[Agent]) -> Result<(), String> {
    let full = || format!("the run has more than the limit of {MAX_AGENTS} agents");
    (agents.len() < MAX_AGENTS).then_some(()).ok_or_else(full)
}

pub fn kind(name: &str) -> AgentKind {
    match name.trim().to_ascii_uppercase().as_str() {
        "CPU" => AgentKind::Cpu,
        "GPU" => AgentKind::Gpu,
        _ => AgentKind::Other,
    }
}

/// From the object that rocpd and JSON files hold.
pub fn from_json(id: AgentId, kind: AgentKind, ordinal: u32, json: &Value) -> Agent {
    let mut properties: Vec<(String, String)> = Vec::new();
    let mut add = |name: String, value: &Value| match value {
        Value::String(text) => properties.push((name, text.clone())),
        Value::Number(number) => properties.push((name, number.to_string())),
        _ => {}
    };
    for (name, value) in json.as_object().into_iter().flatten() {
        match name.as_str() {
            "size" | "type" => {}
            "workgroup_max_dim" | "grid_max_dim" => {
                ["x", "y", "z"].iter().for_each(|axis| add(format!("{name}_{axis}"), &value[axis]));
            }
            _ => add(name.clone(), packed(name, value).as_ref().unwrap_or(value)),
        }
    }
    // ROCm prints the first eight bytes as one little-endian number.
    let byte = |index| json["uuid"]["bytes"][format!("value{index}")].as_u64().unwrap_or(0) as u8;
    let unique = u64::from_le_bytes(std::array::from_fn(byte));
    let uuid = (unique != 0).then(|| format!("GPU-{unique:016x}").as_str().into());
    Agent { uuid, ..Agent::from_properties(id, kind, ordinal, properties.into_iter().collect()) }
}

/// The number that CSV has for an object of bit fields.
fn packed(name: &str, object: &Value) -> Option<Value> {
    let (_, fields) =
        BIT_FIELDS.iter().find(|(packed, _)| *packed == name && object.is_object())?;
    let pack = |bits: u64, (field, width): &(&str, u32)| {
        bits << width | (object[field].as_u64().unwrap_or(0) % (1 << width))
    };
    Some(fields.iter().rev().fold(0, pack).into())
}
