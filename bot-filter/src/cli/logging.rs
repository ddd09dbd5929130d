//! Sends the log to standard error, one escaped line an event.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{config::values::LogFormat, text::printable};

struct EscapedLine;

impl Write for EscapedLine {
    /// Each call holds one whole event.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = printable(String::from_utf8_lossy(event).trim_end()) + "\n";
        // A log that cannot be written must not stop the filter.
        let _ = io::stderr().write_all(line.as_bytes());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// With no format, lines carry no time, as suits a command that soon ends.
pub fn start(format: Option<LogFormat>) {
    let lines = fmt::layer().with_target(false).with_writer(|| EscapedLine);
    let lines = match format {
        None => lines.without_time().boxed(),
        Some(LogFormat::Text) => lines.boxed(),
        Some(LogFormat::Json) => lines.json().flatten_event(true).with_writer(io::stderr).boxed(),
    };
    let own = Targets::new().with_target("bot_filter", Level::INFO);
    tracing_subscriber::registry().with(lines.with_filter(own)).init();
}
