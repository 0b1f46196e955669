//! C and C++ frames, as addresses in files. Their names are found outside the program.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocspan_wire::stacks::{Definition, MAX_FRAMES, Stamp};

use super::definitions::{Key, Kind, define_stack};
use crate::base::{loader, sys};

pub fn stack() -> Option<u32> {
    loader::ask(|changes| {
        let addresses = walk();
        // After a library is unloaded, its addresses may mean another's code.
        let key_of = |kind, address: usize| Key::new(kind).with([address as u64, changes.unloads]);
        let key =
            addresses.iter().fold(key_of(Kind::Stack, 0), |key, &it| key.with([it as u64, 0]));
        key.id_or(|key| {
            let mut maps = None;
            let frames = addresses.iter().take(MAX_FRAMES).map(|&address| {
                key_of(Kind::Frame, address).id_or(|key| {
                    let Some((base, Range { start, .. })) = object_at(address) else {
                        return key
                            .define(Definition::Address { binary: 0, offset: address as u64 });
                    };
                    let binary = key_of(Kind::Binary, start).id_or(|key| {
                        let read = || std::fs::read("/proc/thread-self/maps").unwrap_or_default();
                        key.define(binary_at(address, maps.get_or_insert_with(read)))
                    })?;
                    key.define(Definition::Address { binary, offset: (address - base) as u64 })
                })
            });
            define_stack(key, frames, addresses.len() > MAX_FRAMES)
        })
    })
}

/// An address within the current instruction of each frame but the probe's, the innermost first.
/// It stops one after [`MAX_FRAMES`].
fn walk() -> Vec<usize> {
    let (mut all, probe) = (Vec::with_capacity(64), probe());
    sys::any_frame(|address| {
        all.extend((!probe.contains(&address)).then_some(address));
        all.len() > MAX_FRAMES
    });
    all
}

/// The probe's own addresses.
fn probe() -> Range<usize> {
    static START: AtomicUsize = AtomicUsize::new(0);
    static END: AtomicUsize = AtomicUsize::new(0);
    if END.load(Acquire) == 0
        && let Some((_, all)) = object_at((&raw const START).addr())
    {
        START.store(all.start, Relaxed);
        END.store(all.end, Release);
    }
    START.load(Relaxed)..END.load(Relaxed)
}

/// How far the loaded object with this address was moved, and all its addresses.
fn object_at(address: usize) -> Option<(usize, Range<usize>)> {
    let mut found = (0, 0..0);
    let is_found = sys::any_loaded_object(|object| {
        found = (object.base, object.addresses());
        found.1.contains(&address)
    });
    is_found.then_some(found)
}

/// The file that is mapped there. The loader's name for it may be relative, or another file's by now.
fn binary_at(address: usize, maps: &[u8]) -> Definition<'_> {
    let path = mapped_path(address, maps).unwrap_or_default();
    match path.strip_suffix(b" (deleted)") {
        Some(path) => Definition::Binary { path, stamp: None },
        None => {
            let file = std::fs::metadata(OsStr::from_bytes(path));
            Definition::Binary { path, stamp: file.ok().as_ref().and_then(Stamp::of) }
        }
    }
}

fn mapped_path(address: usize, maps: &[u8]) -> Option<&[u8]> {
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let [start, end] = [start, end].map(|it| usize::from_str_radix(it, 16).ok());
        (start?..end?).contains(&address).then(|| fields.nth(4))?.map(<[u8]>::trim_ascii_start)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mapped_path_may_hold_any_bytes() {
        let maps = b"1000-2000 r--p 00000000 00:00 0 \n\
            2000-3000 r-xp 00001000 fe:01 77         /a b/\xff.so (deleted)\n";
        let path = |address| super::mapped_path(address, maps);
        assert_eq!(path(0x2000).unwrap(), b"/a b/\xff.so (deleted)");
        assert_eq!([path(0x1fff), path(0x3000)], [Some(&b""[..]), None]);
    }
}
