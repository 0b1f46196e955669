//! Outputs whose names depend on the process, as `%hostname%/%pid%` does.

mod by_name;
mod placing;
mod ranks;
mod template;

pub use by_name::ByName;
pub use placing::Placing;
pub use ranks::{MissingRanks, rank_to_add, with_rank};
pub use template::Template;
