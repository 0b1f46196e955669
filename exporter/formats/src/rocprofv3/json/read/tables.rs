//! What a process's records refer to by number.

use std::collections::BTreeSet;
use std::path::PathBuf;

use foldhash::HashMap;
use rocspan_collector::record::{Agent, AgentId, AgentKind, Interner, Registers, SideFile, Text};
use serde::Deserialize;
use serde_json::Value;

use super::account::Wholeness;
use super::markers::Markers;
use crate::att::RawName;
use crate::import::conventions;
use crate::import::json::{Item, Read, Str, Walker, Whole};
use crate::rocprofv3::agent;
use crate::rocprofv3::category::Category;

const NEEDED: [&str; 4] = ["agents", "counters", "strings", "kernel_symbols"];

#[derive(Default)]
pub struct Tables {
    seen: BTreeSet<&'static str>,
    pub pid: u32,
    pub program: Option<Text>,
    pub host: Option<Text>,
    pub agents: Vec<Agent>,
    agent_ids: HashMap<u64, AgentId>,
    pub code_objects: Vec<Loaded>,
    pub counters: HashMap<u64, Text>,
    pub kinds: Vec<Kind>,
    pub symbols: HashMap<u64, (Text, Registers)>,
    pub renamed: HashMap<u64, Text>,
    pub instructions: Vec<Text>,
    pub source_lines: Vec<Text>,
    pub side_files: Vec<SideFile>,
    pub markers: Markers,
    pub wholeness: Option<Wholeness>,
    texts: Interner,
}

/// A kind of record, with the names of its operations.
pub struct Kind {
    pub category: Category,
    pub operations: Vec<Text>,
}

#[derive(Deserialize)]
pub struct Loaded {
    pub code_object_id: Whole,
    pub agent_id: Option<Whole>,
    pub uri: String,
    pub load_base: Whole,
    pub load_size: Whole,
}

#[derive(Deserialize)]
struct Symbol<'a> {
    kernel_id: Whole,
    #[serde(default, borrow)]
    kernel_name: Str<'a>,
    #[serde(default, borrow)]
    formatted_kernel_name: Str<'a>,
    arch_vgpr_count: Option<Whole<u32>>,
    accum_vgpr_count: Option<Whole<u32>>,
    sgpr_count: Option<Whole<u32>>,
}

#[derive(Deserialize)]
struct Named<'a> {
    #[serde(alias = "id")]
    key: Whole,
    #[serde(borrow, alias = "name")]
    value: Str<'a>,
}

#[derive(Deserialize)]
struct KindNames {
    kind: String,
    operations: Vec<String>,
}

#[derive(Deserialize)]
struct AgentIds {
    id: Whole,
    r#type: Whole,
    node_id: Whole<u32>,
    logical_node_id: Option<Whole<u32>>,
    logical_node_type_id: Option<Whole<u32>>,
}

impl Tables {
    /// Whether records can be read now.
    pub fn are_whole(&self) -> bool {
        self.seen.len() == NEEDED.len()
    }

    /// A release has the handle 0 for "not known".
    pub fn agent(&self, handle: Option<Whole>) -> Option<AgentId> {
        let handle = handle?.0;
        self.agent_ids.get(&handle).copied().or((handle != 0).then_some(AgentId(handle as u32)))
    }

    pub fn read(&mut self, key: &str, json: &mut Walker) -> Read {
        self.seen.extend(NEEDED.iter().find(|needed| **needed == key));
        match key {
            "metadata" => json.object(|json, key| self.metadata(key, json)),
            "agents" => json.items(|item| self.add_agent(item)),
            "counters" => json.items(|item| add_name(&mut self.counters, item)),
            "strings" => json.object(|json, key| self.strings(key, json)),
            "code_objects" => {
                json.items(|item| item.parse().map(|code| self.code_objects.push(code)))
            }
            "kernel_symbols" => {
                json.items(|item| item.parse().map(|symbol| self.add_symbol(&symbol)))
            }
            _ => json.skip(),
        }
    }

