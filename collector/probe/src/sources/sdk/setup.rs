//! Asks the SDK for its services, which it grants only while it starts. No HIP or HSA call may be
//! made meanwhile.

use std::ptr::{self, null_mut};

use rocspan_wire::capture::Capture;
use rocspan_wire::records::{NO_AGENT, Note};
use rocspan_wire::sdk::Request;

use super::abi::{self, Api, Data, Handle, OnRecord, Status};
use super::{calls, code, counters, memory, refuse, samples, thread_trace, work};
use crate::base::{guard, output, session, source, sys};

pub struct Agent {
    pub id: Handle,
    /// HSA's number for it, which unlike that of sysfs counts only the nodes that may be used.
    pub node: u32,
    /// A GPU's architecture.
    pub name: String,
    /// It is a GPU that the program can use.
    pub is_usable_gpu: bool,
}

pub struct Sdk {
    pub api: Api,
    pub version: u32,
    pub request: Request,
    pub agents: Vec<Agent>,
    /// Each with the kinds of record that need it.
    contexts: Vec<(Handle, Capture)>,
}

impl Sdk {
    /// Fails if the SDK is of no use. A single feature that it lacks is refused, and the rest works.
    pub fn configure(api: Api, version: u32, request: Request) -> Result<Self, String> {
        let mut sdk = Self { api, version, request, agents: Vec::new(), contexts: Vec::new() };
        sdk.find_agents()?;
        // It is never stopped, so that kernels have their names whenever they run.
        let for_code = sdk.context()?;
        sdk.subscribe(
            for_code,
            abi::CODE,
            &[abi::CODE_LOAD, abi::CODE_SYMBOL],
            on::<{ abi::CODE }>,
        )?;
        // SAFETY: it is one of our contexts.
        sdk.check("start", unsafe { (sdk.api.start_context)(for_code) })?;

        // A HIP that we have hooked has started before the SDK, and goes on telling us of its calls.
        if !source::hip_is_hooked() {
            // A call that is not recorded still gives its work a stream.
            sdk.trace(abi::HIP, Capture::HIP | Capture::WORK, on::<{ abi::HIP }>)?;
            sdk.trace(abi::HIP_COMPILER, Capture::HIP_COMPILER, on::<{ abi::HIP_COMPILER }>)?;
        }
        sdk.trace(abi::HSA_CORE, Capture::HSA, on::<{ abi::HSA_CORE }>)?;
        sdk.trace(abi::HSA_AMD, Capture::HSA, on::<{ abi::HSA_AMD }>)?;
        sdk.trace(abi::RCCL, Capture::RCCL, on::<{ abi::RCCL }>)?;
        // HIP does some copies with kernels.
        sdk.trace(abi::DISPATCH, Capture::WORK, on::<{ abi::DISPATCH }>)?;
        sdk.trace(abi::COPY, Capture::COPIES, on::<{ abi::COPY }>)?;
        sdk.trace(abi::ALLOCATION, Capture::MEMORY, on::<{ abi::ALLOCATION }>)?;
        sdk.trace(abi::SCRATCH, Capture::SCRATCH, on::<{ abi::SCRATCH }>)?;

        for feature in [counters::configure, samples::configure, thread_trace::configure] {
            match feature(&sdk) {
                Ok(context) => sdk.contexts.extend(context.map(|it| (it, Capture::KERNELS))),
                Err(why) => refuse(&why),
            }
        }
        Ok(sdk)
    }

    pub fn switch(&self, on: bool) {
        work::forget_all();
        if on && session::asked().any(Capture::WHOLE_GRAPHS) {
            // It holds for this session alone, and `output::note` is repeated to later ones.
            output::emit(&Note {}, b"--graph-trace graph has no effect under the `sdk` source");
        }
        for &(context, kinds) in &self.contexts {
            if on && session::asked().any(kinds) {
                // SAFETY: it is one of our contexts.
                let status = unsafe { (self.api.start_context)(context) };
                self.check("start", status).unwrap_or_else(|why| refuse(&why));
            } else {
                // SAFETY: as above. To stop one that is stopped is an error, and no more.
                unsafe { (self.api.stop_context)(context) };
            }
        }
    }

    pub fn context(&self) -> Result<Handle, String> {
        let mut context = 0;
        // SAFETY: it only stores the handle.
        self.check("make a context", unsafe { (self.api.create_context)(&mut context) })?;
        Ok(context)
    }

