//! The lists that JSON records refer to by number: agents, functions, kernels, counters and so on.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use rocspan_collector::kernel_name::KernelName;
use rocspan_collector::record::{
    Agent, AgentId, AgentKind, CodeObject, Correlation, Direction, Kernel, Sample, SideContent,
    Text,
};
use serde_json::{Value, json};

use super::host_functions::{self, HostFunctions};
use crate::rocprofv3::rows::{Dispatch, Row};
use crate::rocprofv3::vocabulary::{KINDS, descriptor};
use crate::rocprofv3::{NameForm, agents, truncated_descriptor};

/// Kernels and code objects stand at the index of their ID, so a larger ID than this is not kept.
const LARGEST_ID: u64 = 1 << 18;
/// Above any correlation ID, and still exact in JavaScript.
const SPARE_KEYS: Correlation = 1 << 52;

/// Numbers things from 0 in the order in which they are met.
struct Numbered<T>(HashMap<T, usize>);

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Eq + std::hash::Hash> Numbered<T> {
    fn number(&mut self, thing: T) -> usize {
        let next = self.0.len();
        *self.0.entry(thing).or_insert(next)
    }

    fn in_order(&self) -> impl Iterator<Item = &T> {
        self.0
            .iter()
            .map(|(thing, number)| (number, thing))
            .collect::<BTreeMap<_, _>>()
            .into_values()
    }
}

impl Numbered<String> {
    fn of(&mut self, name: &str) -> usize {
        self.0.get(name).copied().unwrap_or_else(|| self.number(name.into()))
    }
}

/// The kinds of record, and the operations of each.
struct Names(Numbered<String>, Vec<Numbered<String>>);

impl Default for Names {
    fn default() -> Self {
        let numbered =
            |names: &[&str]| Numbered(names.iter().map(|&it| it.into()).zip(0..).collect());
        Self(numbered(&KINDS.map(|(kind, _)| kind)), KINDS.map(|(_, all)| numbered(all)).into())
    }
}

#[derive(Default)]
pub struct Catalogue {
    form: NameForm,
    /// The texts that kernels were called after.
    new_names: Numbered<Text>,
    names: Names,
    agents: BTreeMap<AgentId, Agent>,
    /// By the ID that the source gave, and the name: the ID in this file.
    kernel_ids: HashMap<(u64, Text), u64>,
    symbols: BTreeMap<u64, (Kernel, KernelName)>,
    code_objects: BTreeMap<u64, CodeObject>,
    host_functions: HostFunctions,
    counters: Numbered<(AgentId, Text)>,
    /// With their source lines.
    instructions: Numbered<[Option<Text>; 2]>,
    thread_traces: Vec<Text>,
    snapshots: BTreeMap<u64, Text>,
    /// One bit for each ID that a marker has taken.
    marker_keys: HashMap<u64, u64>,
    spare_keys: u64,
}

impl Catalogue {
    pub fn new(form: NameForm) -> Self {
        Self { form, ..Self::default() }
    }

    pub fn note(&mut self, row: &Row<'_>) {
        match row {
            Row::Agent(agent) => drop(self.agents.insert(agent.id, (*agent).clone())),
            Row::Dispatch(dispatch) => self.imply(Some(dispatch.placement.agent), false),
            Row::Copy { copy, .. } => {
                use Direction::{DeviceToHost, HostToDevice, HostToHost};
                self.imply(copy.source, matches!(copy.direction, HostToHost | HostToDevice));
                self.imply(copy.destination, matches!(copy.direction, HostToHost | DeviceToHost));
            }
            Row::CodeObject(code) if code.id <= LARGEST_ID => {
                self.code_objects.insert(code.id, (*code).clone());
            }
            Row::SideFile(file) => match file.content {
                SideContent::RawThreadTrace { .. } => self.thread_traces.push(file.name.clone()),
                SideContent::CodeObject { id: id @ ..=LARGEST_ID } => {
                    self.snapshots.insert(id, file.name.clone());
                }
                SideContent::CodeObject { .. } => {}
            },
            Row::Call { call, .. } => self.host_functions.note_call(call),
            Row::Marker { .. }
            | Row::Memory { .. }
            | Row::Sample(_)
            | Row::CodeObject(_)
            | Row::Loss { .. } => {}
        }
    }

