//! Reads access logs.
//!
//! A file has a [`Format`], found from a sample of its lines, that says where every field is. Each
//! line loses its wrappers, and one of the format's layouts then cuts it into a [`Record`].

mod choice;
mod columns;
mod combined;
mod directive;
mod entries;
mod envelope;
mod escape;
mod field;
mod field_key;
mod format;
mod haproxy;
mod input;
mod json;
mod known;
mod line;
mod pattern;
mod pieces;
mod record;
mod request;
#[cfg(test)]
mod tests;
mod time;
mod w3c;
mod wrapper;

pub use choice::{Choice, FormatName};
pub use field_key::FieldKey;
pub use format::{Format, Reader};
pub use input::{BLOCK_BYTES, Blocks};
pub use line::{MAX_LINE_BYTES, lines};
pub use pieces::Pieces;
pub use record::{Part, Parts, Record, Unreadable};
