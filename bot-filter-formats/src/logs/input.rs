//! Cuts a plain or compressed stream into blocks of whole lines.

use std::io::{self, Read};

use memchr::memrchr;

use super::{entries::Entries, line::MAX_LINE_BYTES, pieces::Pieces};
use crate::{text::decode, unpack::unpack};

/// Large enough that handing a block to a thread costs nothing, and small enough to stay in its cache.
pub const BLOCK_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct Blocks {
    input: Option<Box<dyn Read + Send>>,
    block_bytes: usize,
    /// The start of the line that the last block ended in.
    partial: Vec<u8>,
    is_at_the_start: bool,
    entries: Option<Entries>,
    pieces: Pieces,
    /// Why the stream ended early. The line that it ended in is left out.
    pub error: Option<io::Error>,
}

impl Blocks {
    pub fn new(input: impl Read + Send + 'static) -> Self {
        match unpack(input) {
            Ok(plain) => Self {
                input: Some(Box::new(decode(plain))),
                block_bytes: BLOCK_BYTES,
                is_at_the_start: true,
                ..Self::default()
            },
            Err(error) => Self::failed(error),
        }
    }

    /// For a stream that is open beside many others. A block is still as long as its line needs.
    pub fn of_about(self, block_bytes: usize) -> Self {
        Self { block_bytes, ..self }
    }

    pub fn failed(error: io::Error) -> Self {
        Self { error: Some(error), ..Self::default() }
    }

    fn next_physical_lines(&mut self) -> Option<Vec<u8>> {
        let mut block = Vec::with_capacity(self.partial.len() + self.block_bytes);
        block.append(&mut self.partial);
        loop {
            let start = block.len();
            let read = self.input.as_mut()?.take(self.block_bytes as u64).read_to_end(&mut block);
            let is_at_the_end = read.as_ref().is_ok_and(|length| *length < self.block_bytes);
            if std::mem::take(&mut self.is_at_the_start) {
                self.entries = Entries::starting(&block);
            }
            if let Some(entries) = &mut self.entries {
                entries.flatten(&mut block, start);
            }
            let whole = memrchr(b'\n', &block[start..]).map_or(0, |at| start + at + 1);
            match read {
                Ok(_) if is_at_the_end => self.input = None,
                Ok(_) if whole == 0 => {
                    // What is kept is enough to show that the line is too long.
                    block.truncate(MAX_LINE_BYTES + MAX_LINE_BYTES / 2);
                    continue;
                }
                Ok(_) => self.partial = block.split_off(whole),
                Err(error) => {
                    block.truncate(whole);
                    (self.input, self.error) = (None, Some(error));
                }
            }
            return Some(block).filter(|block| !block.is_empty());
        }
    }
}

impl Iterator for Blocks {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let Some(mut block) = self.next_physical_lines() else {
            return Some(self.pieces.unfinished()).filter(|block| !block.is_empty());
        };
        self.pieces.join(&mut block);
        Some(block)
    }
}
