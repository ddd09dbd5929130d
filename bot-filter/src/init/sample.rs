//! Reads the latest requests of the web server's logs.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use crate::formats::logs::{self, Choice, Format, Reader, Record};

const BYTES_OF_EACH_FILE: u64 = 512 << 10;

#[derive(Default)]
pub struct Sample {
    /// The logs that can be followed. An empty one is taken to be.
    pub readable: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
    /// The files that have requests, with those that the last rotation put aside.
    pub files: Vec<PathBuf>,
    /// In order of time.
    pub requests: Vec<Record<'static>>,
}

impl Sample {
    pub fn of(logs: &[PathBuf], choice: &Choice) -> Self {
        let mut sample = Self::default();
        for log in logs.iter().filter(|log| log.is_file()) {
            if sample.add(log, choice) {
                sample.readable.push(log.clone());
                sample.add(&log.with_added_extension("1"), choice);
            } else {
                sample.unreadable.push(log.clone());
            }
        }
        sample.requests.sort_by_key(|request| request.time);
        sample
    }

    /// Returns whether the file could be read.
    fn add(&mut self, file: &Path, choice: &Choice) -> bool {
        let Ok(end) = end_of(file) else { return false };
        if end.is_empty() {
            return true;
        }
        let requests = requests_in(&end, choice);
        if requests.is_empty() {
            return false;
        }
        self.files.push(file.into());
        self.requests.extend(requests);
        true
    }
}

pub fn requests_in(lines: &[u8], choice: &Choice) -> Vec<Record<'static>> {
    let format = Format::detect(choice, lines);
    let mut reader = Reader::new(&format);
    logs::lines(lines).filter_map(|line| Some(reader.read(line)?.ok()?.into_owned())).collect()
}

/// The file's last whole lines.
fn end_of(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut end) = (File::open(path)?, Vec::new());
    let start = file.metadata()?.len().saturating_sub(BYTES_OF_EACH_FILE);
    file.seek(SeekFrom::Start(start))?;
    file.take(BYTES_OF_EACH_FILE).read_to_end(&mut end)?;
    if start > 0 {
        end.drain(..memchr::memchr(b'\n', &end).map_or(end.len(), |index| index + 1));
    }
    Ok(end)
}
