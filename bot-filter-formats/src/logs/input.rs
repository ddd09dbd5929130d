//! Cuts a plain or compressed stream into blocks of whole lines.

use std::io::{self, Read};

use memchr::{memchr_iter, memrchr};

use crate::{text::decode, unpack::unpack};

pub const MAX_LINE_BYTES: usize = 64 << 10;
/// Large enough that handing a block to a thread costs nothing, and small enough to stay in its cache.
const BLOCK_BYTES: usize = 512 << 10;

/// The lines of a block, without their line feeds.
#[inline]
pub fn lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let unended = Some(block.len()).filter(|_| block.last().is_some_and(|byte| *byte != b'\n'));
    let mut start = 0;
    memchr_iter(b'\n', block).chain(unended).map(move |end| {
        let line = &block[start..end];
        start = end + 1;
        line
    })
}

pub struct Blocks {
    input: Option<Box<dyn Read + Send>>,
    /// The start of the line that the last block ended in.
    partial: Vec<u8>,
    /// Why the stream ended early. The line that it ended in is left out.
    pub error: Option<io::Error>,
}

impl Blocks {
    pub fn new(input: impl Read + Send + 'static) -> Self {
        unpack(input).map_or_else(Self::failed, |plain| Self {
            input: Some(Box::new(decode(plain))),
            partial: Vec::new(),
            error: None,
        })
    }

    pub fn failed(error: io::Error) -> Self {
        Self { input: None, partial: Vec::new(), error: Some(error) }
    }
}

impl Iterator for Blocks {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let mut block = Vec::with_capacity(self.partial.len() + BLOCK_BYTES);
        block.append(&mut self.partial);
        loop {
            let start = block.len();
            let read = self.input.as_mut()?.take(BLOCK_BYTES as u64).read_to_end(&mut block);
            let whole = memrchr(b'\n', &block[start..]).map_or(0, |at| start + at + 1);
            match read {
                Ok(BLOCK_BYTES) if whole == 0 => {
                    // What is kept is enough to show that the line is too long.
                    block.truncate(2 * MAX_LINE_BYTES);
                    continue;
                }
                Ok(BLOCK_BYTES) => self.partial = block.split_off(whole),
                Ok(_) => self.input = None,
                Err(error) => {
                    block.truncate(whole);
                    (self.input, self.error) = (None, Some(error));
                }
            }
            return Some(block).filter(|block| !block.is_empty());
        }
    }
}
