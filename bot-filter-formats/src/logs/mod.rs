//! Reads access logs.
//!
//! A file has a [`Format`], found from a sample of its lines, that says where every field is. Each
//! line loses its wrappers, and one of the format's layouts then cuts it into a [`Record`].

mod choice;
mod columns;
mod combined;
mod directive;
mod escape;
mod field;
mod format;
mod haproxy;
mod input;
mod json;
mod known;
mod pattern;
mod record;
#[cfg(test)]
mod tests;
mod time;
mod w3c;
mod wrapper;

pub use choice::{Choice, FieldKey, FormatName};
pub use format::{Format, Reader};
pub use input::{Blocks, MAX_LINE_BYTES, lines};
pub use record::{Part, Parts, Record};

/// Why a line gives no request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    NotARequest,
    /// Two readings of it would give different clients.
    Ambiguous,
    TooLong,
    /// Servers escape that byte, so this is many lines, and reading the first would lose the rest.
    CarriageReturn,
}

impl Unreadable {
    /// What to show of a line that was skipped for this reason.
    pub fn describe(self, line: &[u8]) -> String {
        let line = String::from_utf8_lossy(line);
        match self {
            Self::NotARequest => line.into(),
            Self::Ambiguous => format!("(more than one address could be the client) {line}"),
            Self::TooLong => "(longer than 64 KiB)".into(),
            Self::CarriageReturn => {
                "(a carriage return inside the line; save the log with LF line ends)".into()
            }
        }
    }
}
