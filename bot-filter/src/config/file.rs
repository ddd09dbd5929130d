//! Reads the configuration file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{
    options::Options,
    origins,
    paths::{Paths, SYSTEM_SOCKET, default_socket},
};
use crate::system::{files, stalls};

impl Paths {
    /// The file's options, and the same as they were written.
    pub fn read(&self) -> Result<(Options, toml::Table)> {
        let Some(path) = self.config_file() else {
            return Ok(Default::default());
        };
        let bytes =
            stalls::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let mut options: Options = toml::from_str(&text)
            .map_err(|error| with_fix(&text, &error))
            .with_context(|| path.display().to_string())?;
        for rule in &mut options.rule {
            let line = text[..rule.span().start].matches('\n').count() + 1;
            rule.get_mut().place = format!("{}, line {line}", path.display());
        }
        options.anchor(&std::path::absolute(files::folder_of(path))?);
        let written: toml::Table = text.parse()?;
        // A comment in another encoding does no harm, but a value would silently match nothing.
        anyhow::ensure!(
            !written.to_string().contains(char::REPLACEMENT_CHARACTER),
            "{}: a value is not UTF-8; save the file as UTF-8",
            path.display()
        );
        Ok((options, written))
    }

    /// Where to find the daemon. A broken configuration file does not stand in the way.
    pub fn socket(&self) -> PathBuf {
        if let Some(chosen) = self.socket.clone().or_else(|| self.read().ok()?.0.socket) {
            return chosen;
        }
        let own = default_socket();
        let system_runs = Path::new(SYSTEM_SOCKET).exists();
        if system_runs && !own.exists() { SYSTEM_SOCKET.into() } else { own }
    }
}

/// Names the fix for the mistakes whose errors puzzle those who are new to TOML.
fn with_fix(text: &str, error: &toml::de::Error) -> anyhow::Error {
    let (message, error) = (error.message(), without_secrets(text, error));
    // An option that is added at the end of the file lands in its last table.
    let file: toml::Table = text.parse().unwrap_or_default();
    let tables = file.iter().filter_map(|(name, value)| {
        let last = value.as_array().and_then(|tables| tables.last());
        Some((name, last.unwrap_or(value).as_table()?))
    });
    let mut keys = tables.flat_map(|(name, table)| table.keys().map(move |key| (name, key)));
    let is_misplaced = |(table, key): &(&String, &String)| {
        origins::is_option(key) && (table.as_str(), key.as_str()) != ("rule", "dry-run")
    };
    if let Some((table, key)) = keys.find(is_misplaced) {
        return anyhow::anyhow!(
            "{error}`{key}` is inside [{table}]; move it above the first table"
        );
    }
    if message.ends_with("expected a sequence") {
        anyhow::anyhow!("{error}This key takes a list; put its value in [brackets]")
    } else if message.starts_with("invalid type: map") {
        anyhow::anyhow!("{error}If the name holds a dot, put it in quotes, like \"bigsur.ai\"")
    } else {
        anyhow::anyhow!(error)
    }
}

/// An error quotes its line, and goes to the log and to `status`. A URL in that line may be a secret.
fn without_secrets(text: &str, error: &toml::de::Error) -> String {
    let shown = error.to_string();
    let Some(span) = error.span().filter(|_| shown.contains("://")) else { return shown };
    let line = text[..span.start].matches('\n').count() + 1;
    let hide = |word| if str::contains(word, "://") { "(a URL)" } else { word };
    let words: Vec<&str> = error.message().split(' ').map(hide).collect();
    format!("TOML parse error at line {line}: {}\n", words.join(" "))
}
