//! `rocspan completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, terminal};

const EXAMPLES: &str = "\
Examples:
  source <(rocspan completions bash)
  rocspan completions zsh > ~/.zfunc/_rocspan
  rocspan completions fish > ~/.config/fish/completions/rocspan.fish";

/// Print the script with which a shell completes rocspan's commands and options
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Completions {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "rocspan", &mut script);
        terminal::print(script).map(|()| ExitCode::SUCCESS)
    }
}
