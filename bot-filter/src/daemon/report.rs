//! Describes the running state.

use anyhow::Result;
use std::sync::atomic::Ordering;

use super::{
    Daemon,
    api::{BanStatus, ListStatus, Stats, Status},
    locked,
};
use crate::{
    clock,
    kernel::{Filter, interface},
    policy::ledger::Kind,
};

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
            listen: view.settings.fixed.listen.clone(),
            fleet: self.fleet.as_ref().map(super::fleet::Fleet::status),
            bans: BanStatus {
                in_force: self.bans.ledger().in_force(Kind::Ban),
                capacity: self.bans.capacity,
                overflows: self.bans.overflows.load(Ordering::Relaxed),
                breaker: self.breaker().map(Into::into),
            },
            lists: view.lists.iter().map(ListStatus::from).collect(),
            warnings: self.warnings(),
        }
    }

    pub(super) fn stats(&self) -> Result<Stats> {
        let counters = locked(&self.filter).as_ref().map(Filter::counts).transpose()?;
        Ok(Stats {
            counters: counters.unwrap_or_default(),
            requests: self.enforcement.journal.counts(),
            robots_violations: self.robots.counts(),
        })
    }

    fn breaker(&self) -> Option<&'static str> {
        locked(&self.enforcement.breaker).cause(clock::now())
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let view = self.view.load();
        let mut warnings = view.settings.warnings(&interface::ephemeral_ports());
        warnings.extend(self.bans.load_error.clone());
        warnings.extend(
            self.breaker().map(|cause| format!("the breaker has stopped new bans: {cause}")),
        );
        warnings.extend(self.enforcement.journal.warnings(clock::now()));
        let waiting_for = view.ruleset().waiting_for;
        if !waiting_for.is_empty() {
            warnings.push(format!(
                "the filter only tags until there is a downloaded, cached or local copy of {}",
                waiting_for.join(", ")
            ));
        }
        warnings
    }
}