    fn metadata(&mut self, key: &str, json: &mut Walker) -> Read {
        let filled = |text: &str| (!text.is_empty()).then(|| text.into());
        match key {
            "pid" => self.pid = json.value::<Whole<u32>>()?.0,
            "rocspan" => self.wholeness = Some(json.value()?),
            "node" => json.object(|json, key| self.metadata(key, json))?,
            "hostname" => self.host = filled(&json.value::<Option<String>>()?.unwrap_or_default()),
            "command" => {
                let command = json.value::<Value>()?;
                let program = command[0].as_str().and_then(|path| path.split_whitespace().next());
                self.program = program.and_then(|path| path.rsplit('/').next()).and_then(filled);
            }
            _ => json.skip()?,
        }
        Ok(())
    }

    fn strings(&mut self, key: &str, json: &mut Walker) -> Read {
        let mut texts = |list: &mut Vec<Text>, json: &mut Walker| {
            json.items(|item| {
                item.parse().map(|text: Str<'_>| list.push(self.texts.intern(text.trim())))
            })
        };
        match key {
            "pc_sample_instructions" => texts(&mut self.instructions, json),
            "pc_sample_comments" => texts(&mut self.source_lines, json),
            "att_filenames" | "code_object_snapshot_filenames" => json.items(|item| {
                let path: PathBuf = item.parse()?;
                self.side_files.extend(RawName::of(&path).map(|name| name.listed(&path, None)));
                Ok(())
            }),
            "buffer_records" => json.items(|item| {
                let KindNames { kind, operations } = item.parse()?;
                let operations = operations.iter().map(|name| name.as_str().into()).collect();
                self.kinds.push(Kind { category: Category::named(&kind), operations });
                Ok(())
            }),
            "marker_api" => json.items(|item| {
                let Named { key, value } = item.parse()?;
                Ok(self.markers.message(key.0, self.texts.intern(&value))?)
            }),
            "correlation_id" => json.object(|json, key| match key {
                "external" => json.items(|item| add_name(&mut self.renamed, item)),
                _ => json.skip(),
            }),
            _ => json.skip(),
        }
    }

    fn add_agent(&mut self, item: &Item<'_>) -> Read {
        let ids: AgentIds = item.parse()?;
        let id = AgentId(ids.logical_node_id.unwrap_or(ids.node_id).0);
        let kind = match ids.r#type.0 {
            1 => AgentKind::Cpu,
            2 => AgentKind::Gpu,
            _ => AgentKind::Other,
        };
        let counted = || self.agents.iter().filter(|agent| agent.kind == kind).count() as u32;
        let ordinal = ids.logical_node_type_id.map_or_else(counted, |ordinal| ordinal.0);
        agent::ensure_room(&self.agents)?;
        self.agents.push(agent::from_json(id, kind, ordinal, &item.parse()?));
        self.agent_ids.insert(ids.id.0, id);
        Ok(())
    }

    fn add_symbol(&mut self, symbol: &Symbol<'_>) {
        let names = [&symbol.formatted_kernel_name, &symbol.kernel_name];
        let Some(name) = names.into_iter().find(|name| !name.is_empty()) else { return };
        let [vgpr, accum_vgpr, sgpr] =
            [symbol.arch_vgpr_count, symbol.accum_vgpr_count, symbol.sgpr_count]
                .map(|count| count.map(|count| count.0));
        // Each GPU loads the same kernels again.
        let name = self.texts.intern(conventions::kernel_name(name));
        self.symbols.insert(symbol.kernel_id.0, (name, Registers { vgpr, accum_vgpr, sgpr }));
    }
}

fn add_name(names: &mut HashMap<u64, Text>, item: &Item<'_>) -> Read {
    let Named { key, value } = item.parse()?;
    names.insert(key.0, (*value).into());
    Ok(())
}
