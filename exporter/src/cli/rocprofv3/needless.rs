//! rocprofv3's options that ask for what rocspan does anyway. They are checked, and have no effect.

#[derive(clap::Args)]
pub struct NeedlessOptions {
    // A Perfetto file is written as the program runs, so there is no buffer that could fill.
    #[arg(long, hide = true, value_name = "BACKEND", value_parser = backend)]
    perfetto_backend: Option<String>,
    #[arg(long, hide = true, value_name = "KB")]
    perfetto_buffer_size: Option<u64>,
    #[arg(long, hide = true, value_name = "POLICY", value_parser = ["discard", "ring_buffer"])]
    perfetto_buffer_fill_policy: Option<String>,
    #[arg(long, hide = true, value_name = "KB")]
    perfetto_shmem_size_hint: Option<u64>,

    // The files are written outside the program, and are whole when rocspan ends.
    #[arg(long, hide = true)]
    disable_signal_handlers: bool,
    #[arg(long, hide = true)]
    process_sync: bool,
    #[arg(long, hide = true)]
    attach_sync_output: bool,

    // No ROCTx library is preloaded, and a process without records gets no files.
    #[arg(long, hide = true)]
    suppress_marker_preload: bool,
    #[arg(long, hide = true, value_name = "KB")]
    minimum_output_data: Option<u64>,
}

fn backend(name: &str) -> Result<String, &'static str> {
    match name {
        "inprocess" => Ok(name.into()),
        _ => Err("rocspan does not send to Perfetto's daemons: use inprocess, and open the file"),
    }
}
