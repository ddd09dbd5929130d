//! Sends the log to standard error, one escaped line an event.
//!
//! The daemon's lines go through a queue, so that a full pipe loses lines and stalls nothing.

use std::{
    io::{self, Write},
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{config::values::LogFormat, system::sync::locked, terminal::text::printable};

const MAX_QUEUED_LINES: usize = 2048;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

struct Queue {
    lines: SyncSender<String>,
    /// The other end, until the thread that writes takes it.
    unread: Mutex<Option<Receiver<String>>>,
    unwritten: AtomicU64,
    dropped: AtomicU64,
}

/// Only the daemon has one.
static QUEUE: OnceLock<Queue> = OnceLock::new();

/// Writes a line to standard error. In the daemon it never waits.
pub fn write_line(line: String) {
    let Some(queue) = QUEUE.get() else {
        return write_now(&line);
    };
    queue.unwritten.fetch_add(1, Ordering::Relaxed);
    if queue.lines.try_send(line).is_err() {
        queue.unwritten.fetch_sub(1, Ordering::Relaxed);
        queue.dropped.fetch_add(1, Ordering::Relaxed);
    }
}

fn write_now(line: &str) {
    // A log that cannot be written must not stop the filter.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Receives one whole event in each call.
struct Lines(LogFormat);

impl Write for Lines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(event);
        write_line(match self.0 {
            LogFormat::Text => printable(line.trim_end()),
            LogFormat::Json => line.trim_end().into(),
        });
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn own_events() -> Targets {
    Targets::new().with_target("bot_filter", Level::INFO)
}

/// Lines carry no time, as suits a command that soon ends.
pub fn start_for_command() {
    let lines =
        fmt::layer().with_target(false).without_time().with_writer(|| Lines(LogFormat::Text));
    tracing_subscriber::registry().with(lines.with_filter(own_events())).init();
}

/// Lines wait in the queue until `start_writing`.
pub fn start_for_daemon(format: LogFormat) {
    let (lines, unread) = mpsc::sync_channel(MAX_QUEUED_LINES);
    QUEUE.get_or_init(|| Queue {
        lines,
        unread: Mutex::new(Some(unread)),
        unwritten: AtomicU64::new(0),
        dropped: AtomicU64::new(0),
    });
    let lines = fmt::layer().with_target(false).with_writer(move || Lines(format));
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines.with_filter(own_events())).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

/// Starts a thread, which would keep any capability that the daemon has not yet given up.
pub fn start_writing() {
    let Some(queue) = QUEUE.get() else { return };
    let Some(lines) = locked(&queue.unread).take() else { return };
    thread::spawn(move || {
        for line in lines {
            write_now(&line);
            queue.unwritten.fetch_sub(1, Ordering::Relaxed);
        }
    });
}

/// Gives the last lines a moment to be written before the process ends.
pub fn flush() {
    let Some(queue) = QUEUE.get() else { return };
    start_writing();
    let deadline = Instant::now() + FLUSH_TIMEOUT;
    while queue.unwritten.load(Ordering::Relaxed) > 0 && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
}

pub fn dropped_lines() -> u64 {
    QUEUE.get().map_or(0, |queue| queue.dropped.load(Ordering::Relaxed))
}
