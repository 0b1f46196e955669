//! Compiles the probe into a shared library, which `live` embeds, and likewise its tool library.
//!
//! It is always optimised, since it runs inside the programs that are being measured.

use std::env::{self, VarError};
use std::error::Error;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=probe/src");
    println!("cargo::rerun-if-changed=tool/src");
    println!("cargo::rerun-if-changed=wire/src");
    let out = env::var("OUT_DIR")?;
    let (wire, probe) = (format!("{out}/librocspan_wire.rlib"), format!("{out}/probe.so"));
    let tool = format!("{out}/tool.so");
    if !env::var("TARGET")?.starts_with("x86_64-unknown-linux-gnu") {
        // ROCm runs nowhere else, but recordings can be read anywhere.
        return Ok([probe, tool].iter().try_for_each(|file| std::fs::write(file, []))?);
    }
    run(rustc("wire", "rlib", &wire)?)?;
    let mut small = rustc("tool", "cdylib", &tool)?;
    small.args(["-Cpanic=abort", "-Clto", "-Cstrip=debuginfo"]);
    run(small)?;
    let mut link = rustc("probe", "cdylib", &probe)?;
    link.arg(format!("--extern=rocspan_wire={wire}"));
    // `-Bsymbolic`: the probe's own references to `dlsym` and the like mean its own.
    link.args(["-Clto", "-Cstrip=debuginfo", "-Clink-arg=-Wl,-Bsymbolic"]);
    run(link)
}

fn rustc(name: &str, kind: &str, output: &str) -> Result<Command, VarError> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([&format!("{name}/src/lib.rs"), "--crate-name", &format!("rocspan_{name}")]);
    rustc.args(["--crate-type", kind, "--target", &env::var("TARGET")?, "-o", output]);
    rustc.args(["--edition=2024", "-Copt-level=3", "-Ccodegen-units=1"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc)
}

fn run(mut rustc: Command) -> Result<(), Box<dyn Error>> {
    if rustc.status()?.success() { Ok(()) } else { Err(format!("{rustc:?} failed").into()) }
}
