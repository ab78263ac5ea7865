//! A running `tallyfold`. It is killed when dropped, and shows its log if the test failed.

use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{assert_contains, get, retry, scratch_folder, setting, wait_until};

pub struct Process {
    child: Child,
    output: TempDir,
}

/// What a finished process left.
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// As of the last look, a moment before its end.
    pub peak_memory_mib: u64,
}

impl Process {
    pub fn binary() -> String {
        match option_env!("CARGO_BIN_EXE_tallyfold") {
            Some(built) if std::env::var_os("TALLYFOLD_TEST_BINARY").is_none() => built.into(),
            _ => setting("BINARY"),
        }
    }

    pub fn spawn(mut command: Command) -> Self {
        let output = scratch_folder();
        let file = |name| std::fs::File::create(output.path().join(name)).unwrap();
        command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"));
        Self { child: command.spawn().unwrap(), output }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path().join(name)).unwrap()).into_owned()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn log(&self) -> String {
        self.read("stderr")
    }

    /// Waits for a line of the log that has all of `parts`, in any case.
    #[track_caller]
    pub fn wait_for_log(&self, parts: &[&str]) -> String {
        let matches = |line: &&str| {
            parts.iter().all(|part| line.to_lowercase().contains(&part.to_lowercase()))
        };
        retry("a log line", || self.log().lines().find(matches).map(String::from).ok_or(parts))
    }

    /// `http://HOST:PORT`
    #[track_caller]
    pub fn address(&self) -> String {
        let line = self.wait_for_log(&["serving HTTP"]);
        let (_, rest) = line.split_once("address=").unwrap();
        format!("http://{}", rest.split_whitespace().next().unwrap())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        get(&format!("{}{path}", self.address()), &[])
    }

    /// The sum of the series that start with `prefix`, such as `name` or `name{label="x"`.
    #[track_caller]
    pub fn metric(&self, prefix: &str) -> f64 {
        let (_, page) = self.get("/metrics");
        let series = page.lines().filter(|line| line.starts_with(prefix));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    #[track_caller]
    pub fn wait_for_metric(&self, prefix: &str, wanted: impl Fn(f64) -> bool) {
        retry(prefix, || {
            let value = self.metric(prefix);
            if wanted(value) { Ok(()) } else { Err(value) }
        });
    }

    #[track_caller]
    pub fn wait_for_partitions(&self, count: u32) {
        self.wait_for_metric("tallyfold_assigned_partitions", |owned| owned == f64::from(count));
    }

    /// Waits until it has folded something that it has not stored.
    #[track_caller]
    pub fn wait_for_unflushed_totals(&self) {
        self.wait_for_metric("tallyfold_memory_bytes{budget=\"totals\"", |bytes| bytes > 0.0);
    }

    /// `None` once it has ended.
    pub fn peak_memory_mib(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
        Some(line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, name: &str) {
        send_signal(self.child.id(), name);
    }

    pub fn freeze(&self) {
        self.signal("STOP");
    }

    pub fn wake(&self) {
        self.signal("CONT");
    }

    /// SIGKILL, for a process that must have lived until now.
    #[track_caller]
    pub fn kill(mut self) {
        assert!(self.is_running(), "the process had ended by itself");
    }

    /// SIGTERM, which must end the process with 0.
    #[track_caller]
    pub fn stop(self) -> Outcome {
        // It handles signals by the time that it serves.
        self.address();
        self.signal("TERM");
        self.wait().exits(0)
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let mut peak_memory_mib = 0;
        wait_until("the process to end", || {
            peak_memory_mib = self.peak_memory_mib().unwrap_or(peak_memory_mib);
            !self.is_running()
        });
        let code = self.child.wait().unwrap().code();
        Outcome { code, stdout: self.stdout(), stderr: self.log(), peak_memory_mib }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        let status = self.child.wait().unwrap();
        // The test harness shows this only for a test that fails.
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        if cfg!(test) {
            let tail = lines[lines.len().saturating_sub(60)..].join("\n");
            eprintln!("--- process {} ({status})\n{tail}", self.child.id());
        }
    }
}

pub fn send_signal(process_id: u32, name: &str) {
    let status = Command::new("sh").arg("-c").arg(format!("kill -{name} {process_id}")).status();
    assert!(status.unwrap().success());
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.text());
        self
    }

    /// Asserts that the output has each of `parts`, in any case.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert_contains(&self.text(), part);
        }
        self
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
