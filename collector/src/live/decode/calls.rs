//! Calls: their names, and their arguments as text.

use std::ops::Range;

use foldhash::HashMap;
use rocspan_wire::functions::{self, Argument, HSA_CORE, HipFunction, Kind};
use rocspan_wire::records::{Enter, Exit, MAX_TAIL, NO_RESULT, Replay};
use rocspan_wire::roles::Role;
use rocspan_wire::sdk::{RCCL_REDUCTIONS, RCCL_TYPES};

use super::collectives;
use super::held::{SMALL, Texts};
use super::streams::Streams;
use super::transfers::{TransferRequest, Transferring};
use crate::cache::Cache;
use crate::record::{Call, Domain, Fields, FieldsBuilder, GraphNode, Interval, Nanos, Text, Tid};

/// How many lists of arguments are remembered with their text.
const MAX_CACHED: usize = 1 << 14;
/// Far more functions than all releases have together.
const MAX_DEFINED: usize = 1 << 12;
/// No function has a longer name, or a longer line in a table.
const MAX_NAME: usize = 256;
const MAX_LINE: usize = 2 << 10;
const COPY_KINDS: [&str; 5] =
    ["HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default"];

#[derive(Default)]
struct Function {
    name: Text,
    domain: Domain,
    has_result: bool,
    arguments: Vec<Argument<Box<str>>>,
    /// Where the last of them ends, where those lie whose text depends on their bytes alone, and
    /// where its streams begin.
    argument_bytes: usize,
    plain: Vec<Range<usize>>,
    streams: Vec<usize>,
    /// Set if it asks for a copy or a fill.
    transfer: Option<Transferring>,
}

impl From<HipFunction<&str>> for Function {
    fn from(function: HipFunction<&str>) -> Self {
        // RCCL is the only library besides HIP and HSA whose calls the probe records.
        let domain = Domain::of(function.name).unwrap_or(Domain::Rccl);
        let owned = |it: Argument<&str>| Argument {
            name: it.name.into(),
            kind: it.kind,
            offset: it.offset,
        };
        let (mut plain, mut streams) = (Vec::<Range<usize>>::new(), Vec::new());
        for Argument { kind, offset, .. } in function.arguments() {
            match (kind, plain.last_mut()) {
                (Kind::Stream, _) => streams.push(offset),
                (Kind::Text | Kind::Out | Kind::Config, _) => {}
                (_, Some(last)) if last.end == offset => last.end += kind.bytes(),
                _ => plain.push(offset..offset + kind.bytes()),
            }
        }
        Self {
            argument_bytes: function.argument_bytes(),
            plain,
            streams,
            name: function.name.into(),
            has_result: !domain.is_hsa(),
            domain,
            arguments: function.arguments().map(owned).collect(),
            transfer: Transferring::of(function),
        }
    }
}

/// A call that has not returned.
pub struct OpenCall {
    call: Call,
    function: usize,
    request: Option<Box<TransferRequest>>,
}

impl OpenCall {
    pub fn so_far(&self) -> &Call {
        &self.call
    }

    /// Adds to the arguments of a graph's launch which graph that is.
    pub fn name_graph(&mut self, replay: &Replay, texts: &mut Texts) {
        if self.call.role() == Role::GraphLaunch && self.call.args.get(GraphNode::ID).is_none() {
            let mut args = FieldsBuilder::default();
            self.call.args.iter().for_each(|(name, value)| args.push(name, value));
            args.push(GraphNode::ID, replay.graph);
            args.push(GraphNode::NODES, replay.nodes);
            self.call.args = texts.fields(args);
        }
    }

    pub fn cut_at(self, time: Nanos) -> Call {
        let time = Interval::new(self.call.time.start, time).forward();
        Call { time, unfinished: true, ..self.call }
    }
}

#[derive(Default)]
pub struct Calls {
    functions: Vec<Function>,
    /// For each function that is in no table: its index in `functions`, by its number in records.
    defined: HashMap<u32, usize>,
    /// Programs repeat their calls, and finding a list is much quicker than formatting it.
    cache: Cache<Vec<u8>, Fields, MAX_CACHED>,
    /// The buffer in which a key of the cache is built.
    key: Vec<u8>,
}

impl Calls {
    pub fn new() -> Self {
        let hsa = functions::hsa().enumerate().map(|(index, (name, has_result))| {
            let domain = if index < HSA_CORE { Domain::Hsa } else { Domain::HsaAmd };
            Function { name: name.into(), domain, has_result, ..Function::default() }
        });
        let others = functions::hip().chain(functions::rccl_exports());
        let functions = hsa.chain(others.map(Function::from)).collect();
        Self { functions, ..Self::default() }
    }

    /// Adds a function that is in no table, from the line that describes it. The calls of one that
    /// is not taken count as damaged.
    pub fn define(&mut self, number: u32, line: &[u8]) {
        let Ok(line) = str::from_utf8(line) else { return };
        let function = HipFunction::from_line(number, line);
        let is_sound = line.len() <= MAX_LINE
            && function.name.len() <= MAX_NAME
            && function.arguments().all(|argument| argument.offset < MAX_TAIL);
        if is_sound && !self.defined.contains_key(&number) && self.defined.len() < MAX_DEFINED {
            self.defined.insert(number, self.functions.len());
            self.functions.push(function.into());
        }
    }

