//! Finds what in the installed nginx stands in the snippet's way.
//!
//! No finding depends on which block a directive is in, so the configuration is read as a flat
//! list of words.

use std::path::Path;

use anyhow::{Result, bail};

use super::dump::{self, Word, words};
use crate::{terminal::text::printable, web_servers::snippets::files};

const NO_LUA: &str = "nginx lacks the Lua module, in version 0.10.21 or later. Install \
    libnginx-mod-http-lua, or use `bot-filter snippet nginx --without-lua`";
const OUTDATED: &str = "this is a snippet from an earlier version, which can let anyone past a \
    password or a single sign-on. Remove the includes of its main, server, location, fastcgi and \
    errors parts, and run `bot-filter snippet nginx --output` again; the changelog has the steps";
const MISPLACED: &str = "Include each part of the snippet once, where its first line says, and \
    bot-filter.lua nowhere. Remove the includes of any parts from an earlier version";
const NO_LOCATION: &str = "no location includes bot-filter-location.conf, so no request is checked. \
    Include it first in each location to check";

/// What the installed nginx is and holds. Each list has the positions of the directives.
#[derive(Debug, Default, PartialEq)]
pub struct Survey {
    /// Why nginx refuses its configuration, if a snippet is the cause. Nothing else is known then.
    failure: Option<String>,
    has_lua: bool,
    has_the_lua_snippet: bool,
    /// The file that the Lua snippet loads.
    script: Option<String>,
    has_the_snippet_without_lua: bool,
    checked_locations: usize,
    outdated_snippets: Vec<String>,
    other_lua_hooks: Vec<String>,
    satisfy_any: Vec<String>,
}

impl Survey {
    /// Returns `None` if nginx is absent, and fails if its configuration cannot be read.
    pub fn take() -> Result<Option<Self>> {
        let (Some(build), Some(dump)) = (dump::nginx("-V")?, dump::nginx("-T")?) else {
            return Ok(None);
        };
        if !dump.status.success() {
            return Self::of_a_failure(&String::from_utf8_lossy(&dump.stderr)).map(Some);
        }
        let mut survey = Self::of(&words(&String::from_utf8_lossy(&dump.stdout)));
        // OpenResty has the module built in.
        let build = String::from_utf8_lossy(&build.stderr);
        let is_built_in =
            |option: &str| option.starts_with("--add-module=") && option.contains("lua");
        survey.has_lua |= build.split_whitespace().any(is_built_in);
        Ok(Some(survey))
    }

    fn of_a_failure(errors: &str) -> Result<Self> {
        let error = errors.lines().find(|line| line.contains("[emerg]")).unwrap_or(errors.trim());
        if error.contains("Permission denied") {
            bail!("only root may read nginx's configuration; use sudo");
        }
        let failure = format!("`nginx -T` fails, so a reload would too: {}", printable(error));
        let fix = if error.contains(r#"unknown directive "server_rewrite_by_lua_block""#) {
            NO_LUA
        } else if error.contains(r#""bot_"#) || error.contains("bot-filter") {
            MISPLACED
        } else {
            bail!(failure);
        };
        Ok(Self { failure: Some(format!("{failure}. {fix}")), ..Self::default() })
    }

    fn of(words: &[Word]) -> Self {
        let mut survey = Self::default();
        for (index, Word { text, position }) in words.iter().enumerate() {
            let later = |distance: usize| words.get(index + distance).map_or("", |word| &word.text);
            match (&**text, later(1)) {
                ("load_module", module) => survey.has_lua |= module.contains("http_lua_module"),
                ("satisfy", mode) if mode.eq_ignore_ascii_case("any") => {
                    survey.satisfy_any.push(position.clone());
                }
                ("geo", "$bot_filter_asked") => survey.has_the_snippet_without_lua = true,
                // The server part has an `auth_request` too, so this line tells the location part.
                ("if", "($bot_filter_server_part") => survey.checked_locations += 1,
                ("auth_request", "bot-filter/check" | "/.bot-filter") => {
                    survey.outdated_snippets.push(position.clone());
                }
                ("server_rewrite_by_lua_block", "local") if later(2) == "bot_filter" => {
                    survey.has_the_lua_snippet = true;
                }
                ("server_rewrite_by_lua_block" | "server_rewrite_by_lua_file", _) => {
                    survey.other_lua_hooks.push(position.clone());
                }
                _ if text.ends_with(r#"/bot-filter.lua")"#) => {
                    survey.script = text.split('"').nth(1).map(String::from);
                }
                _ => {}
            }
        }
        survey
    }

    pub fn has_lua(&self) -> bool {
        self.has_lua
    }

    pub fn has_a_snippet(&self) -> bool {
        self.has_the_lua_snippet || self.has_the_snippet_without_lua
    }

    /// What is wrong with the snippets that are included now, each with its fix.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.outdated();
        problems.extend(self.failure.clone());
        if self.has_the_lua_snippet {
            problems.extend(self.obstacles_with_lua());
            problems.extend(
                self.script.as_ref().and_then(|path| files::why_unreadable(Path::new(path))),
            );
        }
        if self.has_the_snippet_without_lua {
            problems.extend(self.obstacles_without_lua());
            if self.checked_locations == 0 {
                problems.push(NO_LOCATION.into());
            }
        }
        problems
    }

    pub fn outdated(&self) -> Vec<String> {
        at_each(&self.outdated_snippets, OUTDATED)
    }

    pub fn rival_hooks(&self) -> Vec<String> {
        at_each(
            &self.other_lua_hooks,
            "this hook takes the place of bot-filter's, so its server is not checked and a \
             client's own X-Bot- headers get through. Make it a rewrite_by_lua hook",
        )
    }

    pub fn obstacles_with_lua(&self) -> Vec<String> {
        if let Some(failure) = &self.failure {
            return vec![failure.clone()];
        }
        let mut obstacles = self.rival_hooks();
        if !self.has_lua {
            obstacles.push(NO_LUA.into());
        }
        obstacles
    }

    pub fn obstacles_without_lua(&self) -> Vec<String> {
        if let Some(failure) = &self.failure {
            return vec![format!("first remove the includes that nginx refuses. {failure}")];
        }
        at_each(
            &self.satisfy_any,
            "under `satisfy any`, a request that passes the check of --without-lua would need no \
             password. Install the Lua module, and print the snippet without that option",
        )
    }
}

fn at_each(positions: &[String], text: &str) -> Vec<String> {
    positions.iter().map(|position| format!("{}: {text}", printable(position))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn satisfy_any_is_found_however_it_is_written_and_only_where_it_counts() {
        let dump = "# configuration file /n/nginx.conf:\n\
                    # satisfy any;\n\
                    return 200 'satisfy any'; satisfy all;\n\
                    content_by_lua_block { print(1) -- 'tis\n\
                    }\n\
                    # configuration file /n/site:\n\
                    add_header A \"b \\\" #c\";satisfy\tANY;\r\n\
                    location /a#b {satisfy # d\n\
                    \"any\";}\n";
        assert_eq!(Survey::of(&words(dump)).satisfy_any, ["/n/site:1", "/n/site:2"]);
    }
}
