//! Follows the files that some patterns name, as they grow and rotate.
//!
//! A file is known by its inode and stays open, so a rename loses no line and repeats none.

mod tail;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use self::tail::Tail;
use crate::formats::logs::{Choice, Format, Part, Parts, Reader, Record, lines};

const MAX_FILES: usize = 1024;
/// A server writes to a renamed file until it is told to open the new one.
const KEEP_RENAMED_FOR: Duration = Duration::from_mins(5);
const COMPRESSED: [&str; 4] = ["gz", "xz", "zst", "bz2"];

/// A device and an inode.
type FileId = (u64, u64);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FileStatus {
    pub file: String,
    pub format: Option<String>,
    pub requests: u64,
    pub skipped: u64,
    pub error: Option<String>,
    #[serde(skip)]
    pub cautions: Vec<String>,
    #[serde(skip)]
    parts: Parts,
}

impl FileStatus {
    pub fn lacks(&self, part: Part) -> bool {
        self.requests > 0 && !self.parts.has(part)
    }
}

struct Followed {
    tail: Tail,
    status: FileStatus,
    /// It is a rotated copy of lines that have been read.
    is_copy: bool,
    has_a_name: bool,
    /// It is read from its end, and `look_back` has yet to show what came before.
    has_a_past: bool,
}

#[derive(Default)]
pub struct Follower {
    /// The patterns that have been looked at. The files of a new one are read from their end.
    patterns: HashSet<PathBuf>,
    /// In the order in which they were found, so that a rotated file is finished first.
    files: Vec<(FileId, Followed)>,
    /// The patterns and files that give no lines, and why.
    problems: BTreeMap<PathBuf, String>,
    /// Every read uses this one, since a fresh buffer costs a page fault for every 20 lines.
    block: Vec<u8>,
}

fn matches(pattern: &Path) -> Vec<PathBuf> {
    if pattern.exists() {
        return vec![pattern.into()];
    }
    let found = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten();
    let is_compressed =
        |path: &PathBuf| COMPRESSED.iter().any(|packed| path.extension() == Some(packed.as_ref()));
    found.filter(|path| !is_compressed(path)).collect()
}

impl Follower {
    /// Opens the files that are new, and closes those that are long gone.
    pub fn discover(&mut self, patterns: &[PathBuf]) {
        if self.patterns.iter().any(|known| !patterns.contains(known)) {
            *self = Self::default();
        }
        self.problems.clear();
        let mut named = HashMap::new();
        for pattern in patterns {
            let is_first_look = self.patterns.insert(pattern.clone());
            let paths = matches(pattern);
            if paths.is_empty() {
                self.problems
                    .insert(pattern.clone(), "no file that can be seen has this name".into());
            }
            for path in paths {
                match self.open(&path, is_first_look) {
                    Ok(id) => named.extend(id.map(|id| (id, path))),
                    Err(error) => drop(self.problems.insert(path, error.to_string())),
                }
            }
        }
        self.files.retain_mut(|(id, file)| {
            let path = named.remove(id);
            file.has_a_name = path.is_some();
            if let Some(path) = path {
                file.tail.path = path;
            }
            file.has_a_name || file.tail.quiet_for() < KEEP_RENAMED_FOR
        });
    }

    /// `None` while a file is too short to tell whether it is a copy.
    fn open(&mut self, path: &Path, from_the_end: bool) -> io::Result<Option<FileId>> {
        let is_known = |id| self.files.iter().any(|(known, _)| *known == id);
        let about = fs::metadata(path)?;
        if is_known((about.dev(), about.ino())) {
            return Ok(Some((about.dev(), about.ino())));
        }
        if !about.is_file() {
            return Err(io::Error::other("it is not a plain file"));
        }
        if self.files.len() >= MAX_FILES {
            return Err(io::Error::other(format!("the limit is {MAX_FILES} files")));
        }
        // The name may have gone to another file since it was looked at.
        let file = File::open(path)?;
        let about = file.metadata()?;
        let id = (about.dev(), about.ino());
        if is_known(id) {
            return Ok(Some(id));
        }
        let mut tail = Tail::from_start(path.into(), file)?;
        let mut is_copy = false;
        if from_the_end {
            tail.skip_to_end()?;
        } else if self.files.iter().any(|(_, known)| known.tail.is_copied_to(&tail)) {
            if !tail.head().contains(&b'\n') && tail.head().len() < 100 {
                return Ok(None);
            }
            is_copy = true;
        }
        self.files.push((
            id,
            Followed {
                tail,
                status: FileStatus::default(),
                is_copy,
                has_a_name: true,
                has_a_past: from_the_end,
            },
        ));
        Ok(Some(id))
    }

