//! Tells the collector's build script where this crate's source is.

fn main() -> Result<(), std::env::VarError> {
    let folder = std::env::var("CARGO_MANIFEST_DIR")?;
    // The path is absolute so that Cargo runs this again when the crate has moved.
    println!("cargo::rerun-if-changed={folder}/build.rs");
    println!("cargo::metadata=source={folder}/src");
    Ok(())
}
