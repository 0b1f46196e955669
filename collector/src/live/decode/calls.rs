//! Calls: their names, their arguments as text, and what a copy's arguments ask for.

use foldhash::HashMap;
use rocspan_wire::functions::{self, Argument, HSA_CORE, HipFunction, Kind};
use rocspan_wire::records::{Enter, Exit, NO_RESULT, Replay};
use rocspan_wire::roles::Role;
use rocspan_wire::sdk::{RCCL_REDUCTIONS, RCCL_TYPES};

use super::collectives;
use super::streams::Streams;
use super::work::{Side, TransferRequest};
use crate::cache::Cache;
use crate::record::{
    Call, Domain, Fields, FieldsBuilder, GraphNode, Interner, Interval, Nanos, Text, Tid,
};

/// How many lists of arguments are remembered with their text.
const MAX_CACHED: usize = 1 << 14;
/// Far more functions than all releases have together.
const MAX_DEFINED: usize = 1 << 14;
const COPY_KINDS: [&str; 5] =
    ["HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default"];
/// `hipMemcpyDeviceToDeviceNoCU`.
const COPY_WITHOUT_KERNEL: u64 = 1024;

struct Function {
    name: Text,
    domain: Domain,
    has_result: bool,
    arguments: Vec<Argument>,
    /// Set if it asks for a copy or a fill.
    transfer: Option<(HipFunction, Role)>,
}

