//! The agents of a run, and the cells that refer to them.

use rocspan_collector::record::{Agent, AgentId, AgentKind};

use super::table::{Column, Table};
use crate::import::{InputError, number};
use crate::rocprofv3::agent;

#[derive(Clone, Default)]
pub struct Agents(pub Vec<Agent>);

impl Agents {
    /// Takes the current row of a table of agents.
    pub fn take(&mut self, table: &Table<'_>) -> Result<(), InputError> {
        let id = table.required("Logical_Node_Id").or_else(|_| table.required("Node_Id"))?;
        let kind = agent::kind(&table.text(table.required("Agent_Type")?));
        // A network card is no node of the driver's, and no row refers to it.
        if kind == AgentKind::Other && table.bytes(id).trim_ascii().is_empty() {
            return Ok(());
        }
        let id = AgentId(table.whole(id)?);
        let columns = table.columns().filter(|(_, name)| !name.is_empty());
        let properties = columns.map(|(column, name)| {
            let text = table.text(column);
            let plain = number::whole(text.as_bytes(), table.csv.header.delimiter);
            let value = plain.map_or_else(|_| text.trim().to_owned(), |n| n.to_string());
            (name.to_ascii_lowercase().replace([' ', '-'], "_"), value)
        });
        if !self.0.iter().any(|known| known.id == id) {
            self.add(Agent::from_properties(id, kind, 0, properties.collect()), table)?;
        }
        Ok(())
    }

    /// Numbers the agents of each kind, once all are taken.
    pub fn number(&mut self) {
        self.0.sort_by_key(|agent| agent.id);
        for index in 0..self.0.len() {
            let earlier = self.0[..index].iter().filter(|agent| agent.kind == self.0[index].kind);
            self.0[index].ordinal = earlier.count() as u32;
        }
    }

    /// From `4`, `Agent 4` or `GPU 0`; `None` from an empty cell.
    pub fn in_cell(
        &mut self,
        table: &Table<'_>,
        column: Column,
    ) -> Result<Option<AgentId>, InputError> {
        let cell = table.bytes(column).trim_ascii();
        // For "none", `rocpd convert` writes a quotation mark.
        if matches!(cell, b"" | b"\"") {
            return Ok(None);
        }
        let (word, digits) = cell.split_at(cell.iter().position(u8::is_ascii_digit).unwrap_or(0));
        let number = number::whole(digits, table.csv.header.delimiter).ok();
        let number = number.and_then(|number| u32::try_from(number).ok());
        let number = number.ok_or_else(|| table.bad_cell(column, "names no agent"))?;
        let kind = match word.trim_ascii() {
            word if word.eq_ignore_ascii_case(b"GPU") => AgentKind::Gpu,
            word if word.eq_ignore_ascii_case(b"CPU") => AgentKind::Cpu,
            _ => return Ok(Some(self.numbered(number))),
        };
        if let Some(known) = self.0.iter().find(|a| a.kind == kind && a.ordinal == number) {
            return Ok(Some(known.id));
        }
        let id = AgentId(agent::UNLISTED + self.0.len() as u32);
        self.add(Agent { id, kind, ordinal: number, ..Agent::default() }, table)?;
        Ok(Some(id))
    }

    /// With `-A absolute`, it is the driver's number. Nothing in the files says so.
    fn numbered(&self, number: u32) -> AgentId {
        let is_node = |it: &&Agent| it.properties.get("node_id") == Some(&number.to_string());
        let listed = self.0.iter().find(|agent| agent.id.0 == number);
        listed.or_else(|| self.0.iter().find(is_node)).map_or(AgentId(number), |agent| agent.id)
    }

    fn add(&mut self, agent: Agent, table: &Table<'_>) -> Result<(), InputError> {
        agent::ensure_room(&self.0).map_err(|cause| table.error(cause))?;
        self.0.push(agent);
        Ok(())
    }
}