    pub fn forget_formats(&mut self) {
        self.files.iter_mut().for_each(|(_, file)| file.tail.forget_format());
    }

    /// Passes on, once, the last requests that each file held before it was followed.
    pub fn look_back(&mut self, choice: &Choice, mut take: impl FnMut(Record)) {
        for (_, file) in &mut self.files {
            if std::mem::take(&mut file.has_a_past) {
                let format = Format::detect(choice, file.tail.sample());
                let mut reader = Reader::new(&format);
                lines(file.tail.sample())
                    .filter_map(|line| reader.read(line)?.ok())
                    .for_each(&mut take);
            }
        }
    }

    /// Passes on each new request with its file, and returns how many bytes were read.
    pub fn read(&mut self, choice: &Choice, mut take: impl FnMut(&Path, Record)) -> usize {
        let (mut bytes, block) = (0, &mut self.block);
        for (_, Followed { tail, status, .. }) in
            self.files.iter_mut().filter(|(_, file)| !file.is_copy)
        {
            status.error = tail.read_new_lines(block).err().map(|error| error.to_string());
            if status.error.is_some() || block.is_empty() {
                continue;
            }
            bytes += block.len();
            let format = tail.format_for(choice, block);
            let mut reader = Reader::new(&format);
            for reading in lines(block).filter_map(|line| reader.read(line)) {
                let Ok(record) = reading else {
                    status.skipped += 1;
                    continue;
                };
                status.requests += 1;
                status.parts.extend(record.parts);
                take(&tail.path, record);
            }
        }
        bytes
    }

    pub fn statuses(&self) -> Vec<FileStatus> {
        let named = self.files.iter().filter(|(_, file)| file.has_a_name && !file.is_copy);
        let followed = named.map(|(_, Followed { tail, status, .. })| {
            let doubt = tail.format().and_then(Format::doubt);
            let cautions = tail.format().map(|format| format.cautions().to_vec());
            let unreadable = (status.skipped > status.requests).then(|| {
                "most of its lines cannot be read; `bot-filter scan` on it shows why, and --format \
                 takes the server's own format"
                    .into()
            });
            FileStatus {
                file: tail.path.display().to_string(),
                format: tail.format().and_then(Format::name),
                error: status.error.clone().or(doubt).or(unreadable),
                cautions: cautions.unwrap_or_default(),
                ..status.clone()
            }
        });
        let problems = self.problems.iter().map(|(path, problem)| FileStatus {
            file: path.display().to_string(),
            error: Some(problem.clone()),
            ..FileStatus::default()
        });
        followed.chain(problems).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    struct Site {
        folder: tempfile::TempDir,
        follower: Follower,
    }

    fn line(page: u32) -> String {
        format!(
            "192.0.2.5 - - [17/May/2015:10:05:03 +0000] \"GET /{page} HTTP/1.1\" 200 7 \"-\" \"{}\"\n",
            "a".repeat(50)
        )
    }

    impl Site {
        fn append(&self, name: &str, text: &str) {
            let file =
                File::options().append(true).create(true).open(self.folder.path().join(name));
            file.unwrap().write_all(text.as_bytes()).unwrap();
        }

        fn new_pages(&mut self) -> String {
            self.follower.discover(&[self.folder.path().join("access.log*")]);
            let mut pages = Vec::new();
            self.follower
                .read(&Choice::new(None, &[]), |_, record| pages.extend(record.target.iter()));
            String::from_utf8(pages).unwrap()
        }
    }

    #[test]
    fn each_line_is_read_once_through_both_kinds_of_rotation() {
        let mut site = Site { folder: tempfile::tempdir().unwrap(), follower: Follower::default() };
        let [live, first, second] =
            ["", ".1", ".2"].map(|end| site.folder.path().join(format!("access.log{end}")));
        site.append("access.log", &(line(0) + &line(1)[..20]));
        assert_eq!(site.new_pages(), "");
        site.append("access.log", &[&line(1)[20..], &line(2), &line(3)[..20]].concat());
        assert_eq!(site.new_pages(), "/2");

        fs::rename(&live, &second).unwrap();
        site.append("access.log.2", &line(3)[20..]);
        site.append("access.log", &line(4));
        site.append("access.log.3.gz", &line(9));
        assert_eq!(site.new_pages(), "/3/4");

        // The file is emptied, and has grown past the old offset by the next look.
        fs::copy(&live, &first).unwrap();
        fs::write(&live, line(5) + &line(6)).unwrap();
        assert_eq!(site.new_pages(), "/5/6");
        fs::write(&live, "").unwrap();
        assert_eq!(site.new_pages(), "");
        site.append("access.log", &line(7));
        assert_eq!(site.new_pages(), "/7");
    }
}
