//! Adds settings to the text of a configuration file, and takes them out again. Every other byte
//! stays as it is.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use toml::{Table, Value, de::DeTable};

pub const DRY_RUN: &str = "dry-run";
/// The key of an addition that is a `[[rule]]`.
pub const RULE: &str = "rule";
const BOM: &str = "\u{feff}";

/// One key, or one rule. It is a part of the stored record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Addition {
    pub key: String,
    pub comment: String,
    /// The setting as TOML.
    pub text: String,
}

impl Addition {
    pub fn new(key: &str, value: impl Into<Value>, comment: &str) -> Self {
        let text = format!("{key} = {}", value.into());
        Self { key: key.into(), comment: comment.into(), text }
    }

    /// With its comment, and the blank line that sets it apart.
    pub fn paragraph(&self) -> String {
        let Self { comment, text, .. } = self;
        let lines = format!("# init: {comment}\n{text}\n");
        if self.key == RULE { format!("\n{lines}") } else { format!("{lines}\n") }
    }

    /// The settings without this one. `None` unless they hold it as it was added.
    fn taken_from(&self, settings: &Table) -> Option<Table> {
        let (mut rest, own) = (settings.clone(), self.text.parse::<Table>().ok()?);
        let (value, own) = (rest.remove(&self.key)?, own.get(&self.key)?);
        if self.key != RULE {
            return (value == *own).then_some(rest);
        }
        let mut rules = value.as_array()?.clone();
        rules.remove(rules.iter().position(|rule| Some(rule) == own.get(0))?);
        if !rules.is_empty() {
            rest.insert(RULE.into(), rules.into());
        }
        Some(rest)
    }
}

/// Keys go to the top, where no table can take them in, and a rule goes to the end.
pub fn add(text: &str, additions: &[Addition]) -> String {
    let (bom, body) = text.split_at(if text.starts_with(BOM) { BOM.len() } else { 0 });
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let paragraphs = |of_rules: bool| {
        let chosen = additions.iter().filter(|addition| (addition.key == RULE) == of_rules);
        chosen.map(Addition::paragraph).collect::<String>().replace('\n', line_end)
    };
    [bom, &paragraphs(false), body, &paragraphs(true)].concat()
}

/// Takes the addition out. It stays if the operator has changed it, since it is theirs then.
pub fn remove(text: &str, addition: &Addition) -> Result<String> {
    let Some(wanted) = addition.taken_from(&text.parse()?) else { return Ok(text.into()) };
    // Without its own comment, only the setting's lines are surely init's.
    for piece in [addition.paragraph(), format!("{}\n", addition.text)] {
        for piece in [piece.replace('\n', "\r\n"), piece] {
            for (start, _) in text.match_indices(&piece) {
                let rest = [&text[..start], &text[start + piece.len()..]].concat();
                if rest.parse::<Table>().is_ok_and(|settings| settings == wanted) {
                    return Ok(rest);
                }
            }
        }
    }
    Ok(text.into())
}

/// Changes the value of `dry-run`, if the file has that key outside its tables.
pub fn set_dry_run(text: &str, is_on: bool) -> Result<String> {
    let settings = DeTable::parse(text).context("the configuration is not valid TOML")?;
    let mut changed = text.to_owned();
    if let Some(value) = settings.get_ref().get(DRY_RUN) {
        changed.replace_range(value.span(), &is_on.to_string());
    }
    Ok(changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn additions() -> [Addition; 3] {
        let text = "[[rule]]\nname = \"swarm\"\naction = \"budget 20/m\"".into();
        [
            Addition::new(DRY_RUN, true, "Stop nobody."),
            Addition::new("recipe", vec!["probes"], "Rules."),
            Addition { key: RULE.into(), comment: "A swarm.".into(), text },
        ]
    }

    fn without_additions(text: &str) -> String {
        additions().iter().fold(text.into(), |text, addition| remove(&text, addition).unwrap())
    }

    #[test]
    fn any_file_gains_the_settings_and_comes_back_byte_for_byte() {
        for original in [
            "",
            "# no line end",
            "max-bans = 7",
            "\u{feff}# mine\r\nmax-bans = 7\r\n\r\n[policy]\r\nseo = \"refuse\"\r\n",
            "#dry-run = true\n[[rule]]\nname = \"mine\"\ndry-run = true\n\n\n",
        ] {
            let added = add(original, &additions());
            let settings: Table = added.parse().unwrap();
            assert_eq!(settings[DRY_RUN], true.into(), "{added}");
            assert_eq!(settings[RULE].as_array().unwrap().last().unwrap()["name"], "swarm".into());
            let enforcing = set_dry_run(&added, false).unwrap();
            assert_eq!(enforcing, added.replacen("dry-run = true", "dry-run = false", 1));
            assert_eq!(without_additions(&set_dry_run(&enforcing, true).unwrap()), original);
        }
    }

    #[test]
    fn what_the_operator_has_changed_or_added_since_stays() {
        let edited = add("", &additions())
            .replace("# init: Stop nobody.", "# Until Monday.\nmax-bans = 7")
            .replace("\"probes\"", "\"probes\", \"trap\"")
            + "host = \"git.example.org\"\n";
        assert_eq!(without_additions(&edited), edited.replace("dry-run = true\n", ""));
    }

    #[test]
    fn a_rules_own_dry_run_is_not_taken_for_the_files() {
        let text = "dry-run = true # mine\n[[rule]]\ndry-run = true\n";
        assert_eq!(without_additions(text), text);
        let enforcing = "dry-run = false # mine\n[[rule]]\ndry-run = true\n";
        assert_eq!(set_dry_run(text, false).unwrap(), enforcing);
    }
}
