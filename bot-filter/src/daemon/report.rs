//! Describes the running state.

use anyhow::Result;

use super::{
    Daemon,
    api::{ListStatus, Stats, Status},
    locked,
};
use crate::kernel::{Filter, interface};

impl Daemon {
    pub(super) fn status(&self) -> Status {
        let view = self.view.load();
        let policy = view.ruleset().policy;
        let interfaces = locked(&self.filter).as_ref().map(Filter::status).unwrap_or_default();
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            interfaces,
            ports: policy.ports.iter().map(ToString::to_string).collect(),
            unverified: policy.unverified,
            dry_run: policy.dry_run,
            lists: view.lists.iter().map(ListStatus::from).collect(),
            warnings: self.warnings(),
        }
    }

    pub(super) fn stats(&self) -> Result<Stats> {
        let counters = locked(&self.filter).as_ref().map(Filter::counts).transpose()?;
        Ok(Stats { counters: counters.unwrap_or_default() })
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let view = self.view.load();
        let mut warnings = view.settings.warnings(&interface::ephemeral_ports());
        let waiting_for = view.ruleset().waiting_for;
        if !waiting_for.is_empty() {
            warnings.push(format!(
                "--unverified drop only tags until there is a downloaded, cached or local copy of {}",
                waiting_for.join(", ")
            ));
        }
        warnings
    }
}
