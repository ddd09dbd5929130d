//! `lists` and `lists update`: through the daemon if one runs, else on the cache.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    Context,
    output::{distance, or_dash, table},
};
use crate::{
    config::options::Options,
    daemon::api::{Client, ListStatus, Request, Status},
    lists::{self, Cache},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Refresh one list or all of them, and wait for the result
    Update {
        name: Option<String>,
        /// Accept a download that has lost most of its entries
        #[arg(long)]
        force: bool,
    },
}

#[derive(Serialize)]
struct Report {
    lists: Vec<ListStatus>,
}

pub fn run(context: &Context, Arguments { action, options }: Arguments) -> Result<()> {
    let updates = action.is_some();
    let lists = match (Client::find(&context.paths.socket())?, action) {
        (Some(daemon), None) => daemon.ask::<Status>(&Request::Status)?.lists,
        (Some(daemon), Some(Action::Update { name, force })) => {
            daemon.ask(&Request::Update { name, force })?
        }
        (None, action) => {
            let settings = context.settings(options)?;
            let cache = Cache::new(&settings.fixed.state_dir);
            let mut lists = lists::open_all(&settings.lists, &cache)?;
            if let Some(Action::Update { name, force }) = action {
                let chosen = lists::choose(&lists, name.as_deref(), settings.offline)?;
                lists = tokio::runtime::Runtime::new()?
                    .block_on(lists::refresh(chosen, &cache, force))?;
            }
            lists.iter().map(ListStatus::from).collect()
        }
    };
    let failures: Vec<String> = lists
        .iter()
        .filter_map(|list| Some(format!("\n  {}: {}", list.name, list.error.as_ref()?)))
        .collect();
    context.output.report(&Report { lists }, |report| describe(&report.lists))?;
    ensure!(
        !updates || failures.is_empty(),
        "not updated; any last good copy stays:{}",
        failures.concat()
    );
    Ok(())
}

pub fn describe<'a>(lists: impl IntoIterator<Item = &'a ListStatus>) -> String {
    let rows = lists.into_iter().map(|list| {
        [
            list.name.clone(),
            list.role.to_string(),
            list.standing.to_string(),
            list.prefixes.to_string(),
            or_dash(list.origin),
            or_dash(list.fetched_at.map(distance)),
            list.error.clone().unwrap_or_default(),
        ]
    });
    table(["LIST", "ROLE", "PACKETS", "PREFIXES>", "ORIGIN", "AGE>", "ERROR"], rows)
}
