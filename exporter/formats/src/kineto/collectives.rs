//! What PyTorch says of the collective that a kernel runs.

use rocspan_collector::record::{Collectives, Exchange, Interner};

use crate::import::json::Args;

const IN: &str = "In msg nelems";
const OUT: &str = "Out msg nelems";

/// PyTorch's name, RCCL's function, and the argument that has that function's count. The others
/// are made of sends and receives, or of several calls, whose counts it does not tell.
const FUNCTIONS: [(&str, &str, &str); 9] = [
    ("allreduce", "ncclAllReduce", IN),
    ("broadcast", "ncclBroadcast", IN),
    ("reduce", "ncclReduce", IN),
    ("all_gather", "ncclAllGather", IN),
    ("_allgather_base", "ncclAllGather", IN),
    ("reduce_scatter", "ncclReduceScatter", OUT),
    ("_reduce_scatter_base", "ncclReduceScatter", OUT),
    ("send", "ncclSend", IN),
    ("recv", "ncclRecv", OUT),
];

/// PyTorch's type, RCCL's, and their size.
const TYPES: [(&str, &str, u64); 9] = [
    ("Char", "ncclInt8", 1),
    ("Byte", "ncclUint8", 1),
    ("Bool", "ncclUint8", 1),
    ("Int", "ncclInt32", 4),
    ("Long", "ncclInt64", 8),
    ("Half", "ncclFloat16", 2),
    ("BFloat16", "ncclBfloat16", 2),
    ("Float", "ncclFloat32", 4),
    ("Double", "ncclFloat64", 8),
];

pub fn of_kernel(args: &Args<'_>, texts: &mut Interner) -> Option<Collectives> {
    let name = args.parse::<String>("Collective name")?;
    let function = FUNCTIONS.iter().find(|(known, ..)| *known == name);
    let datatype = args.parse::<String>("dtype");
    let datatype = TYPES.iter().find(|(known, ..)| Some(*known) == datatype.as_deref());
    let bytes = || args.whole::<u64>(function?.2)?.checked_mul(datatype?.2);
    let exchange = Exchange {
        name: texts.intern(function.map_or(&name, |(_, function, _)| function)),
        bytes: bytes(),
        datatype: datatype.map(|(_, name, _)| texts.intern(name)),
        communicator: args.parse::<String>("Process Group Name").map(|name| texts.intern(&name)),
        ranks: args.whole("Group size"),
        ..Exchange::default()
    };
    Collectives::new(vec![exchange], None)
}
