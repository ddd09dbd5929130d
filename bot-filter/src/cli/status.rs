//! `status`: what is attached, and the state of the lists.

use std::fmt::Write;

use anyhow::Result;

use super::{
    Context, lists,
    output::{or_dash, table},
};
use crate::daemon::api::{Request, Status};

pub fn run(context: &Context) -> Result<()> {
    context.output.report(&context.ask(&Request::Status)?, describe)
}

fn describe(status: &Status) -> String {
    let mut text = format!("bot-filter {}, pid {}", status.version, status.pid);
    if status.dry_run {
        text += ", dry run";
    }
    let _ = write!(
        text,
        "\nBans in force: {} of at most {}",
        status.bans.in_force, status.bans.capacity
    );
    if let Some(listen) = &status.listen {
        let _ = write!(text, "\nAnswering web servers at {listen}");
    }
    if let Some(fleet) = &status.fleet {
        let state = fleet
            .error
            .as_ref()
            .map_or("connected".into(), |error| format!("not connected ({error})"));
        let _ = write!(
            text,
            "\nFleet at {}: {state}, lag {:.1}s, {} changes to send",
            fleet.server, fleet.lag_seconds, fleet.pending
        );
    }
    if !status.interfaces.is_empty() {
        let rows = status.interfaces.iter().map(|interface| {
            let error = interface.error.clone().unwrap_or_default();
            [interface.name.clone(), interface.mode.clone(), or_dash(interface.program_id), error]
        });
        let interfaces = table(["INTERFACE", "MODE", "PROGRAM>", ""], rows);
        let ports = status.ports.join(", ");
        let _ = write!(
            text,
            "\nGuarding {ports}; unverified sources: {}\n\n{interfaces}",
            status.unverified
        );
    }
    let (held, missing): (Vec<_>, Vec<_>) =
        status.lists.iter().partition(|list| list.origin.is_some() || list.error.is_some());
    let _ = write!(text, "\n\n{}", lists::describe(held));
    if !missing.is_empty() {
        let _ = write!(
            text,
            "\n{} more lists have no copy; `bot-filter lists` shows them.",
            missing.len()
        );
    }
    for warning in &status.warnings {
        let _ = write!(text, "\n\nWarning: {warning}");
    }
    text
}
