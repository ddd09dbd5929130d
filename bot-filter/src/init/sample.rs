//! Reads the latest requests of the web server's logs.

use std::path::{Path, PathBuf};

use crate::{
    formats::logs::{self, Choice, Format, Reader, Record},
    logs::last_lines,
};

const BYTES_OF_EACH_FILE: usize = 512 << 10;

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
        // A log that is replayed twice would invent bans.
        let real = file.canonicalize().ok();
        if self.files.iter().any(|known| known.canonicalize().ok() == real) {
            return true;
        }
        let Ok(end) = last_lines(file, BYTES_OF_EACH_FILE) else { return false };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_several_names_is_read_once() {
        let folder = tempfile::tempdir().unwrap();
        let [log, rotated, alias] =
            ["a.log", "a.log.1", "b.log"].map(|name| folder.path().join(name));
        let line =
            "192.0.2.1 - - [20/Dec/2026:10:00:00 +0000] \"GET / HTTP/1.1\" 200 9 \"-\" \"a\"\n";
        for file in [&log, &rotated] {
            std::fs::write(file, line).unwrap();
        }
        std::os::unix::fs::symlink(&log, &alias).unwrap();
        let sample = Sample::of(&[log.clone(), rotated.clone(), alias], &Choice::new(None, &[]));
        assert_eq!((sample.files, sample.requests.len()), (vec![log, rotated], 2));
    }
}
