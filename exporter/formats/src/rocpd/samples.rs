//! PC samples, which schema 3.1 added.

use rocspan_collector::record::{Event, Interner, Sample, WaveState};
use rocspan_wire::sdk::{INSTRUCTION_TYPES, STALL_REASONS};

use super::database::Tables;
use super::info::Info;
use crate::import::InputError;
use crate::import::importer::Importer;

pub fn read(tables: &Tables, info: &Info, importer: &mut Importer<'_>) -> Result<(), InputError> {
    if !tables.has("rocpd_gpu_pc_sample")? {
        return Ok(());
    }
    // Instructions are there only if rocprofv3 was asked to decode them.
    let code = match tables.has("rocpd_disassembly_data")? {
        true => {
            "SELECT code_object_id, code_object_offset, instruction, comment
            FROM {rocpd_disassembly_data} GROUP BY 1, 2"
        }
        false => {
            "SELECT NULL AS code_object_id, NULL AS code_object_offset, '' AS instruction, '' AS comment"
        }
    };
    let sql = format!(
        "SELECT s.pid, s.timestamp, s.correlation_id, s.dispatch_id, s.exec_mask, code_object_id,
        code_object_offset, d.instruction, d.comment, s.wave_issued, s.inst_type, s.stall_reason,
        s.wave_count FROM {{rocpd_gpu_pc_sample}} s
        LEFT JOIN ({code}) d USING (code_object_id, code_object_offset)"
    );
    let mut texts = Interner::default();
    tables.each_row(&sql, |row| {
        let [instruction, source_line] = [7, 8].map(|column| {
            Some(texts.intern(row.text(column).trim())).filter(|text| !text.is_empty())
        });
        let mut word = |words: &[&str], number: Option<usize>| {
            texts.intern(number.and_then(|number| words.get(number).copied()).unwrap_or("UNKNOWN"))
        };
        let wave = match row.maybe::<u64>(9)? {
            Some(issued) => Some(WaveState {
                issued: issued != 0,
                instruction_type: word(&INSTRUCTION_TYPES, row.maybe(10)?),
                stall_reason: word(&STALL_REASONS, row.maybe(11)?),
                wave_count: row.maybe(12)?.unwrap_or(0),
                ..WaveState::default()
            }),
            None => None,
        };
        let sample = Sample {
            time: row.time(1)?,
            correlation: row.maybe(2)?.unwrap_or(0),
            dispatch_id: row.maybe(3)?.unwrap_or(0),
            exec_mask: row.maybe(4)?.unwrap_or(0),
            location: row.maybe(5)?.zip(row.maybe(6)?),
            instruction,
            source_line,
            place: None,
            wave,
        };
        Ok(importer.push(info.process(row.whole(0)?)?, Event::Sample(Box::new(sample)))?)
    })
}
