//! Turns one followed file's new lines into requests, leaving out repeats and doubtful ones.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;

use super::{
    history::{History, NO_TIME, Pass},
    sample::{SAMPLE_BYTES, Sample},
    status::FileStatus,
    tail::{Growth, Tail, whole_lines},
    trial::Trial,
};
use crate::{
    formats::logs::{Choice, Format, Pieces, Reader, Record, lines},
    policy::time::Now,
};

/// A W3C heading is within this much of a file's start.
const HEADING_BYTES: usize = 4096;
/// The latest time among this many lines is taken to be later than that of any line before them.
const DATING_LINES: usize = 100;

/// What all the followed files share.
#[derive(Default)]
pub struct Shared {
    pub history: History,
    /// Every read uses this one, since a fresh buffer costs a page fault for every 20 lines.
    block: Vec<u8>,
    /// Some log has had a line in pieces, so a new file may start with a last piece.
    has_seen_pieces: bool,
    /// A file that was just rotated ends inside a line, so a new file may start with the rest.
    pub has_a_loose_end: bool,
}

/// What a file held before it was followed.
#[derive(Clone, Copy, PartialEq)]
enum Past {
    InTheSample,
    LongerThanTheSample,
}

pub struct Log {
    /// Its latest name.
    pub path: PathBuf,
    /// The uptime at which it last grew or was renamed.
    pub last_change: Duration,
    pub tail: Tail,
    pieces: Pieces,
    sample: Sample,
    pass: Pass,
    trial: Option<Trial>,
    /// The latest second that its lines have had.
    latest: i64,
    /// `look_back` has yet to show it.
    past: Option<Past>,
    may_start_inside_a_line: bool,
    status: FileStatus,
}

impl Log {
    pub fn new(path: PathBuf, file: File, history: &mut History, now: Now) -> Self {
        let born = file.metadata().and_then(|about| about.created()).ok();
        let born = born.and_then(|time| Timestamp::try_from(time).ok()).unwrap_or(now.wall);
        let pass = history.new_pass();
        Self {
            path,
            last_change: now.uptime,
            tail: Tail::new(file),
            pieces: Pieces::default(),
            sample: Sample::default(),
            pass,
            trial: Some(Trial::new(pass, born.as_second())),
            latest: 0,
            past: None,
            may_start_inside_a_line: false,
            status: FileStatus::default(),
        }
    }

    /// What the file holds already serves only as a sample.
    pub fn skip_to_end(&mut self, shared: &mut Shared) -> io::Result<()> {
        self.past = Some(Past::InTheSample);
        if self.tail.skip_to_end(SAMPLE_BYTES, &mut shared.block)? {
            self.past = Some(Past::LongerThanTheSample);
            self.pieces.lose_track();
            let mut head = [0; HEADING_BYTES];
            let length = self.tail.file().read_at(&mut head, 0)?;
            self.sample.lines = whole_lines(&head[..length]).to_vec();
        }
        self.join_pieces(shared);
        self.sample.lines.extend(&shared.block);
        self.trial.iter_mut().for_each(Trial::trust_untimed_lines);
        Ok(())
    }

    /// The file has replaced a log, as the output of `sed -i` does.
    pub fn suspect(&mut self) {
        self.trial.iter_mut().for_each(Trial::suspect);
    }

    /// The file is the one that a server goes on with, after its log was rotated.
    pub fn take_over_from(&mut self, rotated: &mut Self, history: &mut History) {
        if rotated.trial.take().is_some() {
            history.acquit(rotated.pass);
        }
        self.trial.iter_mut().for_each(Trial::trust_fresh_lines);
    }

    pub fn has_requests_of_its_own(&self) -> bool {
        self.status.requests > 0 && !self.trial.as_ref().is_some_and(Trial::is_suspect)
    }

    pub fn forget_format(&mut self) {
        self.sample.format = None;
    }

    /// Frees the memory that a file needs only while its format is being found.
    pub fn drop_sample(&mut self) {
        self.sample.lines = Vec::new();
    }

    pub fn look_back(
        &mut self,
        choice: &Choice,
        history: &mut History,
        now: Now,
        take: &mut impl FnMut(Record),
    ) {
        let Some(past) = self.past.take() else { return };
        let format = Format::detect(choice, &self.sample.lines);
        let mut reader = Reader::new(&format);
        let records = lines(&self.sample.lines).filter_map(|line| reader.read(line)?.ok());
        for (index, record) in records.enumerate() {
            let prints = history.prints(&record, now);
            if past == Past::LongerThanTheSample && index < DATING_LINES {
                history.forget_until(prints.second.min(now.wall.as_second()));
            }
            history.add(prints, self.pass, false);
            take(record);
        }
    }

