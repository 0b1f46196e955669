//! Compiles the `.proto` file with protox, so that nobody needs `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    prost_build::compile_fds(protox::compile(["perfetto.proto"], ["proto"])?)?;
    Ok(())
}
