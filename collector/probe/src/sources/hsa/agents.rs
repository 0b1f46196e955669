//! The CPUs and GPUs that HSA knows, and their memory pools.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock};

use rocspan_wire::records::{self, NO_AGENT, push_pair};

use super::api::{self, Handle, SUCCESS};
use crate::base::{output, sys};

const DEVICE: u32 = 17;
const DEVICE_GPU: u32 = 1;
const DRIVER_NODE_ID: u32 = 0xa004;
const TIMESTAMP_FREQUENCY: u32 = 3;

/// The attributes of `hsa_agent_get_info` that are recorded.
const TEXTS: [(&str, u32); 4] =
    [("name", 0), ("vendor_name", 1), ("product_name", 0xa009), ("uuid", 0xa011)];
const NUMBERS: [(&str, u32); 14] = [
    ("device", DEVICE),
    ("wave_front_size", 6),
    ("workgroup_max_size", 8),
    ("grid_max_size", 10),
    ("device_id", 0xa000),
    ("cu_count", 0xa002),
    ("max_engine_clk_fcompute", 0xa003),
    ("location_id", 0xa006),
    ("max_waves_per_cu", 0xa00a),
    ("simd_per_cu", 0xa00b),
    ("num_shader_banks", 0xa00c),
    ("simd_arrays_per_engine", 0xa00d),
    ("domain", 0xa00f),
    ("num_xcc", 0xa111),
];

#[derive(Clone, Copy)]
pub struct Agent {
    pub handle: Handle,
    pub node: u32,
    pub is_gpu: bool,
}

impl Agent {
    pub const NONE: Self = Self { handle: 0, node: NO_AGENT, is_gpu: false };
}

struct System {
    agents: Vec<(Agent, Vec<Handle>)>,
}

static SYSTEM: RwLock<System> = RwLock::new(System { agents: Vec::new() });
static TICKS_PER_SECOND: AtomicU64 = AtomicU64::new(1);

fn with_system<T>(read: impl FnOnce(&System) -> T) -> T {
    read(&SYSTEM.read().unwrap_or_else(PoisonError::into_inner))
}

pub fn discover() {
    let (mut handles, mut ticks_per_second) = (Vec::new(), 0);
    // SAFETY: the visitor takes this vector, and the frequency is 64 bits wide.
    unsafe {
        api::hsa_iterate_agents(api::list, &mut handles);
        api::hsa_system_get_info(TIMESTAMP_FREQUENCY, &mut ticks_per_second);
    }
    let with_pools = |handle| {
        let mut pools = Vec::new();
        // SAFETY: the visitor takes this vector.
        unsafe { api::hsa_amd_agent_iterate_memory_pools(handle, api::list, &mut pools) };
        let node = number(handle, DRIVER_NODE_ID).unwrap_or(NO_AGENT);
        (Agent { handle, node, is_gpu: number(handle, DEVICE) == Some(DEVICE_GPU) }, pools)
    };
    let agents = handles.into_iter().map(with_pools).collect();
    *SYSTEM.write().unwrap_or_else(PoisonError::into_inner) = System { agents };
    TICKS_PER_SECOND.store(ticks_per_second, Relaxed);
}

/// Tells the session about the agents, if HSA is up. It is one record, since the ordinal of each
/// depends on the others.
pub fn describe() {
    if !api::is_active() {
        return;
    }
    let _asking = api::Asking::begin();
    let mut tail = Vec::new();
    for name in ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"] {
        push_pair(&mut tail, name, std::env::var(name).unwrap_or_default().as_bytes());
    }
    for agent in with_system(|system| system.agents.iter().map(|it| it.0).collect::<Vec<_>>()) {
        push_pair(&mut tail, "node", agent.node.to_string().as_bytes());
        for (name, attribute) in TEXTS {
            let text = attribute_of(agent.handle, attribute);
            text.inspect(|text| push_pair(&mut tail, name, sys::until_nul(text)));
        }
        for (name, attribute) in NUMBERS {
            let value = number(agent.handle, attribute);
            value.inspect(|value| push_pair(&mut tail, name, value.to_string().as_bytes()));
        }
    }
    output::emit(&records::Agents {}, &tail);
}

pub fn find(handle: Handle) -> Option<Agent> {
    with_system(|system| system.agents.iter().map(|it| it.0).find(|agent| agent.handle == handle))
}

pub fn node(handle: Handle) -> u32 {
    find(handle).map_or(NO_AGENT, |agent| agent.node)
}

pub fn is_gpu(node: u32) -> bool {
    with_system(|system| system.agents.iter().any(|(agent, _)| agent.node == node && agent.is_gpu))
}

/// The node that a memory pool or region belongs to.
pub fn node_of_pool(pool: Handle) -> u32 {
    with_system(|system| {
        let owner = system.agents.iter().find(|(_, pools)| pools.contains(&pool));
        owner.map_or(NO_AGENT, |(agent, _)| agent.node)
    })
}

/// HSA's timestamps in nanoseconds.
#[inline]
pub fn to_nanoseconds(ticks: [u64; 2]) -> [u64; 2] {
    match TICKS_PER_SECOND.load(Relaxed) {
        1_000_000_000 => ticks,
        rate => ticks.map(|t| (u128::from(t) * 1_000_000_000 / u128::from(rate.max(1))) as u64),
    }
}

fn number(agent: Handle, attribute: u32) -> Option<u32> {
    attribute_of(agent, attribute)?.first_chunk().copied().map(u32::from_ne_bytes)
}

fn attribute_of(agent: Handle, attribute: u32) -> Option<[u8; 64]> {
    #[repr(align(8))]
    struct Value([u8; 64]);
    let mut value = Value([0; 64]);
    // SAFETY: none of the attributes above is longer than 64 bytes.
    let status = unsafe { api::hsa_agent_get_info(agent, attribute, (&raw mut value).cast()) };
    (status == SUCCESS).then_some(value.0)
}