impl From<HipFunction> for Function {
    fn from(function: HipFunction) -> Self {
        // RCCL is the only library besides HIP and HSA whose calls the probe records.
        let domain = Domain::of(function.name).unwrap_or(Domain::Rccl);
        let role = function.role();
        Self {
            name: function.name.into(),
            has_result: !domain.is_hsa(),
            domain,
            arguments: function.arguments().collect(),
            transfer: role.is_one_transfer().then_some((function, role)),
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
    pub fn name_graph(&mut self, replay: &Replay, interner: &mut Interner) {
        if self.call.role() == Role::GraphLaunch {
            let mut args = FieldsBuilder::default();
            self.call.args.iter().for_each(|(name, value)| args.push(name, value));
            args.push(GraphNode::ID, replay.graph);
            args.push(GraphNode::NODES, replay.nodes);
            self.call.args = args.take(interner);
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
            Function { name: name.into(), domain, has_result, arguments: vec![], transfer: None }
        });
        let others = functions::hip().chain(functions::rccl_exports());
        let functions = hsa.chain(others.map(Function::from)).collect();
        Self { functions, ..Self::default() }
    }

    /// Adds a function that is in no table, from the line that describes it.
    pub fn define(&mut self, number: u32, line: &[u8]) {
        if !self.defined.contains_key(&number) && self.defined.len() < MAX_DEFINED {
            self.defined.insert(number, self.functions.len());
            let line = String::from_utf8_lossy(line).into_owned().leak();
            self.functions.push(HipFunction::from_line(number, line).into());
        }
    }

    pub fn enter(
        &mut self,
        thread: Tid,
        enter: Enter,
        tail: &[u8],
        streams: &mut Streams,
        interner: &mut Interner,
    ) -> Option<OpenCall> {
        let index = self.defined.get(&enter.function).map_or(enter.function as usize, |it| *it);
        let function = self.functions.get(index)?;
        let (bytes, texts) = tail.split_at_checked(enter.argument_bytes as usize)?;
        let mut stream = |handle| streams.number(handle, thread, enter.time).unwrap_or_default();

        self.key.clear();
        self.key.extend(enter.function.to_ne_bytes());
        for argument in &function.arguments {
            let value = bytes.get(argument.offset..argument.offset + argument.kind.bytes())?;
            match argument.kind {
                Kind::Stream => self.key.extend(stream(number(value)).to_ne_bytes()),
                Kind::Text | Kind::Out | Kind::Config => {}
                _ => self.key.extend_from_slice(value),
            }
        }
        self.key.extend_from_slice(texts);
        let args = if function.domain == Domain::Rccl && index == enter.function as usize {
            // What follows its arguments has its number, so no such call is like an earlier one.
            let mut args = format(&function.arguments, bytes, &[], stream);
            collectives::add_to_arguments(texts, &mut args);
            args.take(interner)
        } else {
            self.cache.get(&self.key).cloned().unwrap_or_else(|| {
                let args = format(&function.arguments, bytes, texts, stream).take(interner);
                self.cache.entry(self.key.clone()).or_insert(args).clone()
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
        };
        let request = function
            .transfer
            .map(|(it, role)| transfer_request(it, role, &function.arguments, bytes).into());
        Some(OpenCall { call, function: index, request })
    }

    /// The whole call, and the copy or fill that it has launched in parts, if any.
    pub fn exit(
        &self,
        open: OpenCall,
        exit: Exit,
        streams: &mut Streams,
        interner: &mut Interner,
    ) -> (Call, Option<TransferRequest>) {
        let (function, mut call) = (&self.functions[open.function], open.call);
        call.time.end = exit.time;
        call.result = Some(exit.result).filter(|&it| function.has_result && it != NO_RESULT);
        let out = (exit.out != 0)
            .then(|| function.arguments.iter().find(|it| it.kind == Kind::Out))
            .flatten();
        if let Some(out) = out {
            let mut args = FieldsBuilder::default();
            match out.name {
                "stream" => {
                    let stream = streams.number(exit.out, call.thread, exit.time);
                    args.push(out.name, stream.unwrap_or_default());
                }
                name => args.push(name, format_args!("{:#x}", exit.out)),
            }
            call.args.iter().for_each(|(name, value)| args.push(name, value));
            call.args = args.take(interner);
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
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn format(
    arguments: &[Argument],
    bytes: &[u8],
    texts: &[u8],
    mut stream: impl FnMut(u64) -> u64,
) -> FieldsBuilder {
    let (mut args, mut texts) = (FieldsBuilder::default(), texts.split(|&byte| byte == 0));
    let mut count: Option<u64> = None;
    for &Argument { name, kind, offset } in arguments {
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

/// What the name and the arguments of a copy or fill say about it.
fn transfer_request(
    function: HipFunction,
    role: Role,
    arguments: &[Argument],
    bytes: &[u8],
) -> TransferRequest {
    let value = |name| {
        let argument = arguments.iter().find(|argument| argument.name == name)?;
        Some(number(&bytes[argument.offset..argument.offset + argument.kind.bytes()]))
    };
    let named = |words: &[&str]| words.iter().any(|word| function.name.contains(word));
    let element = if named(&["D32"]) { 4 } else { 1 + u64::from(named(&["D16"])) };
    let count = ["sizeBytes", "size", "ByteCount", "count"].into_iter().find_map(value);
    let count = count.or_else(|| value("width")?.checked_mul(value("height")?));

    let by_kind = match value("kind") {
        Some(kind @ 0..4) => [Some(kind & 2 != 0), Some(kind & 1 != 0)],
        Some(COPY_WITHOUT_KERNEL) => [Some(true); 2],
        _ => [None; 2],
    };
    let by_name = |device: &[&str], host| (named(device) || named(&[host])).then(|| named(device));
    let by_name = [
        by_name(&["Dto", "Ato", "From", "Peer", "ArrayTo"], "Hto"),
        by_name(&["toD", "toA", "To", "Peer"], "toH"),
    ];
    let sides = [0, 1].map(|side| Side {
        address: function.addresses()[side].map(|at| number(&bytes[at..at + 8])),
        declared_on_device: by_name[side].or(by_kind[side]),
        owner: 0,
    });
    let bytes = count.and_then(|count| count.checked_mul(element));
    let fills = matches!(role, Role::Fill | Role::AsyncFill);
    TransferRequest { correlation: 0, parts: 0, fills, bytes, sides }
}