    /// Lists an agent that was never introduced, so that its handle can be looked up.
    fn imply(&mut self, agent: Option<AgentId>, is_host: bool) {
        if let Some(id) = agent.filter(|id| !self.agents.contains_key(id)) {
            let kind = if is_host { AgentKind::Cpu } else { AgentKind::Gpu };
            let ordinal = self.agents.values().filter(|agent| agent.kind == kind).count() as u32;
            self.agents.insert(id, Agent { id, kind, ordinal, ..Agent::default() });
        }
    }

    /// Of a kind and of its operation.
    pub fn numbers(&mut self, kind: &str, operation: &str) -> (usize, usize) {
        let Names(kinds, operations) = &mut self.names;
        let kind = kinds.of(kind);
        operations.resize_with(kinds.0.len(), Default::default);
        (kind, operations[kind].of(operation))
    }

    /// A marker's text is looked up by its ID, so one without an ID of its own gets a spare.
    pub fn marker_key(&mut self, id: Correlation) -> Correlation {
        let (taken, bit) = (self.marker_keys.entry(id / 64).or_default(), 1 << (id % 64));
        if id != 0 && *taken & bit == 0 {
            *taken |= bit;
            return id;
        }
        self.spare_keys += 1;
        SPARE_KEYS + self.spare_keys
    }

    /// The kernel's ID: the source's, unless that is out of range or another kernel has it.
    pub fn symbol(&mut self, dispatch: &Dispatch<'_>) -> u64 {
        let (given, kernel) = (dispatch.kernel_id, dispatch.kernel);
        let id = *self.kernel_ids.entry((given, kernel.name.clone())).or_insert_with(|| {
            let is_free = given <= LARGEST_ID && !self.symbols.contains_key(&given);
            let id =
                if is_free { given } else { self.symbols.keys().next_back().unwrap_or(&0) + 1 };
            self.symbols.insert(id, (kernel.clone(), dispatch.name.clone()));
            id
        });
        self.host_functions.note_dispatch(dispatch.head.correlation, id);
        id
    }

    /// A dispatch's external ID, by which its new name is looked up. It is 0 if it has none.
    pub fn new_name(&mut self, dispatch: &Dispatch<'_>) -> usize {
        let shown = &dispatch.shown;
        if shown.is_renamed { self.new_names.number(shown.text.clone()) + 1 } else { 0 }
    }

    pub fn counter(&mut self, agent: AgentId, name: &Text) -> usize {
        self.counters.number((agent, name.clone())) + 1
    }

    /// -1 where there is nothing to say of it.
    pub fn instruction(&mut self, sample: &Sample) -> i64 {
        match [&sample.instruction, &sample.source_line] {
            [None, None] => -1,
            texts => self.instructions.number(texts.map(Clone::clone)) as i64,
        }
    }

    pub fn write_agents_and_counters(&self, out: &mut Vec<u8>) -> io::Result<()> {
        array(out, "agents", self.agents.values().map(agents::to_json))?;
        let counters = self.counters.in_order().zip(1..).map(|((agent, name), id)| {
            json!({
                "agent_id": {"handle": agents::handle(Some(*agent))}, "id": {"handle": id},
                "is_constant": 0, "is_derived": 0, "name": name.as_str(), "description": "",
                "block": "", "expression": "", "dimensions": [], "instances": [],
            })
        });
        array(out, "counters", counters)
    }

