//! Reads the dynamic symbols of loaded objects. Unlike `dlsym`, that takes no lock which a library's
//! constructor may hold, and keeps no library loaded.

use std::ffi::{CStr, c_char, c_int};

use crate::base::sys::{self, LoadedObject};

const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const PF_W: u32 = 2;
const DT_NEEDED: usize = 1;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const STB_WEAK: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;
const R_X86_64_64: u32 = 1;
const R_X86_64_GLOB_DAT: u32 = 6;
const PAGE: usize = 4096;

/// `Elf64_Sym`.
#[repr(C)]
struct Symbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value: usize,
    size: usize,
}

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: usize,
}

/// An object with dynamic symbols. The loader has read the same tables, so they are sound.
pub struct Object<'a> {
    pub loaded: &'a LoadedObject,
    dynamic: &'a [[usize; 2]],
    symbols: *const Symbol,
    strings: *const c_char,
}

/// Shows `visit` each object with its place in the order of loading, until it returns true. It
/// allocates nothing, and `visit` must not call the loader.
pub fn any_object(mut visit: impl FnMut(usize, &Object) -> bool) -> bool {
    let mut place = 0;
    sys::any_loaded_object(|loaded| {
        place += 1;
        Object::new(loaded).is_some_and(|object| visit(place - 1, &object))
    })
}

impl<'a> Object<'a> {
    fn new(loaded: &'a LoadedObject) -> Option<Self> {
        let header = loaded.headers().iter().find(|header| header.kind == PT_DYNAMIC)?;
        let start = loaded.base.wrapping_add(header.address) as *const [usize; 2];
        // SAFETY: that segment is mapped while the object is loaded.
        let dynamic = unsafe { sys::slice(start, header.memory_bytes / size_of::<[usize; 2]>()) };
        let this = Self { loaded, dynamic, symbols: std::ptr::null(), strings: std::ptr::null() };
        Some(Self { symbols: this.table(DT_SYMTAB)?, strings: this.table(DT_STRTAB)?, ..this })
    }

    fn values(&self, tag: usize) -> impl Iterator<Item = usize> {
        let entries = self.dynamic.iter().take_while(|[tag, _]| *tag != 0);
        entries.filter(move |entry| entry[0] == tag).map(|[_, value]| *value)
    }

