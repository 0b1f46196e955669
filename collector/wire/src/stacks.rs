//! The tail of a [`StackDefined`](crate::records::StackDefined).
