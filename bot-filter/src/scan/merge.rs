//! Reads several logs at once, so that their lines come in order of time.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use jiff::Timestamp;

use super::{
    pipeline,
    source::{Chunk, Log, Source},
};
use crate::{
    formats::logs::{BLOCK_BYTES, Choice, Format, Reader, lines},
    system::files,
};

/// Where logs overlap, their lines come in short runs. A thread takes this much of them at once.
const BATCH_BYTES: usize = 256 << 10;
/// Each open log holds a block, so the blocks are smaller where there are many logs.
const BYTES_FOR_ALL_BLOCKS: usize = 8 << 20;
const MIN_BLOCK_BYTES: usize = 16 << 10;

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

/// A log that has not been opened for its turn.
struct Waiting {
    start: Timestamp,
    file: usize,
    /// `None` if a first look has not shown it.
    format: Option<Arc<Format>>,
}

impl Waiting {
    fn look_at(file: usize, path: &Path, choice: &Choice) -> Self {
        // A pipe can be opened only once.
        let log = (path.is_file() && path != "-").then(|| Log::open(file, path, choice));
        let Some(Cursor { next, chunk, .. }) = log.and_then(|log| Cursor::advance(log).ok()) else {
            return Self { start: Timestamp::MIN, file, format: None };
        };
        Self { start: next, file, format: Some(chunk.format).filter(|format| format.is_known()) }
    }
}

pub struct Merged<'a> {
    paths: &'a [PathBuf],
    choice: &'a Choice,
    /// The logs whose time has not come, latest first. Rotated files thus take no memory at once.
    waiting: Vec<Waiting>,
    /// For each file, its cursor while it is open.
    cursors: Vec<Option<Cursor<'a>>>,
    /// The time of each open log's next line, and its file.
    turns: BinaryHeap<Reverse<(Timestamp, usize)>>,
    failures: Vec<(usize, io::Error)>,
}

impl<'a> Merged<'a> {
    pub fn new(paths: &'a [PathBuf], choice: &'a Choice) -> Self {
        // Logs that overlap are all open at once. One that cannot be opened is reported.
        let _ = files::raise_the_limit_on_open_files();
        // Finding a format takes as long as reading thousands of lines, so every core does some.
        let threads = pipeline::threads();
        let look_from = |first: usize| {
            let share = paths.iter().enumerate().skip(first).step_by(threads);
            share.map(|(file, path)| Waiting::look_at(file, path, choice)).collect::<Vec<_>>()
        };
        let mut waiting: Vec<Waiting> = thread::scope(|scope| {
            let shares: Vec<_> =
                (0..threads).map(|first| scope.spawn(move || look_from(first))).collect();
            shares
                .into_iter()
                .flat_map(|share| share.join().expect("reading does not panic"))
                .collect()
        });
        waiting.sort_by_key(|log| Reverse((log.start, log.file)));
        let cursors = paths.iter().map(|_| None).collect();
        Self { paths, choice, waiting, cursors, turns: BinaryHeap::new(), failures: Vec::new() }
    }

    fn open(&mut self, Waiting { file, format, .. }: Waiting) {
        let mut log = Log::open(file, &self.paths[file], self.choice);
        if let Some(format) = format {
            let share = BYTES_FOR_ALL_BLOCKS / self.paths.len();
            log = log.in_blocks_of(share.clamp(MIN_BLOCK_BYTES, BLOCK_BYTES), format);
        }
        self.go_on_with(log);
    }

    fn go_on_with(&mut self, log: Log<'a>) {
        match Cursor::advance(log) {
            Ok(cursor) => {
                let file = cursor.chunk.file;
                self.turns.push(Reverse((cursor.next, file)));
                self.cursors[file] = Some(cursor);
            }
            Err(ended) => self.failures.extend(ended.failure()),
        }
    }

    /// The time of the earliest line of the open logs.
    fn next_turn(&self) -> Timestamp {
        self.turns.peek().map_or(Timestamp::MAX, |Reverse((time, _))| *time)
    }

    fn next_run(&mut self) -> Option<Chunk> {
        while self.waiting.last().is_some_and(|log| log.start <= self.next_turn()) {
            let log = self.waiting.pop()?;
            self.open(log);
        }
        let Reverse((_, file)) = self.turns.pop()?;
        let next_start = self.waiting.last().map_or(Timestamp::MAX, |log| log.start);
        let limit = self.next_turn().min(next_start);
        let cursor = self.cursors[file].as_mut()?;
        let run = cursor.run(limit);
        if cursor.position < cursor.chunk.bytes.len() {
            self.turns.push(Reverse((cursor.next, file)));
        } else {
            let finished = self.cursors[file].take()?;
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
