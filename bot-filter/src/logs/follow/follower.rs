//! Keeps the files that some patterns name open, through their rotations.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use foldhash::{HashMap, HashSet};

use super::{
    files::{self, FileId},
    log::{Log, Shared},
    status::FileStatus,
};
use crate::{
    formats::logs::{Choice, Record},
    policy::time::Now,
    system::clock,
};

/// As many rotated files may be open besides.
const MAX_NAMES: usize = 1024;
/// A server writes to a rotated file until it is told to open the new one.
const HANDOVER_TIME: Duration = Duration::from_mins(5);

struct Followed {
    id: FileId,
    log: Log,
    has_a_name: bool,
    /// It no longer has one of the names that files were opened by.
    is_rotated: bool,
    /// Another file has taken the name that it last had.
    has_a_successor: bool,
    /// The name that it was followed by, from its first rename until a new file takes that.
    former_name: Option<PathBuf>,
}

impl Followed {
    fn is_in_handover(&self, now: Now) -> bool {
        now.uptime < self.log.last_change + HANDOVER_TIME
    }
}

#[derive(Default)]
pub struct Follower {
    /// The patterns that have been looked at. The files of a new one are read from their end.
    patterns: HashSet<PathBuf>,
    /// In the order in which they were found, so that a rotated file is finished first.
    files: Vec<Followed>,
    /// The patterns and files that give no lines, and why.
    problems: BTreeMap<PathBuf, String>,
    shared: Shared,
}

impl Follower {
    /// Opens the files that are new, and closes those that are long gone.
    pub fn discover(&mut self, patterns: &[PathBuf]) {
        self.discover_at(patterns, clock::now());
    }

    pub(super) fn discover_at(&mut self, patterns: &[PathBuf], now: Now) {
        if self.patterns.iter().any(|known| !patterns.contains(known)) {
            *self = Self::default();
        }
        let mut found = self.find(patterns);
        // Each of these names has left its file, and is kept for the next one.
        let mut vacated = HashSet::default();
        let mut renamed = Vec::new();
        for file in &mut self.files {
            let path = found.remove(&file.id).map(|(path, _)| path);
            let keeps_its_name = path.as_ref() == Some(&file.log.path);
            if !keeps_its_name && (file.has_a_name || path.is_some()) {
                if !std::mem::replace(&mut file.is_rotated, true) {
                    vacated.insert(file.log.path.clone());
                    file.former_name = Some(file.log.path.clone());
                }
                file.log.last_change = now.uptime;
                renamed.push(file.id);
            }
            file.has_a_name = path.is_some();
            if let Some(path) = path {
                (file.log.path, file.has_a_successor) = (path, false);
            }
        }
        self.files.retain_mut(|file| {
            if !file.is_rotated || file.is_in_handover(now) {
                return true;
            }
            file.log.drop_sample();
            file.has_a_name || !files::is_deleted(file.log.tail.file())
        });
        if found.is_empty() && renamed.is_empty() {
            return;
        }
        for file in self.files.iter_mut().filter(|file| file.has_a_name) {
            file.is_rotated &= !vacated.contains(&file.log.path);
        }
        let mut named: HashSet<FileId> = renamed.into_iter().collect();
        named.extend(self.open_all(found.into_values().collect(), &vacated, now));
        self.suspect_replacements(&named);
    }

    /// Each file that the patterns name, and whether its pattern is new.
    fn find(&mut self, patterns: &[PathBuf]) -> HashMap<FileId, (PathBuf, bool)> {
        self.problems.clear();
        let mut found = HashMap::default();
        for pattern in patterns {
            let is_first_look = self.patterns.insert(pattern.clone());
            let paths = files::matches(pattern);
            if paths.is_empty() {
                self.problems
                    .insert(pattern.clone(), "no file that can be seen has this name".into());
            }
            for path in paths {
                match fs::metadata(&path).and_then(|about| files::identify(&about)) {
                    Ok(id) => drop(found.entry(id).or_insert((path, is_first_look))),
                    Err(error) => drop(self.problems.insert(path, error.to_string())),
                }
            }
        }
        found
    }

