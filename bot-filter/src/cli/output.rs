//! Prints reports, as tables for people or as JSON.

use std::{
    fmt::{self, Display},
    io::{self, ErrorKind, Write},
};

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use jiff::Timestamp;
use serde::Serialize;

use crate::text::printable;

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
    #[arg(long, global = true, display_order = 100)]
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
        print(crate::text::json(report)?)
    }
}

pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    table_of(&headings, rows.into_iter().map(Vec::from))
}

/// A heading that ends in `>` aligns its column right.
pub fn table_of(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(headings.iter().map(|heading| heading.trim_end_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell))));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.ends_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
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
