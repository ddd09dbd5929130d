//! Reads the bytes that are added to one file, and notices when it is rewritten.

use std::{
    fs::File,
    io,
    os::unix::fs::{FileExt, MetadataExt},
};

use memchr::{memchr, memrchr};
use nix::unistd::{Whence, lseek};

use crate::formats::logs::MAX_LINE_BYTES;

const ANCHOR_BYTES: usize = 1024;
const MAX_READ_BYTES: usize = 1 << 20;
const MAX_PAUSES: usize = 16;

pub struct Tail {
    file: File,
    offset: u64,
    /// The last bytes that were read. If the file has others there, it has been rewritten.
    anchor: Vec<u8>,
    /// When the file had last changed at the previous look.
    modified: (i64, i64),
    /// The start of a line that is still being written.
    partial: Vec<u8>,
    /// Each length of `partial` at which the file was seen to end.
    pauses: Vec<usize>,
    /// The last look ended inside a line, and not because it came in the middle of a write.
    may_be_cut: bool,
    is_behind: bool,
}

#[derive(Default)]
pub struct Growth {
    pub bytes: usize,
    /// The file was rewritten, and is read again from its start.
    pub restart: Option<Restart>,
    /// What was added to the first line after each time that the file ended inside it.
    pub continuations: Vec<Vec<u8>>,
}

pub struct Restart {
    pub may_be_inside_a_line: bool,
}

pub fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..memrchr(b'\n', bytes).map_or(0, |at| at + 1)]
}

/// Comparing slices is many times faster than looking at each byte.
fn is_all_zeros(bytes: &[u8]) -> bool {
    bytes.first() == Some(&0) && bytes[1..] == bytes[..bytes.len() - 1]
}

impl Tail {
    pub fn new(file: File) -> Self {
        Self {
            file,
            offset: 0,
            anchor: Vec::new(),
            modified: (0, 0),
            partial: Vec::new(),
            pauses: Vec::new(),
            may_be_cut: false,
            is_behind: false,
        }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn is_at_the_start(&self) -> bool {
        self.offset == 0
    }

    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    pub fn may_be_cut(&self) -> bool {
        self.may_be_cut
    }

    fn is_inside_a_line(&self) -> bool {
        !self.partial.is_empty()
    }

    /// Fills `block` with the whole lines among the file's last `max_bytes`, and goes on from its
    /// end. Returns whether anything comes before them.
    pub fn skip_to_end(&mut self, max_bytes: usize, block: &mut Vec<u8>) -> io::Result<bool> {
        let size = self.file.metadata()?.len();
        let start = size.saturating_sub(max_bytes as u64);
        self.offset = start;
        self.read_up_to(size, block)?;
        self.keep_whole_lines(block);
        if start > 0 {
            block.drain(..memchr(b'\n', block).map_or(0, |at| at + 1));
        }
        Ok(start > 0)
    }

    /// Fills `block` with the whole lines that have been added. It may leave some for the next call.
    pub fn read_new_lines(&mut self, block: &mut Vec<u8>) -> io::Result<Growth> {
        block.clear();
        let mut growth = Growth::default();
        let about = self.file.metadata()?;
        let modified = (about.mtime(), about.mtime_nsec());
        if about.len() == self.offset && modified == self.modified {
            return Ok(growth);
        }
        if !self.read_up_to(about.len(), block)? {
            growth.restart = Some(Restart { may_be_inside_a_line: self.may_be_cut });
            (self.offset, self.anchor, self.partial, self.pauses) = Default::default();
            self.read_up_to(about.len(), block)?;
        }
        self.modified = modified;
        growth.bytes = block.len();
        if is_all_zeros(block) {
            self.cross_a_hole(about.len());
            // They stand for what a line has lost. Before a line, they are only a gap.
            block.truncate(if self.is_inside_a_line() { 2 * MAX_LINE_BYTES } else { 0 });
        }
        growth.continuations = self.keep_whole_lines(block);
        Ok(growth)
    }

    /// Reads the anchor and the bytes after it in one call, so that no rewrite can come between
    /// them. Returns false if the anchor is gone.
    fn read_up_to(&mut self, size: u64, block: &mut Vec<u8>) -> io::Result<bool> {
        let waiting = usize::try_from(size.saturating_sub(self.offset)).unwrap_or(usize::MAX);
        let known = self.anchor.len();
        block.resize(known + waiting.min(MAX_READ_BYTES), 0);
        let length = self.file.read_at(block, self.offset - known as u64)?;
        block.truncate(length);
        if !block.starts_with(&self.anchor) {
            return Ok(false);
        }
        self.anchor = block[length.saturating_sub(ANCHOR_BYTES)..].to_vec();
        block.drain(..known);
        self.offset += block.len() as u64;
        self.is_behind = self.offset < size;
        Ok(true)
    }

    /// A writer that does not append leaves a hole where an emptied file's lines were.
    fn cross_a_hole(&mut self, size: u64) {
        let Ok(offset) = self.offset.try_into() else { return };
        let data = match lseek(&self.file, offset, Whence::SeekData) {
            Ok(data) => data.unsigned_abs(),
            Err(nix::Error::ENXIO) => size,
            Err(_) => return,
        };
        if data > self.offset {
            (self.offset, self.anchor) = (data, vec![0]);
            self.is_behind = data < size;
        }
    }

    /// Whether the file has more than was read, once the write that is in progress has ended.
    ///
    /// A file grows page by page during a write, so a look can see half of a line that is being
    /// written whole. A search for data waits for the writer's lock, which `stat` does not.
    fn goes_on(&self) -> bool {
        lseek(&self.file, self.offset.cast_signed(), Whence::SeekData).is_ok()
    }

    /// Puts the unfinished line before `block`, and takes the next one off its end. Returns the
    /// continuations of the line that is now finished.
    fn keep_whole_lines(&mut self, block: &mut Vec<u8>) -> Vec<Vec<u8>> {
        if self.is_inside_a_line() {
            block.splice(..0, self.partial.drain(..));
        }
        self.partial = block.split_off(whole_lines(block).len());
        self.partial.drain(..self.partial.iter().take_while(|byte| **byte == 0).count());
        // What is kept is enough to show that the line is too long.
        self.partial.truncate(2 * MAX_LINE_BYTES);
        let mut continuations = Vec::new();
        if let Some(end) = memchr(b'\n', block) {
            continuations.extend(self.pauses.drain(..).map(|pause| block[pause..end].to_vec()));
        }
        self.may_be_cut = self.is_inside_a_line() && (self.is_behind || !self.goes_on());
        if self.may_be_cut && !self.is_behind && self.pauses.len() < MAX_PAUSES {
            self.pauses.push(self.partial.len());
            self.pauses.dedup();
        }
        continuations
    }
}
