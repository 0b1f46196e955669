//! Makes one trace of all the inputs. It uses the readers, and none of them uses it.

mod anchors;
mod dedup;
mod file_kind;
pub mod inputs;
mod job;
pub mod play;
mod timeline;
