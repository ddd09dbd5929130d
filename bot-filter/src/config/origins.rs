//! Each setting's value and where it came from, for `config show`.

use std::collections::BTreeMap;

use clap::{Arg, ArgMatches, Args, parser::ValueSource};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::{fixed::Fixed, options::Options, paths::Paths};
use crate::policy::keyword::keyword;

/// The settings that a reload cannot change, besides those whose keys start with `fleet`.
const NEED_A_RESTART: [&str; 8] =
    ["state-dir", "socket", "attach", "persist", "max-bans", "listen", "metrics", "log-format"];

keyword! {
    pub enum Origin { Flag, Variable, File, Default }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    /// As it is written in the configuration file.
    pub key: String,
    /// Empty if it is not set.
    pub value: String,
    pub origin: Origin,
}

impl Setting {
    fn new(key: &str, values: impl IntoIterator<Item = String>, origin: Origin) -> Self {
        let hide = |value: String| match key {
            // A webhook's secret is in its path.
            "notify" => "(hidden)".into(),
            _ => without_secrets(&value),
        };
        let values: Vec<String> = values.into_iter().map(hide).collect();
        Self { key: key.into(), value: values.join(", "), origin }
    }

    pub fn needs_a_restart(&self) -> bool {
        NEED_A_RESTART.contains(&&*self.key) || self.key.starts_with("fleet")
    }
}

/// A URL may hold a password, or a feed's key in its query.
fn without_secrets(value: &str) -> String {
    let Some((before, _)) = value.split_once("://") else { return value.into() };
    let (name, url) = value.split_at(before.rfind('=').map_or(0, |at| at + 1));
    match Url::parse(url.trim()) {
        Ok(url) => {
            let query = if url.query().is_some() { "?(hidden)" } else { "" };
            format!(
                "{name}{}://{}{query}",
                url.scheme(),
                &url[Position::BeforeHost..Position::AfterPath]
            )
        }
        Err(_) => format!("{before}://(hidden)"),
    }
}

fn definitions() -> Vec<Arg> {
    let command = Paths::augment_args(Options::augment_args(clap::Command::new("")));
    command.get_arguments().filter(|arg| arg.get_id() != "config").cloned().collect()
}

pub fn is_option(key: &str) -> bool {
    definitions().iter().any(|arg| arg.get_long() == Some(key))
}

/// The variables that bot-filter reads.
pub fn variables() -> Vec<String> {
    let options = definitions().into_iter().map(|arg| super::options::variable(&arg));
    options.chain(["BOT_FILTER_CONFIG".into(), "BOT_FILTER_FLEET_PASSWORD".into()]).collect()
}

/// The settings that a command's flags and variables give.
pub fn given(mut matches: &ArgMatches) -> Vec<Setting> {
    let (definitions, mut settings) = (definitions(), Vec::new());
    while let Some((_, command)) = matches.subcommand() {
        matches = command;
        for arg in &definitions {
            let id = arg.get_id().as_str();
            let Ok(Some(values)) = matches.try_get_raw(id) else { continue };
            let values = values.map(|value| value.to_string_lossy().into_owned());
            let is_flag = matches.value_source(id) == Some(ValueSource::CommandLine);
            let origin = if is_flag { Origin::Flag } else { Origin::Variable };
            match arg.get_long().unwrap_or_default() {
                "policy" => settings.extend(table_rows("policy", values, origin)),
                "list" => settings.extend(table_rows("lists", values, origin)),
                key => settings.push(Setting::new(key, values, origin)),
            }
        }
    }
    settings
}

/// `NAME=VALUE` flags, as the rows of the file's table that they stand for.
fn table_rows(table: &str, flags: impl Iterator<Item = String>, origin: Origin) -> Vec<Setting> {
    let mut rows = BTreeMap::<String, Vec<String>>::new();
    for flag in flags {
        let (name, value) = flag.split_once('=').unwrap_or((&flag, ""));
        let values =
            rows.entry(format!("{table}.{}", name.trim().to_ascii_lowercase())).or_default();
        // A list has all of its sources, while a later policy replaces an earlier one.
        if table == "policy" {
            values.clear();
        }
        values.push(value.into());
    }
    rows.into_iter().map(|(key, values)| Setting::new(&key, values, origin)).collect()
}

fn from_file(prefix: &str, table: &toml::Table) -> Vec<Setting> {
    let text = |value: &toml::Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let mut settings = Vec::new();
    for (key, value) in table {
        let key = format!("{prefix}{}", key.to_ascii_lowercase());
        match value {
            toml::Value::Table(inner) => settings.extend(from_file(&format!("{key}."), inner)),
            toml::Value::Array(rules) if key == "rule" => {
                for rule in rules.iter().filter_map(toml::Value::as_table) {
                    let name = rule.get("name").map(text).unwrap_or_default();
                    let keys = from_file(&format!("rule.{name}."), rule);
                    settings.extend(
                        keys.into_iter().filter(|each| each.key != format!("rule.{name}.name")),
                    );
                }
            }
            toml::Value::Array(values) => {
                settings.push(Setting::new(&key, values.iter().map(text), Origin::File));
            }
            value => settings.push(Setting::new(&key, [text(value)], Origin::File)),
        }
    }
    settings
}

/// The default that the option's help states.
fn default(arg: &Arg, fixed: &Fixed) -> Option<Setting> {
    let (key, help) = (arg.get_long()?, arg.get_help()?.to_string());
    let stated = help.split_once("[default: ").map(|(_, value)| value.trim_end_matches(']'));
    let value = match key {
        "list" => return None,
        "policy" => {
            return Some(Setting::new("policy.impostor", ["refuse".into()], Origin::Default));
        }
        "state-dir" => fixed.state_dir.display().to_string(),
        "socket" => fixed.socket.display().to_string(),
        "fleet-name" => fixed.host.clone(),
        _ if super::options::is_switch(arg) => "false".into(),
        _ => stated.unwrap_or_default().into(),
    };
    Some(Setting { key: key.into(), value, origin: Origin::Default })
}

/// Every setting once, in order of key.
pub fn all(given: &[Setting], file: &toml::Table, fixed: &Fixed) -> Vec<Setting> {
    let defaults = definitions().into_iter().filter_map(|arg| default(&arg, fixed));
    let weakest_first = defaults.chain(from_file("", file)).chain(given.iter().cloned());
    let by_key: BTreeMap<String, Setting> =
        weakest_first.map(|setting| (setting.key.clone(), setting)).collect();
    by_key.into_values().collect()
}
