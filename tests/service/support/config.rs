//! A configuration file, and the commands that run with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use toml::{Table, Value};

use super::{Outcome, Process, scratch_folder, setting, unique_name};

#[derive(Clone)]
pub struct Config {
    pub table: Table,
    folder: Arc<TempDir>,
    binary: String,
}

impl Config {
    pub fn new(toml: &str) -> Self {
        Self {
            table: toml.parse().unwrap(),
            folder: Arc::new(scratch_folder()),
            binary: Process::binary(),
        }
    }

    /// A copy with `toml` laid over it, table by table.
    pub fn with(&self, toml: &str) -> Self {
        let mut copy = self.clone();
        overlay(&mut copy.table, toml.parse().unwrap());
        copy
    }

    pub fn without(&self, path: &[&str]) -> Self {
        let mut copy = self.clone();
        let (key, parents) = path.split_last().unwrap();
        let parent = parents
            .iter()
            .fold(&mut copy.table, |table, name| table[*name].as_table_mut().unwrap());
        parent.remove(*key).unwrap();
        copy
    }

    /// A copy whose commands are those of the last release of storage format 1.
    pub fn of_format_1(&self) -> Self {
        Self { binary: setting("FORMAT_1"), ..self.clone() }
    }

    pub fn with_database(&self, url: &str) -> Self {
        self.with(&format!("database.url = '{url}'"))
    }

    pub fn with_brokers(&self, brokers: &str) -> Self {
        self.with(&format!("kafka.brokers = '{brokers}'"))
    }

    pub fn with_kafka(&self, properties: &[(&str, &str)]) -> Self {
        properties.iter().fold(self.clone(), |config, (name, value)| {
            config.with(&format!("kafka.properties.'{name}' = '{value}'"))
        })
    }

    pub fn group(&self) -> &str {
        self.table["kafka"]["group"].as_str().unwrap()
    }

    pub fn rollups(&self) -> impl Iterator<Item = &str> {
        self.table["rollups"].as_table().unwrap().keys().map(String::as_str)
    }

    /// Where commands run, and where relative paths in the configuration lead.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self) -> PathBuf {
        let file = self.folder().join(format!("{}.toml", unique_name()));
        std::fs::write(&file, self.table.to_string()).unwrap();
        file
    }

    /// `tallyfold ARGUMENTS -c FILE`, not yet started.
    pub fn command(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = std::process::Command::new(&self.binary);
        command.args(arguments).arg("-c").arg(self.write()).current_dir(self.folder());
        command.env_remove("RUST_LOG");
        command
    }

    /// The same, in a process that can't allocate more than 1 GiB.
    pub fn capped_command(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = std::process::Command::new("prlimit");
        command.arg(format!("--data={}", 1 << 30)).arg(&self.binary);
        command.args(arguments).arg("-c").arg(self.write()).env_remove("RUST_LOG");
        command
    }

    /// Starts the service.
    pub fn start(&self) -> Process {
        Process::spawn(self.command(&["run"]))
    }

    /// Runs a command to its end.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Process::spawn(self.command(arguments)).wait()
    }

    /// Runs the service until it has stored what the topic holds now.
    #[track_caller]
    pub fn catch_up(&self) -> Outcome {
        self.run(&["run", "--until-caught-up"]).exits(0)
    }
}

fn overlay(base: &mut Table, changes: Table) {
    for (key, change) in changes {
        match (base.get_mut(&key), change) {
            (Some(Value::Table(inner)), Value::Table(change)) => overlay(inner, change),
            (_, change) => drop(base.insert(key, change)),
        }
    }
}
