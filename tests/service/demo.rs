//! `demo` and `completions`, which need no configuration.

use std::process::Command;

use crate::support::{Process, get, scratch_folder, wait_until};

/// In an empty folder, which is also its place for temporary files.
fn tallyfold(arguments: &[&str], folder: &tempfile::TempDir) -> Process {
    let mut command = Command::new(Process::binary());
    command.args(arguments).current_dir(folder).env("TMPDIR", folder.path());
    command.env("DATABASE_URL", "sqlite://the-users-own.db").env_remove("RUST_LOG");
    Process::spawn(command)
}

#[test]
fn the_demo_counts_what_it_sent_and_leaves_nothing_behind() {
    for events in ["0", "1", "45000"] {
        let folder = scratch_folder();
        let outcome = tallyfold(&["demo", "--events", events], &folder).wait().exits(0);
        let outcome = outcome.says(&[&format!("\n{events} events"), "every row matches"]);
        assert_eq!(outcome.stderr, "");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn the_live_demo_serves_until_ctrl_c() {
    let folder = scratch_folder();
    let demo = tallyfold(&["demo"], &folder);
    wait_until("totals", || demo.stdout().contains("valid_clicks"));
    let output = demo.stdout();
    let address = output.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    assert_eq!(get(&format!("{address}healthz"), &[]).0, 200);
    demo.signal("INT");
    demo.wait().exits(0);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn completions_know_the_commands_and_their_options() {
    let folder = scratch_folder();
    for shell in ["bash", "zsh", "fish"] {
        let outcome = tallyfold(&["completions", shell], &folder).wait();
        outcome.exits(0).says(&["preview", "until-caught-up"]);
    }
}
