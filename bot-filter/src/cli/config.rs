//! `config check`: validates the configuration and the local lists that it names.

use anyhow::Result;
use serde::Serialize;

use super::Context;
use crate::{
    config::options::Options,
    kernel::interface,
    lists::{self, Cache},
};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Validate the configuration, and the list files that it names
    Check(Options),
}

#[derive(Serialize)]
struct Report {
    valid: bool,
    file: Option<String>,
    warnings: Vec<String>,
}

pub fn run(context: &Context, Action::Check(options): Action) -> Result<()> {
    let settings = context.settings(options)?;
    settings.read_robots()?;
    settings.fixed.fleet.as_ref().map(crate::fleet::Server::client).transpose()?;
    let local: Vec<_> = settings.lists.iter().filter(|spec| !spec.is_remote()).cloned().collect();
    lists::open_all(&local, &Cache::new(&settings.fixed.state_dir))?;
    let report = Report {
        valid: true,
        file: context.paths.config_file().map(|path| path.display().to_string()),
        warnings: settings.warnings(&interface::ephemeral_ports()),
    };
    context.output.report(&report, |report| {
        let verdict = report
            .file
            .as_ref()
            .map_or("There is no configuration file; the options are valid.".into(), |file| {
                format!("{file} is valid.")
            });
        report.warnings.iter().fold(verdict, |text, warning| text + "\nWarning: " + warning)
    })
}
