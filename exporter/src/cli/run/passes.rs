//! Runs the command once for each job of an input file.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::Context;

use super::end_as;
use super::supervisor::Supervisor;
use crate::cli::closing;
use crate::cli::ending::Ending;
use crate::cli::log_level::LogLevel;
use crate::cli::signals::BlockedSignals;

/// Each pass is a rocspan of its own, since that gives its descriptors up to the command. A pass
/// that fails, or is asked to end, is the last.
pub fn in_turn(lines: &[Vec<OsString>]) -> anyhow::Result<ExitCode> {
    let rocspan = std::env::current_exe().context("cannot find rocspan's own file")?;
    let signals = BlockedSignals::block()?;
    let mut ending = Ending::new(Default::default());
    for (line, number) in lines.iter().zip(1..) {
        if LogLevel::Info.is_on() {
            closing::say(format_args!("pass {number} of {}", lines.len()));
        }
        let mut command = Command::new(&rocspan);
        let mut pass = signals.restore_for(command.args(&line[1..])).spawn()?;
        let status = Supervisor::new(&pass, &signals, &mut ending).wait(&mut pass, || {})?;
        if !status.success() || ending.is_asked_for() {
            if number < lines.len() {
                closing::say(format_args!("the passes after pass {number} are not run"));
            }
            return Ok(end_as(status, false));
        }
    }
    Ok(ExitCode::SUCCESS)
}
