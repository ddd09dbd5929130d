//! Reads several logs at once, so that their lines come in order of time.

use std::{cmp::Reverse, io, path::PathBuf, sync::Arc};

use jiff::Timestamp;

use super::source::{Chunk, Log, Source};
use crate::formats::logs::{Choice, Format, Reader, lines};

/// Where logs overlap, their lines come in short runs. A thread takes this much of them at once.
const BATCH_BYTES: usize = 256 << 10;

/// A log that is being read, and what is left of its latest chunk.
struct Cursor<'a> {
    log: Log<'a>,
    chunk: Chunk,
    position: usize,
    /// The times of the next line and of the chunk's last.
    next: Timestamp,
    last: Timestamp,
}

fn first_time<'a>(format: &Format, mut lines: impl Iterator<Item = &'a [u8]>) -> Option<Timestamp> {
    let mut reader = Reader::new(format);
    lines.find_map(|line| reader.read(line)?.ok()?.time)
}

impl<'a> Cursor<'a> {
    /// Gives the log back at its end.
    fn advance(mut log: Log<'a>) -> Result<Self, Box<Log<'a>>> {
        let Some(chunk) = log.next() else { return Err(Box::new(log)) };
        let next = first_time(&chunk.format, lines(&chunk.bytes)).unwrap_or(Timestamp::MIN);
        let last =
            first_time(&chunk.format, chunk.bytes.rsplit(|byte| *byte == b'\n')).unwrap_or(next);
        Ok(Self { log, chunk, position: 0, next, last })
    }

    /// The next line, and those after it that are no later than `limit`.
    fn run(&mut self, limit: Timestamp) -> Chunk {
        let Chunk { file, format, bytes } = &mut self.chunk;
        let rest = &bytes[self.position..];
        let mut length = rest.len();
        if self.last > limit {
            let (mut reader, mut start) = (Reader::new(format), 0);
            for line in lines(rest) {
                // The first line's time is known, but it may be a heading.
                let reading =
                    if start > 0 || line.starts_with(b"#") { reader.read(line) } else { None };
                if let Some(time) =
                    reading.and_then(|reading| reading.ok()?.time).filter(|time| *time > limit)
                {
                    (self.next, length) = (time, start);
                    break;
                }
                start += line.len() + 1;
            }
        }
        let run = Chunk { file: *file, format: format.clone(), bytes: rest[..length].to_vec() };
        self.position += length;
        if let Some(changed) = format.after(&run.bytes) {
            *format = Arc::new(changed);
        }
        run
    }
}

pub struct Merged<'a> {
    paths: &'a [PathBuf],
    choice: &'a Choice,
    /// The logs whose time has not come, latest first. Rotated files thus take no memory at once.
    closed: Vec<(Timestamp, usize)>,
    open: Vec<Cursor<'a>>,
    failures: Vec<(usize, io::Error)>,
}

impl<'a> Merged<'a> {
    pub fn new(paths: &'a [PathBuf], choice: &'a Choice) -> Self {
        let start_of = |(file, path): (usize, &PathBuf)| {
            // A pipe can be opened only once.
            let log = (path.is_file() && path != "-").then(|| Log::open(file, path, choice));
            let cursor = log.and_then(|log| Cursor::advance(log).ok());
            (cursor.map_or(Timestamp::MIN, |cursor| cursor.next), file)
        };
        let mut closed: Vec<_> = paths.iter().enumerate().map(start_of).collect();
        closed.sort_by_key(|start| Reverse(*start));
        Self { paths, choice, closed, open: Vec::new(), failures: Vec::new() }
    }

    fn go_on_with(&mut self, log: Log<'a>) {
        match Cursor::advance(log) {
            Ok(cursor) => self.open.push(cursor),
            Err(ended) => self.failures.extend(ended.failure()),
        }
    }

    fn next_run(&mut self) -> Option<Chunk> {
        let earliest = |open: &[Cursor]| open.iter().map(|cursor| cursor.next).min();
        while let Some((_, file)) =
            self.closed.pop_if(|(start, _)| earliest(&self.open).is_none_or(|next| *start <= next))
        {
            self.go_on_with(Log::open(file, &self.paths[file], self.choice));
        }
        let first = (0..self.open.len())
            .min_by_key(|index| (self.open[*index].next, self.open[*index].chunk.file))?;
        let others = self.open.iter().enumerate().filter(|(index, _)| *index != first);
        let others = others
            .map(|(_, cursor)| cursor.next)
            .chain(self.closed.last().map(|(start, _)| *start));
        let limit = others.min().unwrap_or(Timestamp::MAX);
        let cursor = &mut self.open[first];
        let run = cursor.run(limit);
        if cursor.position == cursor.chunk.bytes.len() {
            let finished = self.open.swap_remove(first);
            self.go_on_with(finished.log);
        }
        Some(run)
    }
}

impl Source for Merged<'_> {
    fn next_chunks(&mut self) -> Vec<Chunk> {
        let (mut runs, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(run) = self.next_run()
        {
            bytes += run.bytes.len();
            runs.push(run);
        }
        runs
    }

    fn failures(&mut self) -> Vec<(usize, io::Error)> {
        std::mem::take(&mut self.failures)
    }
}
