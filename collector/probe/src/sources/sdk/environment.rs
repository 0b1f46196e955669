//! Sets a variable while the program's threads may be reading others.
//!
//! `setenv` may free the list that they are going through.

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::base::sys;

/// `entry` is the name, `=` and the value.
pub fn put(entry: &'static CStr) {
    let name = entry.to_bytes().split_inclusive(|&byte| byte == b'=').next().unwrap_or_default();
    // SAFETY: `environ` is null, or a list of C strings that ends in null. The C library copies a
    // list that is not its own before it adds to it.
    unsafe {
        let environ = AtomicPtr::<*const c_char>::from_ptr(&raw mut sys::environ);
        let (old, mut new) = (environ.load(Acquire), Vec::new());
        while !old.is_null() {
            let place = AtomicPtr::<c_char>::from_ptr(old.add(new.len()).cast());
            let other = place.load(Acquire).cast_const();
            if other.is_null() {
                break;
            } else if sys::text(other).starts_with(name) {
                return place.store(entry.as_ptr().cast_mut(), Release);
            }
            new.push(other);
        }
        new.extend([entry.as_ptr(), ptr::null()]);
        _ = environ.compare_exchange(old, new.leak().as_mut_ptr(), AcqRel, Acquire);
    }
}
