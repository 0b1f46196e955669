//! Lets a launching thread cut the watcher's sleep short.

use std::sync::Mutex;
use std::thread::{self, Thread};
use std::time::Duration;

use crate::base::lock;

static SLEEPER: Mutex<Option<Thread>> = Mutex::new(None);

pub fn sleep(longest: Duration) {
    *lock(&SLEEPER) = Some(thread::current());
    thread::park_timeout(longest);
}

#[cold]
pub fn wake() {
    lock(&SLEEPER).as_ref().map(Thread::unpark);
}