    pub fn enter(
        &mut self,
        thread: Tid,
        enter: Enter,
        tail: &[u8],
        streams: &mut Streams,
        texts: &mut Texts,
    ) -> Option<OpenCall> {
        let index = self.defined.get(&enter.function).map_or(enter.function as usize, |it| *it);
        let function = self.functions.get(index)?;
        let (bytes, rest) = tail.split_at_checked(enter.argument_bytes as usize)?;
        let mut stream = |handle| streams.number(handle, thread, enter.time).unwrap_or_default();
        if bytes.len() < function.argument_bytes {
            return None;
        }
        let args = if function.domain == Domain::Rccl && index == enter.function as usize {
            // What follows its arguments has its number, so no such call is like an earlier one.
            let mut args = format(&function.arguments, bytes, &[], stream);
            collectives::add_to_arguments(rest, &mut args);
            texts.fields(args)
        } else if function.arguments.is_empty() {
            Fields::default()
        } else {
            self.key.clear();
            self.key.extend_from_slice(&enter.function.to_ne_bytes());
            for part in &function.plain {
                self.key.extend_from_slice(&bytes[part.clone()]);
            }
            for &at in &function.streams {
                self.key.extend_from_slice(&stream(number(&bytes[at..at + 8])).to_ne_bytes());
            }
            self.key.extend_from_slice(rest);
            self.cache.get(&self.key).cloned().unwrap_or_else(|| {
                let args = texts.fields(format(&function.arguments, bytes, rest, stream));
                if self.key.len() + args.bytes() <= SMALL {
                    self.cache.entry(self.key.clone()).insert_entry(args.clone());
                }
                args
            })
        };
        let call = Call {
            thread,
            time: Interval::at(enter.time),
            domain: function.domain.clone(),
            name: function.name.clone(),
            correlation: enter.correlation,
            launched: 0,
            args,
            result: None,
            unfinished: false,
            folded: Default::default(),
        };
        let request = function.transfer.as_ref().map(|it| it.request(bytes).into());
        Some(OpenCall { call, function: index, request })
    }

    /// The whole call, and the copy or fill that it has launched in parts, if any.
    pub fn exit(
        &self,
        open: OpenCall,
        exit: Exit,
        streams: &mut Streams,
        texts: &mut Texts,
    ) -> (Call, Option<TransferRequest>) {
        let (function, mut call) = (&self.functions[open.function], open.call);
        call.time.end = exit.time;
        call.result = Some(exit.result).filter(|&it| function.has_result && it != NO_RESULT);
        let out = (exit.out != 0)
            .then(|| function.arguments.iter().find(|it| it.kind == Kind::Out))
            .flatten();
        if let Some(out) = out {
            let mut args = FieldsBuilder::default();
            match &*out.name {
                "stream" => {
                    let stream = streams.number(exit.out, call.thread, exit.time);
                    args.push(&out.name, stream.unwrap_or_default());
                }
                name => args.push(name, format_args!("{:#x}", exit.out)),
            }
            call.args.iter().for_each(|(name, value)| args.push(name, value));
            call.args = texts.fields(args);
        }
        let request = if exit.launched > 0 { open.request } else { None };
        let request = request.map(|mut request| {
            (request.correlation, request.parts) = (call.correlation, exit.launched);
            (request.sides[0].owner, request.sides[1].owner) = (exit.source, exit.destination);
            *request
        });
        call.launched = if request.is_some() { 1 } else { exit.launched };
        (call, request)
    }
}

/// An integer of up to eight bytes.
#[inline]
pub fn number(bytes: &[u8]) -> u64 {
    match bytes.try_into() {
        Ok(word) => u64::from_le_bytes(word),
        Err(_) => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

fn format(
    arguments: &[Argument<Box<str>>],
    bytes: &[u8],
    texts: &[u8],
    mut stream: impl FnMut(u64) -> u64,
) -> FieldsBuilder {
    let (mut args, mut texts) = (FieldsBuilder::default(), texts.split(|&byte| byte == 0));
    let mut count: Option<u64> = None;
    for &Argument { ref name, kind, offset } in arguments {
        let bytes = &bytes[offset..offset + kind.bytes()];
        let value = number(bytes);
        count = name.ends_with("count").then_some(value).or(count);
        match kind {
            Kind::U32 | Kind::U64 => args.push(name, value),
            Kind::Pointer => args.push(name, format_args!("{value:#x}")),
            Kind::Stream => args.push(name, stream(value)),
            Kind::CopyKind if (value as usize) < COPY_KINDS.len() => {
                args.push(name, COPY_KINDS[value as usize]);
            }
            Kind::Reduction if (value as usize) < RCCL_REDUCTIONS.len() => {
                args.push(name, RCCL_REDUCTIONS[value as usize]);
            }
            Kind::DataType if (value as usize) < RCCL_TYPES.len() => {
                let (word, size) = RCCL_TYPES[value as usize];
                args.push(name, word);
                if let Some(count) = count {
                    args.push("bytes", count.saturating_mul(size));
                }
            }
            Kind::I32 | Kind::CopyKind | Kind::Reduction | Kind::DataType => {
                args.push(name, value as i32)
            }
            Kind::Dim3 => {
                let [x, y, z] = [0, 4, 8].map(|at| number(&bytes[at..at + 4]));
                args.push(name, format_args!("{x},{y},{z}"));
            }
            Kind::Text => {
                args.push(name, String::from_utf8_lossy(texts.next().unwrap_or_default()))
            }
            Kind::Out | Kind::Config => {}
        }
    }
    args
}
