//! Standard output, and the terminal that may be behind it.

use std::io::{self, Write};

use anyhow::Context;
use console::Term;
use rocspan::summary::Layout;

/// A narrower terminal wraps the lines, since tables would lose their names.
const NARROWEST: usize = 60;

/// What suits `terminal`. Colours go only to a terminal, and not if `NO_COLOR` is set.
pub fn layout(terminal: &Term) -> Layout {
    let plain = Layout::default();
    let width = terminal.size_checked().map(|(_, columns)| usize::from(columns).max(NARROWEST));
    let colour = terminal.features().colors_supported();
    Layout { width: width.unwrap_or(plain.width), colour, ..plain }
}

/// A reader that has seen enough, as `head` soon has, is no error.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_ref()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
