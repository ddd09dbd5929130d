//! The results of checks, as `doctor` prints them.

use anyhow::Result;
use serde::Serialize;

use crate::policy::keyword::keyword;

keyword! {
    pub enum Level { Ok, Warning, Problem }
}

#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub level: Level,
    pub message: String,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub checks: Vec<Check>,
}

impl Report {
    pub fn add(&mut self, name: &str, on_failure: Level, outcome: Result<String>) {
        let (level, message) = outcome.map_or_else(
            |error| (on_failure, format!("{error:#}")),
            |message| (Level::Ok, message),
        );
        self.checks.push(Check { name: name.into(), level, message });
    }
}
