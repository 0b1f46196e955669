//! The checks of what the system allows, and of the network.

use std::process::Command;

use rocspan::live::{Error, Recorder, Settings, attach};
use rocspan::otlp::{self, Endpoint, Traces};

use super::Findings;

/// Sets up what `run` would. Returns whether that works.
pub fn session(findings: &mut Findings) -> bool {
    let recorder = match Recorder::start(Settings::default(), Vec::new()) {
        Ok(recorder) => recorder,
        Err(error) => {
            let remedy = match error {
                Error::Memory(_) => "raise that setting or `ulimit -v`, or lower run's --ring-size",
                _ => "raise `ulimit -u`, or the container's limit on processes",
            };
            findings.fault("Shared memory", format!("{:#}", anyhow::Error::new(error)), remedy);
            return false;
        }
    };
    findings.good("Shared memory", "the rings can be made");
    let stored = recorder.trace(&mut Command::new("true")).map(drop);
    recorder.stop();
    match &stored {
        Ok(()) => findings.good("Probe", "it can be stored where programs may load it"),
        Err(error @ Error::NoProbe) => {
            findings.fault("Probe", error, "trace with a build for x86_64-unknown-linux-gnu");
        }
        Err(error) => findings.fault("Probe", error, "use a folder that only you can write to"),
    }
    stored.is_ok()
}

/// Only `attach` needs ptrace, and only for a process that has no dormant probe.
pub fn ptrace(findings: &mut Findings) {
    match attach::ptrace_obstacle() {
        None => findings.good("ptrace", "no kernel setting keeps attach from your processes"),
        Some(obstacle) => findings.lacking("ptrace", format_args!("for attach, {obstacle}")),
    }
}

/// Asks only a receiver that the user has named, or asked for with a bare `--otlp`.
pub fn otlp(option: Option<Option<String>>, findings: &mut Findings) {
    let variables = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
    let is_set = |name| std::env::var(name).is_ok_and(|url| !url.trim().is_empty());
    if option.is_none() && !variables.into_iter().any(is_set) {
        return findings.lacking("OTLP", "no receiver is configured; name one with --otlp URL");
    }
    let endpoint = match Endpoint::<Traces>::new(option.flatten().as_deref()) {
        Ok(endpoint) => endpoint,
        Err(error) => return findings.fault("OTLP", error, "correct that setting"),
    };
    let shown = endpoint.to_string();
    match otlp::check_endpoint(endpoint) {
        Ok(()) => findings.good("OTLP", format_args!("{shown} takes spans")),
        Err(why) => findings.fault(
            "OTLP",
            format_args!("{shown}: {why}"),
            "start the receiver; check its port (4318 for HTTP, 4317 for gRPC), its certificate \
             and OTEL_EXPORTER_OTLP_HEADERS",
        ),
    }
}
