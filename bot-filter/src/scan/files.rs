//! Keeps count of how each file was read, and says what is wrong with it.

use std::{collections::BTreeMap, io, io::ErrorKind, path::PathBuf, sync::Arc};

use super::{
    batch::{Batch, LineCounts},
    tally::Load,
};
use crate::{
    formats::logs::{FieldKey, Format, Part, Unreadable},
    presentation::words::counted,
    terminal::text::{clipped, printable},
};

#[derive(Default)]
struct File {
    name: String,
    format: Option<Arc<Format>>,
    counts: LineCounts,
    skipped: u64,
    ambiguous: u64,
    not_whole: u64,
    first_skipped: Option<String>,
    failure: Option<io::Error>,
}

pub struct Files(Vec<File>);

impl Files {
    pub fn new(paths: &[PathBuf]) -> Self {
        let file = |path: &PathBuf| File { name: path.display().to_string(), ..File::default() };
        Self(paths.iter().map(file).collect())
    }

    /// Each skipped line with its file and number. Call it before `add`.
    pub fn describe_skipped(&self, batch: &Batch) -> impl Iterator<Item = String> {
        let file = &self.0[batch.chunk.file];
        batch.skipped.iter().map(|skipped| {
            let number = file.counts.all + skipped.index + 1;
            printable(&format!("{}:{number}: {}", file.name, skipped.cause.describe(skipped.line)))
        })
    }

    pub fn add(&mut self, batch: &Batch) {
        let file = &mut self.0[batch.chunk.file];
        if file.format.as_ref().is_none_or(|format| !format.is_known()) {
            file.format = Some(batch.chunk.format.clone());
        }
        file.counts.extend(&batch.counts);
        for skipped in &batch.skipped {
            file.skipped += 1;
            file.ambiguous += u64::from(skipped.cause == Unreadable::Ambiguous);
            file.not_whole += u64::from(skipped.cause == Unreadable::NotWhole);
            file.first_skipped.get_or_insert_with(|| {
                let line = skipped.cause.describe(skipped.line);
                printable(&String::from_utf8_lossy(&clipped(line.trim().as_bytes(), 300)))
            });
        }
    }

    pub fn fail(&mut self, file: usize, error: io::Error) {
        self.0[file].failure = Some(error);
    }

    pub fn read(&self) -> u64 {
        self.0.iter().map(|file| file.counts.read).sum()
    }

    /// Every request that was read, whatever the filter.
    pub fn load(&self) -> Load {
        let bytes = self.0.iter().fold(0, |sum, file| file.counts.bytes.saturating_add(sum));
        Load { requests: self.read(), bytes }
    }

    pub fn skipped(&self) -> u64 {
        self.0.iter().map(|file| file.skipped).sum()
    }

    /// Whether there was something to read, and none of it could be.
    pub fn are_all_unreadable(&self) -> bool {
        self.read() == 0 && self.0.iter().any(|file| file.skipped > 0 || file.failure.is_some())
    }

    pub fn formats(&self) -> BTreeMap<String, Option<String>> {
        self.0.iter().map(|file| (file.name.clone(), file.format_name())).collect()
    }

    /// `needs` has each part that is needed, and what cannot be done without it.
    pub fn warnings(&self, needs: &[(Part, String)], keys: &[FieldKey]) -> Vec<String> {
        // Rotated copies of one log all have the same fault.
        let mut problems: Vec<(String, Vec<&str>)> = Vec::new();
        for file in &self.0 {
            for problem in file.problems(needs, keys) {
                match problems.iter_mut().find(|(known, _)| *known == problem) {
                    Some((_, names)) => names.push(&file.name),
                    None => problems.push((problem, vec![&file.name])),
                }
            }
        }
        let warning = |(problem, names): (String, Vec<&str>)| match names.len() {
            1 => format!("{} {problem}", printable(names[0])),
            count => format!("{}, like {} more, {problem}", printable(names[0]), count - 1),
        };
        problems.into_iter().map(warning).collect()
    }
}

impl File {
    fn format_name(&self) -> Option<String> {
        self.format.as_ref()?.name()
    }

