//! RCCL's calls, which come through the probe's exports. Only a thread's outermost is looked at,
//! since RCCL makes some of its collectives from others.

pub mod addresses;
pub mod binding;
mod communicators;
mod elf;
pub mod functions;
mod group;

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::{ManuallyDrop, take, transmute};
use std::ops::Range;

use communicators::{Channel, Identity, hash};
use functions::{Action, Function, ID_WORDS, REGISTERS, Words};
use group::{Group, Request};
use rocspan_wire::capture::Capture;
use rocspan_wire::collectives::{Asked, UNKNOWN};
use rocspan_wire::ring::Priority;

use crate::base::calls::{self, Entry, Origin};
use crate::base::{collectives, session, sys};

const SUCCESS: c_int = 0;
pub const SYSTEM_ERROR: c_int = 2;
/// A non-blocking communicator has taken the call, and goes on with it on a thread of its own.
const IN_PROGRESS: c_int = 7;
/// `NCCL_SPLIT_NOCOLOR`.
const NO_COLOUR: u64 = u32::MAX as u64;

/// A call that is under way.
struct Call {
    function: &'static Function,
    words: Words,
    is_entered: bool,
    /// Whether its launches are seen.
    is_watched: bool,
    subject: Subject,
}

enum Subject {
    None,
    Request(Request),
    Group(Group),
    Communicator(Identity),
}

struct Thread {
    call: Option<Call>,
    group: Group,
}

thread_local! {
    // It has no destructor, so it works at any moment of a thread's end. Outside a group it owns no
    // memory.
    static THREAD: ManuallyDrop<RefCell<Thread>> =
        const { ManuallyDrop::new(RefCell::new(Thread { call: None, group: Group::NONE })) };
}

/// Begins a call of the RCCL at these addresses.
///
/// # Safety
/// The words must be the arguments of that function.
pub unsafe fn enter(function: &'static Function, words: Words, rccl: &Range<usize>) {
    collectives::enter_call();
    THREAD.with(|thread| {
        let Thread { call, group } = &mut *thread.borrow_mut();
        // SAFETY: the caller's promise.
        let mut subject = unsafe { subject(function, &words, group, rccl) };
        let is_watched = session::asked() != Capture::NOTHING;
        let mut asked = Asked::NOTHING;
        match &mut subject {
            Subject::Request(request) if is_watched => {
                asked = request.asked;
                collectives::offer([request.alone()], rccl);
            }
            Subject::Group(group) if is_watched => {
                collectives::offer(take(&mut group.batches), rccl)
            }
            Subject::Communicator(identity) => identity.add_to(&mut asked),
            _ => {}
        }
        let is_entered = session::asked().any(Capture::RCCL);
        if is_entered {
            record(function, &words, asked);
        }
        *call = Some(Call { function, words, is_entered, is_watched, subject });
    });
}

fn record(function: &Function, words: &Words, asked: Asked) {
    let words = &words[..function.recorded_words];
    let mut tail = Vec::with_capacity(size_of_val(words) + size_of::<Asked>());
    tail.extend(words.iter().flat_map(|word| word.to_ne_bytes()));
    asked.write(&mut tail);
    let (function, argument_bytes) = (function.number, size_of_val(words));
    let (priority, polling) = (Priority::Launch, None);
    let entry =
        Entry { function, kinds: Capture::RCCL, tail: &tail, argument_bytes, priority, polling };
    calls::enter(Origin::NONE, Some(entry));
}

/// # Safety
/// As for [`enter`].
unsafe fn subject(
    function: &Function,
    words: &Words,
    group: &mut Group,
    rccl: &Range<usize>,
) -> Subject {
    let argument = |name| function.argument(words, name);
    if let Some(place) = function.out(words) {
        communicators::all().settle(place);
    }
    let by_id = |id| {
        let (rank, ranks) = (argument("myrank"), argument("nranks"));
        Subject::Communicator(communicators::all().name_from_id(id, rank, ranks))
    };
    let child = |channel, mark| {
        let mut all = communicators::all();
        let Some(parent) = all.get(argument("comm")) else { return Subject::None };
        let name = hash([parent.identity.name, parent.take_number(channel), mark]);
        Subject::Communicator(Identity { name, rank: UNKNOWN, ranks: UNKNOWN })
    };
    match function.action {
        Action::Collective | Action::Send | Action::Receive => {
            // SAFETY: the caller's promise.
            Subject::Request(unsafe { request(function, words, rccl) })
        }
        Action::GroupStart => {
            group.depth = group.depth.saturating_add(1);
            Subject::None
        }
        Action::GroupEnd | Action::GroupDrop => {
            group.depth = group.depth.saturating_sub(1);
            if group.depth == 0 { Subject::Group(take(group)) } else { Subject::None }
        }
        Action::InitById => by_id(&words[REGISTERS..]),
        Action::InitByIds => {
            const IDS: usize = 4;
            let count = if argument("nId") as c_int > 0 { ID_WORDS } else { 0 };
            let first = words[IDS] as *const [u8; 8];
            // SAFETY: RCCL reads so many IDs there. The first is enough for a name.
            let id = unsafe { sys::slice(first, count) }.iter().copied().map(u64::from_ne_bytes);
            by_id(&id.collect::<Vec<_>>())
        }
        Action::InitAll => {
            let name = hash([std::process::id().into(), rocspan_wire::now()]);
            Subject::Communicator(Identity { name, rank: UNKNOWN, ranks: argument("ndev") })
        }
        Action::Split => child(Channel::Splits, argument("color")),
        Action::Shrink => {
            const EXCLUDED: usize = 1;
            let count = usize::try_from(argument("excludeRanksCount") as c_int).unwrap_or(0);
            // SAFETY: RCCL reads so many ranks there.
            let excluded = unsafe { sys::slice(words[EXCLUDED] as *const u32, count) };
            let set = excluded.iter().fold(0, |set, rank| set ^ hash([(*rank).into()]));
            child(Channel::Shrinks(set), set)
        }
        Action::Destroy => {
            // Beforehand, since another thread may get the same handle before this returns.
            communicators::all().remove(argument("comm"));
            collectives::forget(argument("comm"));
            Subject::None
        }
        Action::Other => Subject::None,
    }
}

