//! A background process that ends with its handle.

use std::{
    fs,
    fs::File,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    time::clock_getcpuclockid,
    unistd::Pid,
};

use crate::wait::eventually;

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        let child =
            command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn();
        let child = child.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        eventually(what, || {
            assert!(
                self.child.try_wait().unwrap().is_none(),
                "it ended before {what}:\n{}",
                self.log()
            );
            holds(self)
        });
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        self.wait_until(text, |process| process.log().contains(text));
    }

    /// After `SIGSTOP`, it returns only when every thread has stopped.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
        if signal == Signal::SIGSTOP {
            eventually("the process stops", || self.is_stopped());
        }
    }

    fn is_stopped(&self) -> bool {
        let mut threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        threads.all(|thread| {
            let status = fs::read_to_string(thread.unwrap().path().join("status"));
            status.is_ok_and(|status| status.contains("State:\tT"))
        })
    }

    /// Returns the exit code, if the process had one.
    pub fn stop(mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.child.wait().unwrap().code()
    }

    /// A field of `/proc/PID/status`, without its unit.
    pub fn property(&self, name: &str) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(name)).unwrap();
        line.split_whitespace().nth(1).unwrap().into()
    }

    /// `VmRSS` or `VmHWM`.
    pub fn megabytes(&self, name: &str) -> f64 {
        self.property(name).parse::<f64>().unwrap() * 1024.0 / 1e6
    }

    /// The processor time that it has used, in user and kernel mode.
    pub fn cpu_time(&self) -> Duration {
        let clock = clock_getcpuclockid(Pid::from_raw(self.id().cast_signed())).unwrap();
        clock.now().unwrap().into()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<&str> = log.lines().rev().take(30).collect();
            eprintln!("{}, last line first:\n{}", self.log.display(), last.join("\n"));
        }
        let deadline = Instant::now() + Duration::from_secs(10);
        let mut signals = vec![Signal::SIGCONT, Signal::SIGTERM];
        while matches!(self.child.try_wait(), Ok(None)) {
            signals.drain(..).for_each(|signal| self.signal(signal));
            if Instant::now() > deadline {
                self.signal(Signal::SIGKILL);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
