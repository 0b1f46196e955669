//! What a command says at its end. It all goes to standard error, which leaves standard output
//! to a traced program.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::Write;

use indicatif::HumanCount;
use rocspan::record::RecordCounts;
use rocspan::sink::Report;
use rocspan::summary::harmless;

use super::log_level::LogLevel;

/// Tells our lines from the program's.
pub const PREFIX: &str = "rocspan: ";

/// Prints a line. Control characters, which a name from a recording may hold, are made harmless.
/// A closed standard error is ignored.
pub fn say(line: impl Display) {
    let line = line.to_string().split('\n').map(harmless).collect::<Vec<_>>().join("\n");
    if line.starts_with("error:") || LogLevel::Warning.is_on() {
        // One write, since the program and our other threads write there too.
        let _ = std::io::stderr().write_all(format!("{PREFIX}{line}\n").as_bytes());
    }
}

/// Says what was read, linked, written and lost. Returns whether no output failed.
pub fn report(counts: &RecordCounts, report: &Report) -> bool {
    counts.gaps.iter().for_each(|cause| say(format_args!("the trace is not whole: {cause}")));
    let line = closing_line(counts, &report.written);
    if counts.records_lost() > 0 && !LogLevel::Info.is_on() {
        say(&line);
    }
    conclude(line, report)
}

/// Says the report's notes, `line` and its failures. Returns whether there was no failure.
pub fn conclude(line: impl Display, report: &Report) -> bool {
    report.notes.iter().for_each(say);
    if LogLevel::Info.is_on() {
        let mut said = HashSet::new();
        report.pointers.iter().filter(|line| said.insert(*line)).for_each(say);
        say(line);
    }
    report.failures.iter().for_each(|failure| say(format_args!("error: {failure}")));
    report.failures.is_empty()
}

fn closing_line(counts: &RecordCounts, written: &[String]) -> String {
    let read = listed(&[
        (counts.calls, "call"),
        (counts.markers, "marker"),
        (counts.kernels, "kernel"),
        (counts.copies, "copy"),
        (counts.others, "other record"),
    ]);
    let read = read.as_deref().unwrap_or("no records");
    let mut parts = vec![match listed(&[(counts.filtered, "record")]) {
        Some(filtered) => format!("kept {read}; filtered out {filtered}"),
        None => format!("read {read}"),
    }];
    if counts.operations() > 0 {
        let (linked, all) = (HumanCount(counts.linked), HumanCount(counts.operations()));
        parts.push(format!("linked {linked} of {all} GPU operations to their launch"));
    }
    let doubts =
        [(counts.unreported, "operation"), (counts.damaged, "record"), (counts.evicted, "record")];
    let endings = ["launched and never reported", "with damaged times", "not waited for"];
    for (count, ending) in doubts.into_iter().zip(endings) {
        parts.extend(listed(&[count]).map(|count| format!("{count} {ending}")));
    }
    let written = if written.is_empty() { "nothing".into() } else { written.join(" and ") };
    parts.push(format!("wrote {written}"));
    let lost = counts.lost.iter().map(|(cause, n)| format!("{} ({cause})", HumanCount(*n)));
    let lost = lost.collect::<Vec<_>>().join(", ");
    parts.push(format!("lost {}", if lost.is_empty() { "0" } else { &lost }));
    parts.join("; ")
}

/// Such as `1 call, 1,200 copies`. Counts of 0 are left out.
fn listed(counts: &[(u64, &str)]) -> Option<String> {
    let phrase = |&(count, noun): &(u64, &str)| match (count, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{} {stem}ies", HumanCount(count)),
        (_, None) => format!("{} {noun}s", HumanCount(count)),
    };
    let phrases: Vec<_> = counts.iter().filter(|(count, _)| *count > 0).map(phrase).collect();
    (!phrases.is_empty()).then(|| phrases.join(", "))
}
