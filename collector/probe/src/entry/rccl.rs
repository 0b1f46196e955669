//! RCCL's functions.

use std::ffi::CStr;

use crate::base::libraries::Dlsym;

/// What is to answer this call of `dlsym`, if it asks for one of RCCL's functions.
pub fn lookup(_handle: usize, _name: &CStr, _caller: usize) -> Option<Dlsym> {
    None
}
