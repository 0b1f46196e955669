//! Compiles the probe and its tool library into shared libraries, which `live` embeds.
//!
//! Stable Cargo cannot depend on a shared library, so this runs `rustc` itself, on the sources that
//! those crates announce through their `links` metadata. Only this build sets `shared_library`,
//! without which they export no symbol. It is always optimised, since the probe runs inside the
//! programs that are being measured.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::process::Command;
use std::{env, fs};

/// The beginnings of the `RUSTFLAGS` that apply to the libraries too. Others could harm a traced
/// program: `panic=abort` would kill it, and coverage or a sanitizer would bring a runtime into it.
const SAFE_FLAGS: [&str; 12] = [
    "-Cdebuginfo",
    "-Cdwarf-version",
    "-Cforce-frame-pointers",
    "-Clink-arg",
    "-Clink-self-contained",
    "-Clinker-features",
    "-Clinker=",
    "-Crelro-level",
    "-Cstrip",
    "-Ctarget-cpu",
    "--remap-path-prefix",
    "--sysroot",
];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = env::var("OUT_DIR")?;
    let (probe, tool) = (format!("{out}/probe.so"), format!("{out}/tool.so"));
    // Cargo.toml depends on the probe only for the target that ROCm runs on.
    if env::var_os("DEP_ROCSPAN_PROBE_SOURCE").is_some() {
        let wire = format!("{out}/librocspan_wire.rlib");
        compile("wire", "rlib", &wire, &[])?;
        let any_glibc = any_glibc(&out)?;
        let any_glibc: Vec<_> = any_glibc.iter().map(String::as_str).collect();
        compile("tool", "cdylib", &tool, &[&["-Clto", "-Cpanic=abort"], &*any_glibc].concat())?;
        // `-Bsymbolic`: the probe's own references to `dlsym` and the like mean its own.
        let flags =
            ["-Clto", "-Clink-arg=-Wl,-Bsymbolic", &format!("--extern=rocspan_wire={wire}")];
        compile("probe", "cdylib", &probe, &[&flags, &*any_glibc].concat())?;
    } else {
        fs::write(&probe, [])?;
        fs::write(&tool, [])?;
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(probe)?);
    println!("cargo::rustc-env=ROCSPAN_PROBE_HASH={:016x}", hasher.finish());
    Ok(())
}

fn compile(name: &str, crate_type: &str, output: &str, flags: &[&str]) -> Result<()> {
    let source = env::var(format!("DEP_ROCSPAN_{}_SOURCE", name.to_uppercase()))?;
    println!("cargo::rerun-if-changed={source}");
    let mut rustc = rustc(&format!("{source}/lib.rs"), crate_type, output)?;
    rustc.args(["--crate-name", &format!("rocspan_{name}")]);
    rustc.args(["--cfg=shared_library", "-Copt-level=3", "-Ccodegen-units=1"]);
    // Line tables are enough for a backtrace, and keep the embedded file small.
    let has_debug = !matches!(&*env::var("DEBUG")?, "false" | "0" | "none");
    rustc.arg(if has_debug { "-Cdebuginfo=line-tables-only" } else { "-Cstrip=debuginfo" });
    // Panic messages name these files, and the probe should not differ by where it was built.
    rustc.arg(format!("--remap-path-prefix={source}={name}/src")).args(flags);
    run(rustc)
}

/// The flags that link a library against empty stand-ins for the C library. Its symbols then name
/// no version, so it loads on an older glibc than it was built on.
fn any_glibc(out: &str) -> Result<Vec<String>> {
    let (folder, source) = (format!("{out}/empty"), format!("{out}/empty.rs"));
    fs::create_dir_all(&folder)?;
    for library in ["c", "dl", "gcc_s", "m", "pthread", "rt", "util"] {
        fs::write(format!("{folder}/lib{library}.a"), "!<arch>\n")?;
    }
    fs::write(
        &source,
        "#![no_std] #[panic_handler] fn f(_: &core::panic::PanicInfo) -> ! { loop {} }",
    )?;
    let mut flags = vec![format!("-Lnative={folder}"), "-Clink-arg=-Wl,--no-as-needed".into()];
    for name in ["libdl.so.2", "libpthread.so.0", "libc.so.6"] {
        let path = format!("{folder}/{name}.stand-in");
        let mut rustc = rustc(&source, "cdylib", &path)?;
        rustc.args(["-Cpanic=abort", &format!("-Clink-arg=-Wl,-soname,{name}")]);
        run(rustc)?;
        flags.push(format!("-Clink-arg={path}"));
    }
    Ok(flags)
}

fn rustc(source: &str, crate_type: &str, output: &str) -> Result<Command> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([source, "--edition=2024", "--crate-type", crate_type, "-o", output]);
    rustc.args(["--target", &env::var("TARGET")?]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(safe_flags(&env::var("CARGO_ENCODED_RUSTFLAGS")?));
    Ok(rustc)
}

fn run(mut rustc: Command) -> Result<()> {
    if rustc.status()?.success() { Ok(()) } else { Err(format!("{rustc:?} failed").into()) }
}

/// Those of Cargo's encoded flags that [`SAFE_FLAGS`] allows, each joined with its value.
fn safe_flags(encoded: &str) -> Vec<String> {
    let mut words = encoded.split('\x1f');
    let flags = std::iter::from_fn(|| {
        Some(match words.next()? {
            "-C" | "--codegen" => format!("-C{}", words.next()?),
            long @ ("--remap-path-prefix" | "--sysroot") => format!("{long}={}", words.next()?),
            flag => flag.replacen("--codegen=", "-C", 1),
        })
    });
    flags.filter(|flag| SAFE_FLAGS.iter().any(|safe| flag.starts_with(safe))).collect()
}
