//! Prints reports, as tables for people or as JSON.

use std::{
    fmt::{self, Display},
    io::{self, ErrorKind, Write},
};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

pub use crate::terminal::table::{or_dash, table, table_of};
use crate::terminal::text::printable;

/// Whoever reads the output has seen enough.
#[derive(Debug)]
pub struct ClosedPipe;

impl Display for ClosedPipe {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("standard output is closed")
    }
}

impl std::error::Error for ClosedPipe {}

pub fn print(text: impl Display) -> Result<()> {
    writeln!(io::stdout().lock(), "{}", lines(text)).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => error.into(),
    })
}

/// The text with its line breaks, and with every other control character escaped.
pub fn lines(text: impl Display) -> String {
    text.to_string().lines().map(printable).collect::<Vec<_>>().join("\n")
}

#[derive(clap::Args, Clone, Copy)]
pub struct Output {
    /// Print JSON
    #[arg(long, global = true, help_heading = crate::config::options::GLOBAL, display_order = 100)]
    pub json: bool,
}

impl Output {
    pub fn report<T: Serialize>(
        self,
        report: &T,
        for_people: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        if !self.json {
            return print(for_people(report));
        }
        print(crate::terminal::text::json(report)?)
    }
}

/// The distance from now, in its largest unit.
pub fn distance(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_secs().unsigned_abs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
