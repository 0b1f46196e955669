//! The checks of ROCm and the GPUs.

use std::env;
use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::process::Command;

use rocspan::live::sdk::Sdk;
use rocspan::live::{Installation, Settings};
use rocspan::record::Agent;

use super::self_test::{SelfTest, measure};
use super::workload::Measured;
use super::{Findings, timing};

pub fn check(all: &[Installation], can_trace: bool, findings: &mut Findings) -> anyhow::Result<()> {
    if all.is_empty() {
        findings.fault(
            "HIP",
            "no libamdhip64.so was found; export, summary and open need none",
            "name the folder of ROCm or of a Python environment: rocspan doctor FOLDER",
        );
    }
    for installation in all {
        findings.good("HIP", installation.hip.display());
        if !can_trace {
            continue;
        }
        let has_started = match measure(&mut workload(installation)?) {
            Ok(untraced) => {
                report(&self_test(installation, false)?, &untraced, findings);
                true
            }
            Err(failure) => {
                let (finding, remedy) = why_not_started(&failure);
                findings.fault("GPUs", finding, remedy);
                false
            }
        };
        let Some(sdk) = &installation.sdk else {
            findings.lacking("SDK", "no rocprofiler-sdk lies beside this HIP, for --source sdk");
            continue;
        };
        let library = sdk.library.display();
        if !has_started {
            findings.lacking("SDK", format_args!("{library} is not tried, since HIP fails"));
            continue;
        }
        let tried = self_test(installation, true)?;
        if tried.has_calls && tried.process.is_some_and(|it| &*it.source == "sdk") {
            findings.good("SDK", format_args!("{library} serves --source sdk"));
        } else {
            let why: Vec<_> = tried.measured.err().into_iter().chain(tried.notes).collect();
            findings.lacking("SDK", format_args!("{library} records nothing: {}", why.join("; ")));
        }
    }
    Ok(())
}

fn self_test(installation: &Installation, through_sdk: bool) -> anyhow::Result<SelfTest> {
    let sdk = through_sdk.then(|| Sdk { install: installation.sdk.clone(), ..Sdk::default() });
    Ok(SelfTest::run(&mut workload(installation)?, Settings { sdk, ..Settings::default() })?)
}

fn workload(installation: &Installation) -> anyhow::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["doctor", "--start-hip"]).arg(&installation.hip);
    // HIP must find the libraries of its own ROCm before those of any other.
    let others = env::var_os("LD_LIBRARY_PATH");
    let others = others.iter().flat_map(env::split_paths);
    let folders = installation.hip.parent().map(Into::into).into_iter().chain(others);
    command.env("LD_LIBRARY_PATH", env::join_paths(folders)?);
    Ok(command)
}

fn report(test: &SelfTest, untraced: &Measured, findings: &mut Findings) {
    let measured = match &test.measured {
        Ok(measured) => measured,
        Err(failure) => {
            let finding =
                format_args!("work that runs untraced fails when it is traced: {failure}");
            return findings.fault(
                "Tracing",
                finding,
                "do not trace on this machine, and report this output",
            );
        }
    };
    test.gpus.iter().for_each(|gpu| findings.good(&gpu.label(), described(gpu)));
    let is_whole = test.has_calls && !test.gpus.is_empty();
    let (Some(process), true) = (&test.process, is_whole) else {
        return findings.fault(
            "Source",
            format!("this runtime cannot be traced in full: {}", test.notes.join("; ")),
            "use a newer rocspan; or record with rocprofv3, and give that to rocspan export",
        );
    };
    let versions = process.versions().map(|(of, version)| format!(", {of} {version}"));
    findings.good("Source", format!("{}{}", process.source, versions.collect::<String>()));
    test.notes.iter().for_each(|note| findings.lacking("Source", note));
    timing::report_times(&test.traced, measured, findings);
    timing::report_cost(untraced, measured, findings);
}

fn described(gpu: &Agent) -> String {
    let facts = [Some(&gpu.name), Some(&gpu.product), gpu.pci_address.as_ref()];
    let facts = facts.into_iter().flatten().map(|fact| fact.as_str()).filter(|it| !it.is_empty());
    facts.collect::<Vec<_>>().join(", ")
}

fn why_not_started(failure: &str) -> (String, String) {
    if failure.starts_with("hip") && !failure.starts_with("hipGetDeviceCount") {
        let remedy = "see whether other programs can use this GPU, and whether its memory is full";
        return (format!("HIP fails even untraced: {failure}"), remedy.into());
    }
    let finding = format!("HIP does not start: {failure}");
    if !failure.starts_with("hipGetDeviceCount") {
        let remedy = "load its module or activate its environment, so that it finds its libraries";
        return (finding, remedy.into());
    }
    let hiding = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];
    let hiding = hiding.into_iter().find(|name| env::var_os(name).is_some());
    let driver = OpenOptions::new().read(true).write(true).open("/dev/kfd");
    match (driver.map_err(|error| error.kind()), hiding) {
        (Err(ErrorKind::NotFound), _) => (
            "there is no /dev/kfd".into(),
            "go to a node with an AMD GPU and the amdgpu driver; give a container --device \
             /dev/kfd --device /dev/dri"
                .into(),
        ),
        (Err(cause), _) => (
            format!("cannot open /dev/kfd: {cause}"),
            "join the groups render and video, and log in again; in a job, ask for a GPU".into(),
        ),
        (Ok(_), Some(variable)) => (finding, format!("{variable} may hide every GPU: unset it")),
        (Ok(_), None) => {
            (finding, "see with rocminfo whether this ROCm supports the GPU and can open it".into())
        }
    }
}
