//! Outputs whose names depend on the process, as `%hostname%/%pid%` does.

mod by_name;
mod placing;
mod template;

pub use by_name::ByName;
pub use placing::Placing;
pub use template::Template;
