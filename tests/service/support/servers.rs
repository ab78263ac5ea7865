//! Servers of one test's own, for it to kill, freeze and damage.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::process::send_signal;
use super::{scratch_folder, wait_until};

pub struct Servers {
    folder: TempDir,
    services: Vec<String>,
}

impl Servers {
    pub fn broker() -> Self {
        Self::start(&[], &["kafka"])
    }

    /// `options` and `services` are those of `tests/services start`.
    pub fn start(options: &[&str], services: &[&str]) -> Self {
        let services = services.iter().map(|service| service.to_string()).collect();
        let servers = Self { folder: scratch_folder(), services };
        std::fs::set_permissions(servers.folder(), PermissionsExt::from_mode(0o755)).unwrap();
        servers.script("start", options);
        servers
    }

    fn script(&self, action: &str, options: &[&str]) {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/services"));
        command.arg(action).args(options).arg(self.folder()).args(&self.services);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// What `TALLYFOLD_TEST_{name}` would be for these servers.
    pub fn setting(&self, name: &str) -> String {
        let exports = std::fs::read_to_string(self.folder().join("env")).unwrap();
        let (_, rest) = exports.split_once(&format!("TALLYFOLD_TEST_{name}='")).unwrap();
        rest.split('\'').next().unwrap().into()
    }

    fn process_id(&self, server: &str) -> u32 {
        let file = self.folder().join(server).join("pid");
        std::fs::read_to_string(file).unwrap().trim().parse().unwrap()
    }

    /// `server` is such as `kafka-1` or `postgres`.
    pub fn signal(&self, server: &str, name: &str) {
        send_signal(self.process_id(server), name);
    }

    /// Sends a signal that ends the server, and waits for that.
    pub fn end(&self, server: &str, signal: &str) {
        self.signal(server, signal);
        let output = PathBuf::from(format!("/proc/{}/fd/2", self.process_id(server)));
        wait_until("the server to end", || !output.exists());
    }

    /// Starts what is not running, with the data and ports that it had.
    pub fn revive(&self) {
        self.script("start", &[]);
    }

    /// The first broker's first file of a partition's records.
    pub fn segment(&self, topic: &str, partition: i32) -> PathBuf {
        self.folder().join(format!("kafka-1/data/{topic}-{partition}/{:020}.log", 0))
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.script("stop", &[]);
    }
}
