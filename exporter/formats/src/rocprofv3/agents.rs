//! rocprofv3's description of an agent. A number that the source does not know is 0.

use rocspan_collector::record::{Agent, AgentId, AgentKind};
use serde_json::{Map, Value, json};

use crate::rocprofv3::cells::BIT_FIELDS;

/// In lower case, these are the names of an agent's properties and of its JSON members.
pub const COLUMNS: &str = "Node_Id Logical_Node_Id Agent_Type Cpu_Cores_Count Simd_Count \
    Cpu_Core_Id_Base Simd_Id_Base Max_Waves_Per_Simd Lds_Size_In_Kb Gds_Size_In_Kb Num_Gws \
    Wave_Front_Size Num_Xcc Cu_Count Array_Count Num_Shader_Banks Simd_Arrays_Per_Engine \
    Cu_Per_Simd_Array Simd_Per_Cu Max_Slots_Scratch_Cu Gfx_Target_Version Vendor_Id Device_Id \
    Location_Id Domain Drm_Render_Minor Num_Sdma_Engines Num_Sdma_Xgmi_Engines \
    Num_Sdma_Queues_Per_Engine Num_Cp_Queues Max_Engine_Clk_Ccompute Max_Engine_Clk_Fcompute \
    Sdma_Fw_Version Fw_Version Capability Cu_Per_Engine Max_Waves_Per_Cu Family_Id \
    Workgroup_Max_Size Grid_Max_Size Local_Mem_Size Hive_Id Gpu_Id Workgroup_Max_Dim_X \
    Workgroup_Max_Dim_Y Workgroup_Max_Dim_Z Grid_Max_Dim_X Grid_Max_Dim_Y Grid_Max_Dim_Z Name \
    Vendor_Name Product_Name Model_Name";

/// Each column's name in lower case, with its value: a whole number or a string.
pub fn facts(agent: &Agent) -> impl Iterator<Item = (String, Value)> {
    COLUMNS.split(' ').map(str::to_ascii_lowercase).map(|name| {
        let given = agent.properties.get(&name);
        let number = given.and_then(|text| text.parse::<u64>().ok());
        let value = match name.as_str() {
            "node_id" => number.unwrap_or(agent.id.0.into()).into(),
            "logical_node_id" => agent.id.0.into(),
            "agent_type" => ["UNK", "CPU", "GPU"][type_number(agent.kind)].into(),
            "name" => agent.name.as_str().into(),
            "product_name" => agent.product.as_str().into(),
            "vendor_name" | "model_name" => given.unwrap_or_default().into(),
            _ => number.unwrap_or(0).into(),
        };
        (name, value)
    })
}

/// How JSON records refer to an agent. 0 is none.
pub fn handle(agent: Option<AgentId>) -> u64 {
    agent.map_or(0, |agent| u64::from(agent.0) + 1)
}

pub fn to_json(agent: &Agent) -> Value {
    let is_gpu = agent.kind == AgentKind::Gpu;
    let unique = agent.uuid.as_ref().and_then(|uuid| uuid.strip_prefix("GPU-"));
    let unique = unique.and_then(|hex| u128::from_str_radix(hex, 16).ok()).unwrap_or(0);
    let uuid = (0..).zip(unique.to_le_bytes()).map(|(n, byte)| (format!("value{n}"), byte.into()));
    let mut object = json!({
        "size": 312, "id": {"handle": handle(Some(agent.id))}, "type": type_number(agent.kind),
        "logical_node_type_id": agent.ordinal,
        "gpu_index": if is_gpu { agent.ordinal.into() } else { -1i64 },
        "runtime_visibility": {"hsa": 1, "hip": 1, "rccl": 1, "rocdecode": 1},
        "uuid": {"bytes": uuid.collect::<Map<_, _>>()},
        "mem_banks_count": 0, "mem_banks": [], "caches_count": 0, "caches": [],
        "io_links_count": 0, "io_links": [],
    });
    for (name, value) in facts(agent).filter(|(name, _)| name != "agent_type") {
        if let Some((_, fields)) = BIT_FIELDS.iter().find(|(packed, _)| *packed == name) {
            let mut bits = value.as_u64().unwrap_or(0);
            for (field, width) in *fields {
                object[&name][field] = (bits % (1 << width)).into();
                bits >>= width;
            }
        } else if let Some((limit, axis)) = name.split_once("_dim_") {
            object[format!("{limit}_dim")][axis] = value;
        } else {
            object[name] = value;
        }
    }
    object
}

fn type_number(kind: AgentKind) -> usize {
    match kind {
        AgentKind::Other => 0,
        AgentKind::Cpu => 1,
        AgentKind::Gpu => 2,
    }
}
