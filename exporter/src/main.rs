//! The `rocspan` command.

fn main() {}
