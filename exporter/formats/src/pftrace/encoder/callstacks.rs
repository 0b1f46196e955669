//! Interns stacks, their frames, and the frames' names.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use rocspan_collector::record::{Frame, Stack, Text};
use rocspan_protos::{self as protos, InternedData, InternedString};

use super::BYTES_PER_ENTRY;

#[derive(Default)]
pub struct Callstacks {
    stacks: HashMap<Stack, u64>,
    frames: HashMap<Arc<Frame>, u64>,
    functions: HashMap<Text, u64>,
    files: HashMap<Text, u64>,
    /// A binary and its path have the same ID.
    binaries: HashMap<Text, u64>,
    /// About what these keep in memory.
    pub bytes: usize,
}

impl Callstacks {
    /// The stack's ID. What is new about it is added to `fresh`.
    #[inline]
    pub fn intern(&mut self, stack: &Stack, fresh: &mut Option<InternedData>) -> u64 {
        let known = self.stacks.get(stack).copied();
        known.unwrap_or_else(|| self.introduce(stack, fresh.get_or_insert_default()))
    }

    fn introduce(&mut self, stack: &Stack, fresh: &mut InternedData) -> u64 {
        let frame_ids = stack.frames().iter().map(|frame| self.frame(frame, fresh)).collect();
        let iid = number(&mut self.stacks, stack);
        self.bytes += size_of_val(stack.frames()) + 2 * BYTES_PER_ENTRY;
        fresh.callstacks.push(protos::Callstack { iid: Some(iid), frame_ids });
        iid
    }

    fn frame(&mut self, frame: &Arc<Frame>, fresh: &mut InternedData) -> u64 {
        if let Some((known, &iid)) = self.frames.get_key_value(frame) {
            // An equal frame is another in memory, which its stack keeps alive.
            self.bytes += if Arc::ptr_eq(known, frame) { 0 } else { size_of::<Frame>() };
            return iid;
        }
        let Frame { function, file, line, address } = &**frame;
        let mapping_id = address.as_ref().map(|address| {
            let known = self.binaries.len() as u64;
            let iid = text(&mut self.binaries, &mut fresh.mapping_paths, &address.binary);
            if iid > known {
                fresh.mappings.push(protos::Mapping { iid: Some(iid), path_string_ids: vec![iid] });
            }
            iid
        });
        let iid = number(&mut self.frames, frame);
        self.bytes += frame.bytes() + BYTES_PER_ENTRY;
        let frame = protos::Frame {
            iid: Some(iid),
            function_name_id: Some(text(&mut self.functions, &mut fresh.function_names, function)),
            mapping_id,
            rel_pc: address.as_ref().map(|address| address.offset),
            source_path_iid: file
                .as_ref()
                .map(|it| text(&mut self.files, &mut fresh.source_paths, it)),
            line_number: *line,
        };
        fresh.frames.push(frame);
        iid
    }
}

/// Gives a new key the next ID.
fn number<K: Clone + Eq + Hash>(table: &mut HashMap<K, u64>, key: &K) -> u64 {
    let iid = table.len() as u64 + 1;
    table.insert(key.clone(), iid);
    iid
}

fn text(table: &mut HashMap<Text, u64>, fresh: &mut Vec<InternedString>, text: &Text) -> u64 {
    table.get(text).copied().unwrap_or_else(|| {
        let iid = number(table, text);
        fresh.push(InternedString { iid: Some(iid), text: Some(text.as_bytes().into()) });
        iid
    })
}