    fn problems(&self, needs: &[(Part, String)], keys: &[FieldKey]) -> Vec<String> {
        let mut problems = Vec::from_iter(self.failure.as_ref().map(|error| self.failed(error)));
        problems.extend(self.unreadable());
        let counts = &self.counts;
        if counts.read == 0 {
            return problems;
        }
        if self.not_whole > 0 {
            problems.push(format!(
                "has {} left out for being a part of a line, or parts of two, as after a full \
                 disk. --show-skipped prints what is left out.",
                counted(self.not_whole, "line")
            ));
        }
        problems.extend(self.format.iter().flat_map(|format| format.cautions()).cloned());
        let absent: Vec<&FieldKey> =
            keys.iter().filter(|chosen| !counts.parts.has(chosen.part)).collect();
        if !absent.is_empty() {
            let named = |chosen: &&FieldKey| format!("{:?}, named for {}", chosen.key, chosen.part);
            let named: Vec<String> = absent.iter().map(named).collect();
            problems
                .push(format!("has nothing usable under the key {}.", named.join(", nor under ")));
            return problems;
        }
        if counts.agents == 0 {
            problems.push(format!(
                "has no User-Agent in any line, so no claim can be found in it. {}",
                self.how_to_log_agents()
            ));
        } else if counts.urls_as_agents * 2 > counts.agents {
            problems.push(
                "has mostly URLs where the User-Agent should be. Pass the server's own log_format \
                 or LogFormat text as --format."
                    .into(),
            );
        }
        if counts.bare_proxies * 2 > counts.read && counts.chains == 0 {
            problems.push(
                "shows a trusted proxy's address, and no forwarded chain was found. Log \
                 X-Forwarded-For, and say where it is with --format, or --field forwarded=KEY."
                    .into(),
            );
        }
        for (part, loss) in needs.iter().filter(|(part, _)| !counts.parts.has(*part)) {
            let or_else = match part {
                Part::Host => " If it is one site's log, name that site with --log-host.",
                _ => "",
            };
            problems.push(format!(
                "has no {part} field, so {loss}. If it is logged, say where with --format, or \
                 --field {part}=KEY.{or_else}"
            ));
        }
        problems
    }

    fn failed(&self, error: &io::Error) -> String {
        match error.kind() {
            ErrorKind::PermissionDenied => {
                "cannot be read: permission denied. Use sudo, or join the file's group.".into()
            }
            ErrorKind::FileTooLarge => format!("is not read in full, because {error}."),
            ErrorKind::IsADirectory => "is a folder. Name the logs in it.".into(),
            _ => format!(
                "is cut off or damaged after {}: {error}.",
                counted(self.counts.all, "line")
            ),
        }
    }

    fn unreadable(&self) -> Option<String> {
        if let Some(doubt) = self.format.as_ref()?.doubt() {
            return Some(format!("is not read, because {doubt}"));
        }
        let example = self.first_skipped.as_ref()?;
        if example.starts_with("PK") {
            return Some("is a zip archive or a workbook. Unpack it first.".into());
        }
        let fix = if example.starts_with('{') {
            "--ip-key names the key of a JSON log's address"
        } else {
            "--format takes the server's own log_format or LogFormat text"
        };
        if self.counts.read == 0 {
            return Some(format!(
                "has no line that can be read as a request; {fix}. The first is\n    {example}"
            ));
        }
        if self.ambiguous > 0 {
            return Some(format!(
                "has {} left out, in which more than one address could be the client; {fix}, and \
                 --show-skipped prints what is left out.",
                counted(self.ambiguous, "line")
            ));
        }
        (self.skipped > self.counts.read).then(|| {
            format!("has more unreadable lines than requests; {fix}. The first is\n    {example}")
        })
    }

    fn how_to_log_agents(&self) -> &'static str {
        match self.format_name().as_deref() {
            Some("traefik") => "Set Traefik's accessLog.fields.headers.names.User-Agent to keep.",
            Some("haproxy") => "Add `capture request header User-Agent len 256` to the frontend.",
            _ => {
                "Log that header, say where it is with --format, or name its JSON key with \
                 --user-agent-key."
            }
        }
    }
}
