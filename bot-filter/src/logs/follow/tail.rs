//! One followed file: what is new in it, and what format it has.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use memchr::{memchr, memrchr};

use crate::formats::logs::{Choice, Format, MAX_LINE_BYTES};

/// A file is known by this much of its start, when it is emptied or copied.
const HEAD_BYTES: usize = 512;
const SAMPLE_BYTES: usize = 256 << 10;
const MAX_READ_BYTES: usize = 1 << 20;

pub struct Tail {
    /// Its latest name.
    pub path: PathBuf,
    file: File,
    offset: u64,
    /// The start of a line that is still being written.
    partial: Vec<u8>,
    /// The line at the offset began earlier, so it is left out.
    is_inside_a_line: bool,
    head: Vec<u8>,
    /// The head that it had before it was last emptied.
    former_head: Vec<u8>,
    last_growth: Instant,
    /// Its first lines, until there are enough to be sure of the format.
    sample: Vec<u8>,
    sampled_bytes: usize,
    format: Option<Format>,
}

fn read_at(file: &File, offset: u64, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; max_bytes];
    let length = file.read_at(&mut bytes, offset)?;
    bytes.truncate(length);
    Ok(bytes)
}

fn whole_lines(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.truncate(memrchr(b'\n', &bytes).map_or(0, |at| at + 1));
    bytes
}

impl Tail {
    pub fn from_start(path: PathBuf, file: File) -> io::Result<Self> {
        Ok(Self {
            head: read_at(&file, 0, HEAD_BYTES)?,
            path,
            file,
            offset: 0,
            partial: Vec::new(),
            is_inside_a_line: false,
            former_head: Vec::new(),
            last_growth: Instant::now(),
            sample: Vec::new(),
            sampled_bytes: 0,
            format: None,
        })
    }

    /// What the file holds already serves only as a sample.
    pub fn skip_to_end(&mut self) -> io::Result<()> {
        self.offset = self.file.metadata()?.len();
        let start = self.offset.saturating_sub(SAMPLE_BYTES as u64);
        let mut end =
            read_at(&self.file, start, usize::try_from(self.offset - start).unwrap_or(0))?;
        self.is_inside_a_line = end.last().is_some_and(|byte| *byte != b'\n');
        if start > 0 {
            end.drain(..memchr(b'\n', &end).map_or(end.len(), |at| at + 1));
            // A W3C heading is at the file's start.
            self.sample = whole_lines(read_at(&self.file, 0, 4096)?);
        }
        self.sample.extend(whole_lines(end));
        Ok(())
    }

    /// The last lines that the file held when it was opened, until any more have been read.
    pub fn sample(&self) -> &[u8] {
        &self.sample
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// Whether a file with this name and start is `copytruncate`'s copy of this one.
    pub fn is_copied_to(&self, other: &Self) -> bool {
        let name =
            |tail: &Self| tail.path.file_name().unwrap_or_default().as_encoded_bytes().to_vec();
        let (own, others) = (name(self), name(other));
        let stem = own.strip_suffix(b".log").unwrap_or(&own);
        let agrees = |head: &&Vec<u8>| {
            !head.is_empty() && (head.starts_with(&other.head) || other.head.starts_with(head))
        };
        others.len() > own.len()
            && others.starts_with(stem)
            && [&self.head, &self.former_head].iter().any(agrees)
    }

    pub fn quiet_for(&self) -> Duration {
        self.last_growth.elapsed()
    }

    /// Fills `block` with the whole lines that have been added. It may leave some for the next call.
    pub fn read_new_lines(&mut self, block: &mut Vec<u8>) -> io::Result<()> {
        block.clear();
        let size = self.file.metadata()?.len();
        if size == self.offset && self.quiet_for() > Duration::from_secs(1) {
            return Ok(());
        }
        // An emptied file may have grown past the offset again.
        let head = read_at(&self.file, 0, HEAD_BYTES)?;
        if size < self.offset || !head.starts_with(&self.head) {
            self.former_head = std::mem::take(&mut self.head);
            (self.offset, self.is_inside_a_line) = (0, false);
            self.partial.clear();
        }
        self.head = head;
        let waiting = usize::try_from(size.saturating_sub(self.offset)).unwrap_or(usize::MAX);
        if waiting == 0 {
            return Ok(());
        }
        block.extend(&self.partial);
        let start = block.len();
        block.resize(start + waiting.min(MAX_READ_BYTES), 0);
        let length = self.file.read_at(&mut block[start..], self.offset)?;
        block.truncate(start + length);
        self.offset += length as u64;
        self.last_growth = Instant::now();
        if self.is_inside_a_line {
            let end = memchr(b'\n', block);
            block.drain(..end.map_or(block.len(), |at| at + 1));
            self.is_inside_a_line = end.is_none();
        }
        let whole = memrchr(b'\n', block).map_or(0, |at| at + 1);
        self.partial = block.drain(whole..).collect();
        // A writer that does not append leaves zeros where an emptied file's lines were.
        self.partial.drain(..self.partial.iter().take_while(|byte| **byte == 0).count());
        self.partial.truncate(2 * MAX_LINE_BYTES);
        Ok(())
    }

    /// Makes the format be found again, as the user's choice may have changed.
    pub fn forget_format(&mut self) {
        self.format = None;
    }

    /// The format at the start of these new lines. It is found again each time that the sample
    /// has doubled, so that a few odd first lines cannot settle it.
    pub fn format_for(&mut self, choice: &Choice, block: &[u8]) -> Format {
        let is_usable = self.format.as_ref().is_none_or(|format| format.name().is_some());
        if self.sample.len() >= SAMPLE_BYTES && !is_usable {
            (self.sample, self.sampled_bytes) = (Vec::new(), 0);
        }
        let before = self.sample.len();
        if before < SAMPLE_BYTES {
            self.sample.extend(whole_lines(block[..block.len().min(SAMPLE_BYTES)].to_vec()));
        }
        let known = self.format.take().filter(|_| self.sample.len() < 2 * self.sampled_bytes);
        let format = known.unwrap_or_else(|| {
            self.sampled_bytes = self.sample.len();
            let format = Format::detect(choice, &self.sample);
            format.after(&self.sample[..before]).unwrap_or(format)
        });
        self.format = Some(format.after(block).unwrap_or_else(|| format.clone()));
        format
    }

    pub fn format(&self) -> Option<&Format> {
        self.format.as_ref()
    }
}
