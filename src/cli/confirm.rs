//! Asking before a command deletes or rewrites what is stored.

use std::io::{IsTerminal, stdin};

use super::print;
use super::table::printable;
use crate::core::problem::Problem;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Consent {
    /// Go ahead without asking
    #[arg(long)]
    yes: bool,
}

impl Consent {
    /// Says what will happen, and fails unless the user agrees.
    pub fn ask(&self, effect: &str) -> Result<()> {
        print(printable(effect))?;
        self.require()
    }

    pub fn require(&self) -> Result<()> {
        let mut answer = String::new();
        if !self.yes && stdin().is_terminal() {
            eprint!("Go ahead? [y/N] ");
            // No answer is no.
            let _ = stdin().read_line(&mut answer);
        }
        match self.yes || ["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
            true => Ok(()),
            false => {
                Err(Error::Usage(Problem::new("nothing was changed").help("add --yes to go ahead")))
            }
        }
    }
}