/// # Safety
/// As for [`enter`].
unsafe fn request(function: &Function, words: &Words, rccl: &Range<usize>) -> Request {
    let argument = |name| function.argument(words, name);
    let ((mut asked, channel), handle) = (function.asked(words), argument("comm"));
    if let Some(communicator) = communicators::all().get(handle) {
        asked.sequence = communicator.take_number(channel);
        communicator.identity.add_to(&mut asked);
    }
    if asked.communicator != UNKNOWN && asked.rank == UNKNOWN {
        // SAFETY: the program is about to use this communicator.
        if let Some(both) = unsafe { rank_and_size(handle, rccl) } {
            [asked.rank, asked.ranks] = both;
            if let Some(communicator) = communicators::all().get(handle) {
                [communicator.identity.rank, communicator.identity.ranks] = both;
            }
        }
    }
    let counts = argument("sendcounts");
    if counts != UNKNOWN && counts != 0 && asked.ranks != UNKNOWN {
        // SAFETY: RCCL reads a count for each rank there.
        let counts = unsafe { sys::slice(counts as *const u64, asked.ranks as usize) };
        asked.count = counts.iter().fold(0, |sum, count| sum.saturating_add(*count));
    }
    Request { asked, communicator: handle, channel, stream: argument("stream") }
}

/// Only RCCL knows these of a child. It checks the communicator as a collective would.
///
/// # Safety
/// The handle must be a communicator of this RCCL.
#[cold]
unsafe fn rank_and_size(handle: u64, rccl: &Range<usize>) -> Option<[u64; 2]> {
    let ask = |name| {
        let (function, mut answer) = (binding::function_of(rccl, name)?, 0);
        // SAFETY: both functions have this type.
        let status = unsafe {
            transmute::<usize, extern "C" fn(u64, &mut u32) -> c_int>(function)(handle, &mut answer)
        };
        (status == SUCCESS).then_some(answer.into())
    };
    Some([ask(c"ncclCommUserRank")?, ask(c"ncclCommCount")?])
}

/// Ends the thread's call.
///
/// # Safety
/// If the status is not an error, it must be what the call has just returned.
pub unsafe fn exit(status: c_int) {
    THREAD.with(|thread| {
        let Thread { call, group } = &mut *thread.borrow_mut();
        let Some(call) = call.take() else { return };
        let is_taken = matches!(status, SUCCESS | IN_PROGRESS);
        let place = call.function.out(&call.words).filter(|_| is_taken);
        // SAFETY: the call has stored through this pointer.
        let out = place.map_or(0, |place| unsafe { (place as *const u64).read_volatile() });
        if call.is_entered {
            calls::exit(|exit| (exit.result, exit.out) = (status, out));
        }
        let goes_on = status == IN_PROGRESS && group.depth == 0;
        let has_launched = call.is_watched && !goes_on && collectives::withdraw();
        match call.subject {
            Subject::Request(_) | Subject::Group(_) if has_launched && !is_taken => {}
            Subject::Request(request) if !is_taken => request.undo(),
            Subject::Request(request) if group.depth > 0 && !has_launched => {
                group.add(request, call.is_watched);
            }
            Subject::Group(ended) if !is_taken || call.function.action == Action::GroupDrop => {
                ended.undo();
            }
            Subject::Group(ended) if status == SUCCESS => {
                ended.children.into_iter().for_each(|place| communicators::all().settle(place));
            }
            Subject::Communicator(identity) if is_taken => {
                group.children.extend(place.filter(|_| out == 0 && group.depth > 0));
                // SAFETY: the caller's promise.
                unsafe { add_made(call.function, &call.words, identity, out) };
            }
            _ => {}
        }
    });
    collectives::leave_call();
}

/// # Safety
/// The call must have been taken by RCCL.
unsafe fn add_made(function: &Function, words: &Words, identity: Identity, out: u64) {
    let (mut all, argument) = (communicators::all(), |name| function.argument(words, name));
    match (function.action, function.out(words)) {
        (Action::InitAll, _) => {
            // SAFETY: the call has stored so many handles there.
            let handles =
                unsafe { sys::slice(argument("comms") as *const u64, identity.ranks as usize) };
            (0..).zip(handles).for_each(|(rank, it)| all.add(*it, Identity { rank, ..identity }));
        }
        (Action::Split | Action::Shrink, Some(place))
            if out == 0 && argument("color") != NO_COLOUR =>
        {
            all.await_child(place, identity.name);
        }
        _ => all.add(out, identity),
    }
}