    pub fn write_strings(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let Names(kinds, operations) = &self.names;
        let kinds = kinds.in_order().zip(operations).map(|(kind, operations)| {
            json!({"kind": kind, "operations": operations.in_order().collect::<Vec<_>>()})
        });
        array(out, "buffer_records", kinds)?;
        let new_names = self.new_names.in_order().zip(1..);
        let new_names: Value =
            new_names.map(|(it, key)| json!({"key": key, "value": it.as_str()})).collect();
        write!(out, r#","callback_records":[],"correlation_id":{{"external":{new_names}}}"#)?;
        write!(out, r#","counters":{{"dimension_ids":[]}}"#)?;
        let text = |text: Option<&Text>| Value::from(text.map_or("", Text::as_str));
        for (part, name) in ["pc_sample_instructions", "pc_sample_comments"].iter().enumerate() {
            array(out, name, self.instructions.in_order().map(|it| text(it[part].as_ref())))?;
        }
        array(out, "att_filenames", self.thread_traces.iter().map(Some).map(text))?;
        array(out, "code_object_snapshot_filenames", by_index(&self.snapshots).map(|it| text(it.1)))
    }

    pub fn write_symbols(&self, out: &mut Vec<u8>) -> io::Result<()> {
        array(out, "code_objects", by_index(&self.code_objects).map(|(_, it)| code_object(it)))?;
        let symbol = |id, listed: Option<&(Kernel, KernelName)>| {
            let code = listed.and_then(|(kernel, _)| kernel.code_object_id);
            let code = code.filter(|id| self.code_objects.contains_key(id));
            kernel_symbol(id, listed, code.unwrap_or(0), self.form)
        };
        array(out, "kernel_symbols", by_index(&self.symbols).map(|(id, it)| symbol(id, it)))?;
        let functions = self.host_functions.addresses.iter();
        let functions =
            functions.map(|(id, address)| (*address, symbol(*id, self.symbols.get(id))));
        let functions = functions.filter(|(_, symbol)| symbol["code_object_id"] != 0);
        // These too stand at the index of their ID, which is never 0.
        let functions = [(0, symbol(0, None))].into_iter().chain(functions).zip(0..);
        let functions =
            functions.map(|((address, it), id)| host_functions::to_json(id, address, &it));
        array(out, "host_functions", functions)
    }
}

/// Every index up to the last, with what stands there.
fn by_index<T>(things: &BTreeMap<u64, T>) -> impl Iterator<Item = (u64, Option<&T>)> {
    (0..=things.keys().next_back().copied().unwrap_or(0)).map(|id| (id, things.get(&id)))
}

/// A member that follows another.
fn array(out: &mut Vec<u8>, name: &str, elements: impl Iterator<Item = Value>) -> io::Result<()> {
    write!(out, r#","{name}":"#)?;
    Ok(serde::Serializer::collect_seq(&mut serde_json::Serializer::new(out), elements)?)
}

fn code_object(listed: Option<&CodeObject>) -> Value {
    let code = listed.cloned().unwrap_or_default();
    let storage = ["file:", "memory:"].iter().position(|scheme| code.uri.starts_with(scheme));
    json!({
        "size": listed.map_or(0, |_| 88), "code_object_id": code.id, "uri": code.uri.as_str(),
        "agent_id": {"handle": agents::handle(code.agent)}, "load_base": code.load_address,
        "load_size": code.load_bytes, "load_delta": code.load_address,
        "storage_type": storage.map_or(0, |index| index + 1),
    })
}

fn kernel_symbol(
    id: u64,
    listed: Option<&(Kernel, KernelName)>,
    code: u64,
    form: NameForm,
) -> Value {
    let kernel = listed.map(|(kernel, _)| kernel.clone()).unwrap_or_default();
    let [formatted, full] = [form, NameForm::Demangled]
        .map(|form| listed.map(|(kernel, name)| form.of(&kernel.name, name)).unwrap_or_default());
    let with = |name: &str, ending| listed.map(|_| format!("{name}{ending}")).unwrap_or_default();
    let count = |count: Option<u32>| count.unwrap_or(0);
    json!({
        "size": listed.map_or(0, |_| 88), "kernel_id": listed.map_or(0, |_| id),
        "code_object_id": code, "kernel_name": with(&kernel.name, ".kd"), "kernel_object": 0,
        "kernarg_segment_size": 0, "kernarg_segment_alignment": 0,
        "group_segment_size": count(kernel.lds_bytes),
        "private_segment_size": count(kernel.scratch_bytes),
        "sgpr_count": count(kernel.registers.sgpr),
        "arch_vgpr_count": count(kernel.registers.vgpr),
        "accum_vgpr_count": count(kernel.registers.accum_vgpr),
        "kernel_code_entry_byte_offset": 0, "kernel_address": {"handle": 0},
        "formatted_kernel_name": &*formatted,
        "truncated_kernel_name": with(&truncated_descriptor(&full), ""),
        "demangled_kernel_name": with(&descriptor(&full), ""),
    })
}
