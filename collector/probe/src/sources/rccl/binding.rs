//! Which function a name would stand for without the probe, and whether that is RCCL's.
//!
//! RCCL may be linked, or be in a plug-in's own scope, and a process may have two copies of it.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int};
use std::ops::Range;
use std::sync::RwLock;

use super::elf::{self, Object};
use crate::base::libraries::{next_symbol, real_dlsym};
use crate::base::loader::{self, Changes};
use crate::base::sys;

/// The most places in the program whose targets are remembered.
const MAX_REMEMBERED: usize = 4096;
const PROBES_MARK: &CStr = c"rocspan_join";

/// Where a call goes.
#[derive(Clone)]
pub struct Target {
    pub address: usize,
    /// Where RCCL is, if this is its function or one that wraps that.
    pub rccl: Option<Range<usize>>,
}

/// A loaded object, for use outside the loader's list.
struct Found {
    place: usize,
    path: CString,
    addresses: Range<usize>,
}

impl Found {
    fn of(place: usize, object: &Object) -> Self {
        Self { place, path: object.loaded.path().into(), addresses: object.loaded.addresses() }
    }

    fn first(mut is_it: impl FnMut(&Object) -> bool) -> Option<Self> {
        let mut found = None;
        elf::any_object(|place, object| {
            found = is_it(object).then(|| Self::of(place, object));
            found.is_some()
        });
        found
    }

    fn holding(address: usize) -> Option<Self> {
        Self::first(|object| object.loaded.addresses().contains(&address))
    }

    /// The object whose opening has loaded this one. Its libraries are this one's scope.
    fn root(self) -> Self {
        let file = |path: &CStr| path.to_bytes().rsplit(|it| *it == b'/').next().map(Vec::from);
        let name = file(&self.path);
        match Self::first(|object| object.needed().any(|needed| file(needed) == name)) {
            Some(parent) if parent.place < self.place => parent.root(),
            _ => self,
        }
    }

    /// Looks into it and its libraries, unless it is the program.
    fn symbol(&self, name: &CStr) -> Option<usize> {
        unsafe extern "C" {
            fn dlclose(handle: usize) -> c_int;
        }
        (self.place > 0).then_some(())?;
        // SAFETY: with `RTLD_NOLOAD` no code runs, and the handle that is closed is our own.
        unsafe {
            let handle = sys::dlopen(self.path.as_ptr(), sys::RTLD_LAZY | sys::RTLD_NOLOAD);
            let address = if handle == 0 { 0 } else { real_dlsym()(handle, name.as_ptr()) };
            if handle != 0 {
                dlclose(handle);
            }
            sys::dlerror(); // so that the program does not take our failure for its own
            (address != 0).then_some(address)
        }
    }
}

struct Definition {
    object: Found,
    address: Option<usize>,
    is_rccl: bool,
}

fn is_rccl(object: &Object) -> bool {
    let is_on_hip = |name: &CStr| name.to_string_lossy().contains("libamdhip64");
    let is_named = object.loaded.path().to_string_lossy().contains("librccl");
    object.defines(c"ncclCommInitRank") && (is_named || object.needed().any(is_on_hip))
}

/// In the order of loading, but for the probe's own.
fn definitions(name: &CStr) -> Vec<Definition> {
    let mut all = Vec::new();
    elf::any_object(|place, object| {
        if object.defines(name) && !object.defines(PROBES_MARK) {
            let (address, is_rccl) = (object.address_of(name), is_rccl(object));
            all.push(Definition { object: Found::of(place, object), address, is_rccl });
        }
        false
    });
    all
}

/// Whether the address is in a probe. A process may have been given two.
pub fn is_probe(address: usize) -> bool {
    elf::any_object(|_, it| it.loaded.addresses().contains(&address) && it.defines(PROBES_MARK))
}

/// Whether `RTLD_NEXT` would lead this caller to the probe's function.
pub fn is_probe_next(name: &CStr, caller: usize) -> bool {
    let mut is_past = false;
    let next = Found::first(|object| {
        let is_next = is_past && object.defines(name);
        is_past |= object.loaded.addresses().contains(&caller);
        is_next
    });
    next.is_some_and(|next| is_probe(next.addresses.start))
}

/// The first definition after the probe's that every object sees.
pub fn global(name: &CStr) -> Option<usize> {
    match next_symbol(name)? {
        next if is_probe(next) => definitions(name).first()?.address,
        next => Some(next),
    }
}

/// The definition in the scope of the code at `caller`, if that has been opened as a plug-in.
pub fn local(name: &CStr, caller: usize) -> Option<usize> {
    Found::holding(caller)?.root().symbol(name)
}

/// What the loader would have bound the name to, for the code at `caller`.
pub fn linked(name: &CStr, caller: usize) -> Option<usize> {
    let place = |address| Found::holding(address).map(|found| found.place);
    match (global(name), local(name, caller)) {
        // A global one that came after both was not there to be bound to.
        (Some(all), Some(own)) if place(all) > place(own).max(place(caller)) => Some(own),
        (all, own) => all.or(own),
    }
}

/// Tells what a definition of this name is.
pub fn target_at(name: &CStr, address: usize) -> Target {
    let all = definitions(name);
    let own = all.iter().find(|it| it.object.addresses.contains(&address)).filter(|it| it.is_rccl);
    // A preloaded wrapper comes before RCCL, and passes its calls on.
    let wrapped = || all.iter().find(|it| it.is_rccl).filter(|_| global(name) == Some(address));
    Target { address, rccl: own.or_else(wrapped).map(|it| it.object.addresses.clone()) }
}

/// One of RCCL's other functions.
pub fn function_of(rccl: &Range<usize>, name: &CStr) -> Option<usize> {
    definitions(name).iter().find(|it| it.object.addresses == *rccl)?.address
}

/// Where a call of the probe's export goes, if it comes from `caller`. `key` stands for the name.
pub fn target_of(key: usize, name: &CStr, caller: usize) -> Option<Target> {
    /// With the count of unloaded objects for which they hold. No thread ever waits for this lock,
    /// which a fork may have left shut.
    static KNOWN: RwLock<(u64, BTreeMap<[usize; 2], Target>)> = RwLock::new((0, BTreeMap::new()));
    let (changes, key) = (loader::ask(Some).unwrap_or_else(Changes::now), [key, caller]);
    let unloads = changes.unloads;
    if let Ok(known) = KNOWN.try_read()
        && let Some(target) = known.1.get(&key).filter(|_| known.0 == unloads)
    {
        return Some(target.clone());
    }
    let target = target_at(name, called(name, caller)?);
    if let Ok(mut known) = KNOWN.try_write() {
        if known.0 != unloads || known.1.len() == MAX_REMEMBERED {
            *known = (unloads, BTreeMap::new());
        }
        known.1.insert(key, target.clone());
    }
    Some(target)
}

#[cold]
fn called(name: &CStr, caller: usize) -> Option<usize> {
    let all = definitions(name);
    if let [Definition { address: Some(only), object, .. }] = &all[..]
        && object.place > 0
    {
        return Some(*only);
    }
    // A function that ends with the call has left no trace of itself, so its library is guessed.
    let by_importer = || {
        let importer = Found::first(|object| object.imports(false).any(|it| it == name))?;
        linked(name, importer.addresses.start)
    };
    let any = || all.iter().filter(|it| it.object.place > 0).find_map(|it| it.address);
    linked(name, caller).or_else(by_importer).or_else(any)
}
