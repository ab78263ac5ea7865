//! `tallyfold completions`

use clap::CommandFactory;

use super::{Cli, print};
use crate::error::Result;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(tallyfold completions bash)
  tallyfold completions fish > ~/.config/fish/completions/tallyfold.fish")]
pub struct Args {
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "tallyfold", &mut script);
        print(String::from_utf8_lossy(&script).trim_end())
    }
}
