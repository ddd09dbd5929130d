//! Rules that ship with bot-filter. Each is off until `--recipe` names it.

use anyhow::Result;
use serde::Deserialize;

use super::rule::Rule;
use crate::keyword::keyword;

keyword! {
    pub enum Recipe {
        /// Give a Git forge's expensive pages a budget, which holds a swarm
        GitForge,
        /// Give the wiki's history, diff and special pages a budget
        Mediawiki,
        /// Give search and filter pages a budget
        Search,
        /// Ban whoever fetches a path that robots.txt disallows and no person is led to
        Trap,
        /// Ban whoever probes for secrets or admin pages, or guesses passwords
        Probes,
        /// Limit whoever asks for far more than a person can, and ban whoever keeps it up
        RateCap,
    }
}

#[derive(Deserialize)]
struct File {
    rule: Vec<Rule>,
}

impl Recipe {
    /// Its rules as TOML, to read or to copy into the configuration.
    pub fn text(self) -> &'static str {
        match self {
            Self::GitForge => include_str!("../../data/recipes/git-forge.toml"),
            Self::Mediawiki => include_str!("../../data/recipes/mediawiki.toml"),
            Self::Search => include_str!("../../data/recipes/search.toml"),
            Self::Trap => include_str!("../../data/recipes/trap.toml"),
            Self::Probes => include_str!("../../data/recipes/probes.toml"),
            Self::RateCap => include_str!("../../data/recipes/rate-cap.toml"),
        }
    }

    pub fn rules(self) -> Result<Vec<Rule>> {
        let File { rule: rules } = toml::from_str(self.text())?;
        Ok(rules
            .into_iter()
            .map(|rule| Rule {
                place: format!("the recipe {self}"),
                recipe: Some(self.into()),
                ..rule
            })
            .collect())
    }
}
