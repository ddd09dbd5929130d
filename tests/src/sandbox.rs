//! A folder of its own in which the binary runs. This part needs no root.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    panic,
    path::PathBuf,
    process::{Command, Stdio},
    sync::Once,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    fixtures::{GOOGLE_RANGES, binary},
    process::Process,
};

pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    #[track_caller]
    pub fn fails_with(self, message: &str) {
        assert!(
            self.code == 2 && self.stderr.contains(message),
            "expected {message:?} in {self:#?}"
        );
    }
}

/// The test harness holds a failure's message back until every test has ended, so a log that is
/// shortened or cut off loses it. Writing to the stream itself gets past the harness.
fn show_failures_at_once() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |failure| {
            let summary = failure.to_string().replace('\n', " ");
            let _ = writeln!(io::stderr(), "{summary:.900}");
            usual_hook(failure);
        }));
    });
}

impl Default for Sandbox {
    /// Its configuration file points `google-common` at the fixture, `google.txt`.
    fn default() -> Self {
        show_failures_at_once();
        let sandbox = Self(tempfile::Builder::new().prefix("bot-filter-").tempdir().unwrap());
        // Web servers read it after they give up root.
        fs::set_permissions(sandbox.0.path(), PermissionsExt::from_mode(0o755)).unwrap();
        sandbox.write("google.txt", GOOGLE_RANGES);
        sandbox.configure("");
        sandbox
    }
}

impl Sandbox {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn configure(&self, toml: &str) {
        self.write("config.toml", format!("lists.google-common = \"google.txt\"\n{toml}"));
    }

    /// Any program, with this folder's settings and none of the caller's.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env_clear();
        command.env(
            "PATH",
            std::env::var("LAB_PATH").or(std::env::var("PATH")).unwrap_or_default()
                + ":/usr/sbin:/sbin",
        );
        // Nothing here may try the default table's server.
        command.env("BOT_FILTER_NETWORKS", "none");
        for (variable, name) in [
            ("HOME", "home"),
            ("BOT_FILTER_CONFIG", "config.toml"),
            ("BOT_FILTER_STATE_DIR", "state"),
            ("BOT_FILTER_SOCKET", "control.sock"),
        ] {
            command.env(variable, self.path(name));
        }
        command
    }

    /// Arguments are split at spaces, except between single quotes.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(binary());
        for (index, part) in arguments.split('\'').enumerate() {
            if index % 2 == 1 {
                command.arg(part);
            } else {
                command.args(part.split_whitespace());
            }
        }
        command
    }

    pub fn cli(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments), b"")
    }

    pub fn json(&self, arguments: &str) -> Value {
        self.cli(&format!("{arguments} --json")).json()
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        Process::start(command, self.path(&format!("{}.log", fastrand::u32(..))))
    }

    /// Starts the daemon, and waits until it is ready.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Process {
        let mut daemon = self.spawn(&mut self.command(&format!("run {arguments}")));
        daemon.wait_for_log("ready");
        daemon
    }

    pub fn list(&self, name: &str) -> Value {
        let status = self.json("status");
        status["lists"]
            .as_array()
            .unwrap()
            .iter()
            .find(|list| list["name"] == name)
            .unwrap()
            .clone()
    }

    pub fn packets(&self, source: &str, action: &str) -> u64 {
        packets(&self.json("stats"), source, action)
    }
}

pub fn packets(stats: &Value, source: &str, action: &str) -> u64 {
    let counters = stats["counters"].as_array().unwrap().iter();
    let chosen =
        counters.filter(|counter| counter["source"] == source && counter["action"] == action);
    chosen.map(|counter| counter["packets"].as_u64().unwrap()).sum()
}