    /// The loader has made these addresses absolute, unless the segment is read-only.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let (value, base) = (self.values(tag).next()?, self.loaded.base);
        Some(if value < base { base.wrapping_add(value) } else { value } as *const T)
    }

    fn string(&self, offset: usize) -> &CStr {
        // SAFETY: the offset comes from one of the object's tables.
        unsafe { CStr::from_ptr(self.strings.add(offset)) }
    }

    fn symbol(&self, index: u32) -> &Symbol {
        // SAFETY: the index comes from one of the object's tables.
        unsafe { &*self.symbols.add(index as usize) }
    }

    fn name(&self, symbol: &Symbol) -> &CStr {
        self.string(symbol.name as usize)
    }

    /// The symbols that GNU's hash table does not cover, which the undefined ones are among.
    fn unhashed(&self) -> impl Iterator<Item = &Symbol> {
        let table = self.table::<u32>(DT_GNU_HASH).or_else(|| self.table(DT_HASH));
        // SAFETY: the second word of either table is that count.
        (0..table.map_or(0, |table| unsafe { *table.add(1) })).map(|index| self.symbol(index))
    }

    fn definition(&self, name: &CStr) -> Option<&Symbol> {
        let is_it = |symbol: &&Symbol| symbol.section != 0 && self.name(symbol) == name;
        let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
            return self.unhashed().find(is_it);
        };
        let add = |hash: u32, byte: &u8| hash.wrapping_mul(33).wrapping_add((*byte).into());
        let hash = name.to_bytes().iter().fold(5381, add);
        // SAFETY: the table has a header, a filter, the buckets, and a word for each hashed symbol.
        unsafe {
            let [bucket_count, first, filter_words, _] = *table.cast::<[u32; 4]>();
            let filter = table.add(4).cast::<u64>();
            let word = *filter.add((hash / 64).checked_rem(filter_words)? as usize);
            (word >> (hash % 64) & 1 != 0).then_some(())?;
            let buckets = filter.add(filter_words as usize).cast::<u32>();
            let start = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            for index in Some(start).filter(|start| *start >= first.max(1))?.. {
                let link = *buckets.add((bucket_count + index - first) as usize);
                if link | 1 == hash | 1 && is_it(&self.symbol(index)) {
                    return Some(self.symbol(index));
                }
                (link & 1 == 0).then_some(())?;
            }
        }
        None
    }

    pub fn defines(&self, name: &CStr) -> bool {
        self.definition(name).is_some()
    }

    /// Where its definition is. `None` also for a function that only the loader can choose.
    pub fn address_of(&self, name: &CStr) -> Option<usize> {
        let symbol = self.definition(name).filter(|it| it.info & 15 != STT_GNU_IFUNC)?;
        Some(self.loaded.base.wrapping_add(symbol.value))
    }

    /// The names that it takes from other objects: all, or those that it can do without.
    pub fn imports(&self, only_weak: bool) -> impl Iterator<Item = &CStr> {
        let is_wanted =
            move |it: &&Symbol| it.section == 0 && (!only_weak || it.info >> 4 == STB_WEAK);
        self.unhashed().filter(is_wanted).map(|symbol| self.name(symbol))
    }

    /// The libraries that it is linked with.
    pub fn needed(&self) -> impl Iterator<Item = &CStr> {
        self.values(DT_NEEDED).map(|offset| self.string(offset))
    }

    /// Each word in which the loader has put the address of a symbol, with that symbol's name.
    pub fn address_slots(&self) -> impl Iterator<Item = (&CStr, *mut usize)> {
        let count = self.values(DT_RELASZ).next().unwrap_or(0) / size_of::<Relocation>();
        let table = self.table::<Relocation>(DT_RELA).unwrap_or(std::ptr::null());
        // SAFETY: the table has so many.
        let all = unsafe { sys::slice(table, count) }.iter();
        all.filter(|it| matches!(it.kind, R_X86_64_64 | R_X86_64_GLOB_DAT) && it.addend == 0).map(
            |it| {
                let slot = self.loaded.base.wrapping_add(it.offset) as *mut usize;
                (self.name(self.symbol(it.symbol)), slot)
            },
        )
    }

    /// Changes one of the [`address_slots`](Self::address_slots) if it holds `old`.
    ///
    /// # Safety
    /// The loader must be done with the object, and the object must be right with `new`.
    pub unsafe fn replace(&self, slot: *mut usize, old: usize, new: usize) {
        const PROT_READ: c_int = 1;
        const PROT_WRITE: c_int = 2;
        unsafe extern "C" {
            fn mprotect(address: usize, bytes: usize, protection: c_int) -> c_int;
        }
        let page = slot.addr() / PAGE * PAGE;
        let mut is_writable = false;
        let mut is_sealed = false;
        for header in self.loaded.headers() {
            let start = self.loaded.base.wrapping_add(header.address);
            let end = start + header.memory_bytes;
            is_writable |= header.kind == sys::PT_LOAD
                && header.flags & PF_W != 0
                && (start..end).contains(&slot.addr());
            // The loader seals the pages that end within the segment.
            is_sealed |= header.kind == PT_GNU_RELRO && (start + 1..=end).contains(&(page + PAGE));
        }
        // SAFETY: the slot is in the object's data, and its page is left as it was found.
        unsafe {
            if is_writable
                && slot.is_aligned()
                && slot.read_volatile() == old
                && (!is_sealed || mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0)
            {
                slot.write_volatile(new);
                if is_sealed {
                    mprotect(page, PAGE, PROT_READ);
                }
            }
        }
    }
}
