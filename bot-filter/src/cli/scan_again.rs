//! Writes the running `scan` as a command again, for the next steps of its report.

use std::path::{Path, PathBuf};

/// The options that a next step leaves out, with their values. It must not overwrite this run's
/// files, and a rule has to be tried on everyone.
const LEFT_OUT: [&str; 3] = ["--html", "--export", "--crawler"];

/// The command, as a shell would take it. `logs` are the files that it names.
pub fn command(logs: &[PathBuf]) -> String {
    let mut pattern = pattern_of(logs);
    let has_a_pattern = pattern.is_some();
    let mut command = vec!["bot-filter".to_owned()];
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    while let Some(word) = words.next() {
        let name = word.split('=').next().unwrap_or_default();
        if LEFT_OUT.contains(&&*word) {
            words.next();
        } else if has_a_pattern && logs.iter().any(|log| log == Path::new(&word)) {
            command.extend(pattern.take());
        } else if !LEFT_OUT.contains(&name) && word != "--json" {
            command.push(quoted(&without_a_url(&word)));
        }
    }
    command.join(" ")
}

/// The pattern, such as `access.log*`, that a shell would turn into just these files.
fn pattern_of(logs: &[PathBuf]) -> Option<String> {
    let mut logs: Vec<&PathBuf> = logs.iter().collect();
    logs.sort();
    let first = logs.first().filter(|_| logs.len() > 1)?.to_str()?;
    let matches = glob::glob(&format!("{}*", glob::Pattern::escape(first))).ok()?;
    let matches: Vec<PathBuf> = matches.flatten().collect();
    matches.iter().eq(logs.iter().copied()).then(|| format!("{}*", quoted(first)))
}

/// A URL can hold a password, and a report gets passed around.
fn without_a_url(word: &str) -> String {
    word.split_once("://").map_or(word.into(), |(start, _)| format!("{start}://…"))
}

fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|each| each.is_alphanumeric() || "-_./:=,".contains(each));
    if is_plain && !word.is_empty() {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
