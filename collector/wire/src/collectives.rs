//! The tail of a [`CollectivesDefined`](crate::records::CollectivesDefined).
