//! Gives objects back the addresses that the probe's exports have displaced.
//!
//! Only calls of RCCL are to come through the probe. A weak reference must stay null where there is
//! no RCCL, a variable of the same name must stay that variable, and RCCL finds its own file by the
//! address of one of its functions.

use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::binding;
use super::elf::{self, Object};
use crate::base::loader::Changes;

/// Each name that the probe exports, with its address.
pub type Exports<'a> = &'a [(&'static CStr, usize)];

/// How many loads have been looked at.
static SEEN: AtomicU64 = AtomicU64::new(0);

/// Looks at the objects that are new. `wait_for_loader` must return only when the loads that have
/// begun are over. Unless one has such a name, this neither allocates nor calls the system.
pub fn restore(exports: Exports, wait_for_loader: impl FnOnce()) {
    let loads = Changes::now().loads;
    if SEEN.load(Relaxed) == loads {
        return;
    }
    wait_for_loader();
    let mut count = 0;
    elf::any_object(|place, _| {
        count = place + 1;
        false
    });
    let first_new = count.saturating_sub(loads.wrapping_sub(SEEN.load(Relaxed)) as usize);
    let mut concerned = Vec::new();
    let has_changed = elf::any_object(|place, object| {
        let has_changed = object.loaded.loads_and_unloads[0] != loads;
        if place >= first_new && !has_changed && is_concerned(object, exports) {
            concerned.push(object.loaded.addresses().start);
        }
        has_changed
    });
    if !has_changed {
        SEEN.store(loads, Relaxed);
    }
    concerned.into_iter().for_each(|start| restore_in(start, exports));
}

fn is_concerned(object: &Object, exports: Exports) -> bool {
    let is_ours = |name: &CStr| exports.iter().any(|(ours, _)| *ours == name);
    let has_own =
        |(name, ours): &(&CStr, usize)| object.address_of(name).is_some_and(|it| it != *ours);
    exports.iter().any(has_own) || object.imports(true).any(is_ours)
}

#[cold]
fn restore_in(start: usize, exports: Exports) {
    let mut slots = Vec::new();
    with_object(start, |object| {
        let export = |name| exports.iter().find(|(ours, _)| *ours == name);
        slots
            .extend(object.address_slots().filter_map(|(name, slot)| Some((*export(name)?, slot))));
    });
    for ((name, ours), slot) in slots {
        let real = binding::linked(name, start);
        let is_rccl = real.is_some_and(|real| binding::target_at(name, real).rccl.is_some());
        with_object(start, |object| {
            if (!is_rccl || object.defines(name)) && object.address_slots().any(|it| it.1 == slot) {
                // SAFETY: it is what the loader would have put there.
                unsafe { object.replace(slot, ours, real.unwrap_or(0)) };
            }
        });
    }
}

/// The object cannot be unloaded while `action` runs.
fn with_object(start: usize, mut action: impl FnMut(&Object)) {
    elf::any_object(|_, object| {
        (object.loaded.addresses().start == start).then(|| action(object)).is_some()
    });
}