    /// Opens as many as there is room for, and returns which.
    fn open_all(
        &mut self,
        mut paths: Vec<(PathBuf, bool)>,
        vacated: &HashSet<PathBuf>,
        now: Now,
    ) -> Vec<FileId> {
        paths.sort_by_cached_key(|(path, _)| (!vacated.contains(path), path.clone()));
        let max_open = files::max_open().min(2 * MAX_NAMES);
        let max_names = max_open.min(MAX_NAMES);
        let names = self.files.iter().filter(|file| !file.is_rotated).count();
        let mut opened = Vec::new();
        for (path, from_the_end) in paths {
            if names + opened.len() >= max_names {
                let fix =
                    if max_names < MAX_NAMES { "; raise the limit on open files" } else { "" };
                self.problems.insert(path, format!("the limit is {max_names} files{fix}"));
                continue;
            }
            match self.open(&path, from_the_end, now) {
                Ok(id) => opened.extend(id),
                Err(error) => drop(self.problems.insert(path, error.to_string())),
            }
            if self.files.len() > max_open {
                self.close_the_quietest_rotated_file();
            }
        }
        opened
    }

    /// `None` if the name has gone to a file that is already open.
    fn open(&mut self, path: &Path, from_the_end: bool, now: Now) -> io::Result<Option<FileId>> {
        let (id, file) = files::open(path)?;
        if self.files.iter().any(|file| file.id == id) {
            return Ok(None);
        }
        let mut log = Log::new(path.into(), file, &mut self.shared.history, now);
        if from_the_end {
            log.skip_to_end(&mut self.shared)?;
        }
        for old in &mut self.files {
            if old.former_name.take_if(|name| name.as_os_str() == path).is_some()
                && old.log.has_requests_of_its_own()
                && files::is_numbered_since(old.log.tail.file(), path)
            {
                log.take_over_from(&mut old.log, &mut self.shared.history);
            }
        }
        self.files.push(Followed {
            id,
            log,
            has_a_name: true,
            is_rotated: false,
            has_a_successor: false,
            former_name: None,
        });
        Ok(Some(id))
    }

    fn close_the_quietest_rotated_file(&mut self) {
        let rotated = self.files.iter().enumerate().filter(|(_, file)| file.is_rotated);
        if let Some((index, _)) = rotated.min_by_key(|(_, file)| file.log.last_change) {
            self.files.remove(index);
        }
    }

    /// Finds those of the newly named files that have replaced a log.
    fn suspect_replacements(&mut self, named: &HashSet<FileId>) {
        let (new, others): (Vec<_>, Vec<_>) =
            self.files.iter_mut().partition(|file| !file.is_rotated && named.contains(&file.id));
        let mut new: HashMap<_, _> = new.into_iter().map(|it| (it.log.path.clone(), it)).collect();
        for old in others.into_iter().filter(|file| !file.has_a_name && !file.has_a_successor) {
            let Some(new) = new.get_mut(&old.log.path) else { continue };
            old.has_a_successor = true;
            if files::is_replaced_by(old.log.tail.file(), new.log.tail.file()) {
                new.log.suspect();
            }
        }
    }

    pub fn forget_formats(&mut self) {
        self.files.iter_mut().for_each(|file| file.log.forget_format());
    }

    /// Passes on, once, the last requests that each file held before it was followed. Call it
    /// before `read`, which could otherwise take a copy of them for new ones.
    pub fn look_back(&mut self, choice: &Choice, mut take: impl FnMut(Record)) {
        let now = clock::now();
        for file in &mut self.files {
            file.log.look_back(choice, &mut self.shared.history, now, &mut take);
        }
    }

    /// Passes on each new request with its file, and returns how many bytes were read.
    pub fn read(&mut self, choice: &Choice, take: impl FnMut(&Path, Record)) -> usize {
        self.read_at(choice, clock::now(), take)
    }

    pub(super) fn read_at(
        &mut self,
        choice: &Choice,
        now: Now,
        mut take: impl FnMut(&Path, Record),
    ) -> usize {
        let mut bytes = 0;
        self.shared.has_a_loose_end = false;
        for file in &mut self.files {
            bytes += file.log.read(choice, &mut self.shared, now, &mut take);
            self.shared.has_a_loose_end |=
                file.is_rotated && file.is_in_handover(now) && file.log.tail.may_be_cut();
        }
        bytes
    }

    pub fn statuses(&self) -> Vec<FileStatus> {
        let followed = self.files.iter().filter(|file| file.has_a_name);
        let problems = self.problems.iter().map(|(path, problem)| FileStatus {
            file: path.display().to_string(),
            error: Some(problem.clone()),
            ..FileStatus::default()
        });
        followed.map(|file| file.log.status()).chain(problems).collect()
    }
}
