//! Reads the logs one after another, as blocks of lines that each know their format.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::formats::logs::{Blocks, Choice, Format};

/// Lines that follow each other in one file.
pub struct Chunk {
    /// The file's place among the arguments.
    pub file: usize,
    pub format: Arc<Format>,
    pub bytes: Vec<u8>,
}

/// One log, from its start to its end or to the first error.
pub struct Log<'a> {
    file: usize,
    choice: &'a Choice,
    blocks: Blocks,
    format: Option<Arc<Format>>,
}

impl<'a> Log<'a> {
    pub fn open(file: usize, path: &Path, choice: &'a Choice) -> Self {
        let blocks = if path == Path::new("-") {
            Blocks::new(io::stdin())
        } else {
            File::open(path).map_or_else(Blocks::failed, Blocks::new)
        };
        Self { file, choice, blocks, format: None }
    }

    /// For a log whose format has been found in a whole block, so that smaller ones will do.
    pub fn in_blocks_of(self, block_bytes: usize, format: Arc<Format>) -> Self {
        Self { blocks: self.blocks.of_about(block_bytes), format: Some(format), ..self }
    }

    /// The file, and why it ended early if it did.
    pub fn failure(self) -> Option<(usize, io::Error)> {
        Some((self.file, self.blocks.error?))
    }
}

impl Iterator for Log<'_> {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        let bytes = self.blocks.next()?;
        let known = self.format.take().filter(|format| format.is_known());
        let format = known.unwrap_or_else(|| Arc::new(Format::detect(self.choice, &bytes)));
        self.format = Some(format.after(&bytes).map_or_else(|| format.clone(), Arc::new));
        Some(Chunk { file: self.file, format, bytes })
    }
}

/// Gives out the work for one thread at a time.
pub trait Source: Send {
    /// Empty at the end.
    fn next_chunks(&mut self) -> Vec<Chunk>;

    /// The files that could not be read to their end, and why.
    fn failures(&mut self) -> Vec<(usize, io::Error)>;
}

pub struct InOrder<'a> {
    paths: std::iter::Enumerate<std::slice::Iter<'a, PathBuf>>,
    choice: &'a Choice,
    current: Option<Log<'a>>,
    failures: Vec<(usize, io::Error)>,
}

impl<'a> InOrder<'a> {
    pub fn new(paths: &'a [PathBuf], choice: &'a Choice) -> Self {
        Self { paths: paths.iter().enumerate(), choice, current: None, failures: Vec::new() }
    }
}

impl Source for InOrder<'_> {
    fn next_chunks(&mut self) -> Vec<Chunk> {
        loop {
            if let Some(chunk) = self.current.as_mut().and_then(Log::next) {
                return vec![chunk];
            }
            self.failures.extend(self.current.take().and_then(Log::failure));
            let Some((file, path)) = self.paths.next() else { return Vec::new() };
            self.current = Some(Log::open(file, path, self.choice));
        }
    }

    fn failures(&mut self) -> Vec<(usize, io::Error)> {
        std::mem::take(&mut self.failures)
    }
}
