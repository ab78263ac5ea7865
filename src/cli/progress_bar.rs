//! Progress of long commands, on standard error.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// It is hidden unless standard error is a terminal, and clears itself when it is dropped.
pub fn new(total: u64, message: impl Into<String>) -> ProgressBar {
    let template = "{msg} {wide_bar} {percent}% {eta} left";
    ProgressBar::new(total)
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_message(message.into())
        .with_finish(ProgressFinish::AndClear)
}