    pub fn check(&self, action: &str, status: Status) -> Result<(), String> {
        if status == abi::SUCCESS {
            return Ok(());
        }
        // SAFETY: it gives a static string, or null.
        let cause = unsafe { sys::text((self.api.get_status_string)(status)) };
        Err(format!("rocprofiler-sdk cannot {action}: {}", String::from_utf8_lossy(cause)))
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter().filter(|agent| agent.is_usable_gpu)
    }

    pub fn agent(&self, id: Handle) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.id == id)
    }

    pub fn node(&self, id: Handle) -> u32 {
        self.agent(id).map_or(NO_AGENT, |agent| agent.node)
    }

    /// Each context makes every call dearer, so the kinds share one where they can. A dormant
    /// probe cannot know what it will be asked for, so it prepares for each kind by itself.
    fn trace(&mut self, kind: u32, kinds: Capture, callback: OnRecord) -> Result<(), String> {
        let may_change = session::is_dormant() || !session::is_joined();
        if !may_change && !session::asked().any(kinds) {
            return Ok(());
        }
        let (context, kinds) = match self.contexts.pop_if(|_| !may_change) {
            Some((shared, others)) => (shared, others | kinds),
            None => (self.context()?, kinds),
        };
        self.contexts.push((context, kinds));
        self.subscribe(context, kind, &[], callback)
    }

    /// No operations means all.
    fn subscribe(
        &self,
        context: Handle,
        kind: u32,
        operations: &[u32],
        to: OnRecord,
    ) -> Result<(), String> {
        let list = if operations.is_empty() { ptr::null() } else { operations.as_ptr() };
        // SAFETY: every 1.x has these kinds; one that it lacked would throw.
        let status = unsafe {
            (self.api.configure_callback_tracing_service)(
                context,
                kind,
                list,
                operations.len(),
                to,
                null_mut(),
            )
        };
        self.check("trace", status)
    }

    fn find_agents(&mut self) -> Result<(), String> {
        unsafe extern "C" fn take(
            _: u32,
            all: *const *const abi::Agent,
            count: usize,
            out: Data,
        ) -> Status {
            // SAFETY: the SDK passes so many agents, each at least as large as we said, and our list.
            unsafe {
                (*out.cast::<Vec<Agent>>()).extend(sys::slice(all, count).iter().map(|&agent| {
                    let agent = &*agent;
                    Agent {
                        id: agent.id,
                        node: agent.logical_node_id,
                        name: String::from_utf8_lossy(sys::text(agent.name)).into(),
                        is_usable_gpu: agent.kind == abi::AGENT_GPU && agent.is_visible_to_hsa(),
                    }
                }));
            }
            abi::SUCCESS
        }
        let out = (&raw mut self.agents).cast();
        // SAFETY: `take` takes this list.
        let status = unsafe {
            (self.api.query_available_agents)(abi::AGENT_VERSION, take, abi::AGENT_BYTES, out)
        };
        self.check("list the GPUs", status)
    }
}

/// A payload that is at least as large as the part of it that we know.
///
/// # Safety
/// `payload` must begin with its size, and be of a kind that `T` is the start of.
pub unsafe fn payload<'a, T>(payload: *const u8) -> Option<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { (*payload.cast::<usize>().as_ref()? >= size_of::<T>()).then(|| &*payload.cast()) }
}

/// `kept` is a word that lasts from an operation's start to its end.
unsafe extern "C" fn on<const KIND: u32>(record: abi::Record, kept: *mut u64, _: Data) {
    // SAFETY: each handler is given the kind of record that it was written for.
    guard(|| unsafe {
        let (sdk, mut spare) = (super::sdk()?, 0);
        let kept = kept.as_mut().unwrap_or(&mut spare);
        match KIND {
            abi::CODE => code::on_record(sdk, &record),
            abi::DISPATCH => work::on_dispatch(sdk, &record, payload(record.payload)?),
            abi::COPY => work::on_copy(sdk, &record, payload(record.payload)?, kept),
            abi::ALLOCATION => memory::on_allocation(sdk, &record, payload(record.payload)?),
            abi::SCRATCH => memory::on_scratch(sdk, &record, payload(record.payload)?, kept),
            _ => calls::on_record(sdk, &record, kept),
        }
    });
}