    /// Passes on each new request, and returns how many bytes were read.
    pub fn read(
        &mut self,
        choice: &Choice,
        shared: &mut Shared,
        now: Now,
        take: &mut impl FnMut(&Path, Record),
    ) -> usize {
        let was_at_the_start = self.tail.is_at_the_start();
        let growth = self.tail.read_new_lines(&mut shared.block);
        self.status.error = growth.as_ref().err().map(ToString::to_string);
        let Ok(Growth { bytes, restart, continuations }) = growth else { return 0 };
        if let Some(restart) = restart {
            self.pass = shared.history.new_pass();
            self.trial = Some(Trial::new(self.pass, now.wall.as_second()));
            self.suspect();
            self.pieces.lose_track();
            self.may_start_inside_a_line = restart.may_be_inside_a_line;
        } else if was_at_the_start && bytes > 0 {
            self.may_start_inside_a_line |= shared.has_a_loose_end;
            if shared.has_seen_pieces || shared.has_a_loose_end {
                self.pieces.lose_track();
            }
        }
        if bytes > 0 {
            self.last_change = now.uptime;
        }
        if shared.block.is_empty() {
            return bytes;
        }
        self.join_pieces(shared);
        let Shared { history, block, .. } = shared;
        let format = self.sample.format_for(choice, block);
        // If a line is whole without its start, then that start may be another, cut line's.
        let is_whole = |rest: &Vec<u8>| matches!(Reader::new(&format).read(rest), Some(Ok(_)));
        let doubts_the_first =
            std::mem::take(&mut self.may_start_inside_a_line) || continuations.iter().any(is_whole);

        let (mut reader, mut skipped) = (Reader::new(&format), 0);
        let mut lines = lines(block);
        if doubts_the_first && let Some(reading) = lines.next().and_then(|line| reader.read(line)) {
            skipped += 1;
            // A copy of the file would not show the doubt.
            if let Ok(record) = reading {
                history.add(history.prints(&record, now), self.pass, false);
            }
        }
        let readings = lines.filter_map(|line| reader.read(line));
        let records = readings.filter_map(|reading| reading.map_err(|_| skipped += 1).ok());
        self.take_new(records, history, now, take);
        self.status.skipped += skipped;
        bytes
    }

    fn join_pieces(&mut self, shared: &mut Shared) {
        let length = shared.block.len();
        self.pieces.join(&mut shared.block);
        shared.has_seen_pieces |= shared.block.len() < length;
    }

    fn take_new<'a>(
        &mut self,
        records: impl Iterator<Item = Record<'a>>,
        history: &mut History,
        now: Now,
        take: &mut impl FnMut(&Path, Record),
    ) {
        let mut count = |record: Record| {
            self.status.requests += 1;
            self.status.parts.extend(record.parts);
            take(&self.path, record);
        };
        self.trial.take_if(|trial| trial.is_over_before_a_block(now));
        let Some(trial) = &mut self.trial else {
            for record in records {
                let prints = history.prints(&record, now);
                // Times step back where an older log has been appended to this one.
                self.latest = self.latest.max(prints.second).min(now.wall.as_second());
                let is_a_repeat = if (NO_TIME + 1..self.latest - 1).contains(&prints.second) {
                    history.has(prints, self.pass)
                } else {
                    history.has_from_a_trial(prints, self.pass)
                };
                if !is_a_repeat {
                    history.add(prints, self.pass, false);
                    count(record);
                }
            }
            return;
        };
        let records: Vec<Record> = records.collect();
        let prints: Vec<_> = records.iter().map(|record| history.prints(record, now)).collect();
        let verdicts = trial.judge(&prints, self.tail.is_behind(), history, now);
        records.into_iter().zip(verdicts).filter(|(_, is_new)| *is_new).for_each(|it| count(it.0));
        self.trial.take_if(|trial| trial.is_over(now));
    }

    pub fn status(&self) -> FileStatus {
        let (status, format) = (&self.status, self.sample.format.as_ref());
        let unreadable = (status.skipped > status.requests).then(|| {
            "most of its lines cannot be read; `bot-filter scan` on it shows why, and --format \
             takes the server's own format"
                .into()
        });
        FileStatus {
            file: self.path.display().to_string(),
            format: format.and_then(Format::name),
            error: status.error.clone().or(format.and_then(Format::doubt)).or(unreadable),
            cautions: format.map(|format| format.cautions().to_vec()).unwrap_or_default(),
            ..status.clone()
        }
    }
}
