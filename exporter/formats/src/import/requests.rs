//! Joins what a call asked for to what the GPU then did.
//!
//! Tracers that are built on roctracer record a kernel's grid and a copy's size with the call.

use std::io;

use rocspan_collector::record::{
    Call, Correlation, Event, Fields, Kernel, Operation, ProcessKey, Work,
};

use super::order::pack::{Pack, Packer, Unpacker, pack_enum};
use super::order::sorter::Sorter;
use crate::import::activity::UNNAMED_KERNEL;
use crate::import::importer::Importer;

enum Entry {
    Request(Operation),
    /// With arguments for its call.
    Work((Box<Work>, Fields)),
    Call(Call),
}

pack_enum!(Entry: 0 Request(request), 1 Work(work), 2 Call(call));

/// Sorted by process, correlation ID and kind of work; then the request, the work, and the call.
#[derive(Default)]
pub struct Requests(Sorter<4, Entry>);

impl Requests {
    pub fn call(&mut self, process: ProcessKey, call: Call, request: Operation) -> io::Result<()> {
        let key = |step| key(process, call.correlation, &request, step);
        let (first, last) = (key(0), key(2));
        self.0.push(first, &Entry::Request(request))?;
        self.0.push(last, &Entry::Call(call))
    }

    /// `args` are added to the arguments of the call.
    pub fn work(&mut self, process: ProcessKey, work: Work, args: Fields) -> io::Result<()> {
        let key = key(process, work.correlation, &work.operation, 1);
        self.0.push(key, &Entry::Work((Box::new(work), args)))
    }

    /// Gives the calls and the work to `importer`. A request describes work only if it is the one
    /// request and the one operation with its ID.
    pub fn finish(self, importer: &mut Importer<'_>) -> io::Result<()> {
        let mut sorted = self.0.finish()?;
        let (mut request, mut args, mut before) = (None, Fields::default(), None::<[u64; 4]>);
        while let Some((key, entry)) = sorted.next()? {
            let process = ProcessKey(key[0] as u32);
            let first = before.replace(key).is_none_or(|before| before[..3] != key[..3]);
            if first {
                (request, args) = Default::default();
            }
            match entry {
                Entry::Request(asked) => request = (first && key[1] != 0).then_some(asked),
                Entry::Work((mut work, more)) => {
                    if let Some(asked) = request.take().filter(|_| sorted.peek() != Some(&key)) {
                        complete(&mut work.operation, asked);
                    }
                    if args.is_empty() && key[1] != 0 {
                        args = more;
                    }
                    importer.push(process, Event::Work(work))?;
                }
                Entry::Call(mut call) => {
                    if !args.is_empty() {
                        call.args = call.args.iter().chain(args.iter()).collect();
                    }
                    importer.push(process, Event::Call(call))?;
                }
            }
        }
        Ok(())
    }
}

fn key(process: ProcessKey, id: Correlation, operation: &Operation, step: u64) -> [u64; 4] {
    [process.0.into(), id, matches!(operation, Operation::Kernel(_)).into(), step]
}

fn complete(operation: &mut Operation, request: Operation) {
    match (operation, request) {
        (Operation::Kernel(kernel), Operation::Kernel(asked)) => {
            if &*kernel.name == UNNAMED_KERNEL && !asked.name.is_empty() {
                kernel.name = asked.name;
            }
            kernel.grid = asked.grid.or(kernel.grid);
            kernel.workgroup = asked.workgroup.or(kernel.workgroup);
            kernel.lds_bytes = kernel.lds_bytes.or(asked.lds_bytes);
        }
        (Operation::Transfer(copy), Operation::Transfer(asked)) => {
            copy.bytes = copy.bytes.or(asked.bytes);
            copy.source_address = asked.source_address;
            copy.destination_address = asked.destination_address;
        }
        _ => {}
    }
}

/// A kernel with the sizes that were passed to `function`. HIP's launches count the grid in
/// workgroups, but for the two that count it in work-items.
pub fn launch(function: &str, grid: Option<[u64; 3]>, workgroup: Option<[u32; 3]>) -> Kernel {
    let in_work_items =
        function.starts_with("hipExtModule") || function.starts_with("hipHccModule");
    let scale = if in_work_items { Some([1; 3]) } else { workgroup };
    let scaled = |(grid, scale): ([u64; 3], [u32; 3])| {
        std::array::from_fn(|axis| grid[axis].saturating_mul(scale[axis].into()))
    };
    Kernel { grid: grid.zip(scale).map(scaled), workgroup, ..Kernel::default() }
}
