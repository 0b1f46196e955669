//! The library that rocspan loads into a traced program. It links no ROCm library, makes no HIP
//! call, and prints nothing.
//!
//! It has three layers, and none uses a later one:
//!
//! 1. `base` knows the system, the session and its rings, and which call a thread is in.
//! 2. `sources` hook the runtimes, and write what they see to the rings.
//! 3. `entry` has all that the loader, the runtimes and the program call by name. It starts the
//!    sources in the right order.

#![allow(unsafe_code)]
// Without the exported names, nothing uses the rest.
#![cfg_attr(not(shared_library), allow(dead_code, non_snake_case))]

mod base;
mod entry;
mod sources;
