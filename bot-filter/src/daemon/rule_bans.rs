//! Puts the bans that rules have earned in force, and counts what each rule does.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use ipnet::IpNet;
use quick_cache::sync::Cache;
use tokio::sync::Notify;
use tracing::info;

use super::{
    autoban::AutoBans,
    bans::Bans,
    supervisor::{Supervisor, off_thread},
};
use crate::{
    control::RuleCount,
    policy::{
        bans::strikes::Strike,
        decision::Facts,
        identity::verdict::Verdict,
        rules::{Per, Rule, RuleAction, RuleBan},
        time::Now,
    },
    system::sync::locked,
};

/// The action that a logged request is counted under when it matches a rule but can earn no ban.
pub const SPARED: &str = "spared";
const MAX_PENDING: usize = 16_384;
/// A ban is in force long before this, or else has been turned down.
const MAX_PENDING_TIME: Duration = Duration::from_secs(90);

/// A ban that has been earned and is not in the ledger.
#[derive(Clone)]
struct Pending {
    rule: Arc<str>,
    until: Duration,
    is_dry_run: bool,
}

pub struct RuleBans {
    bans: Arc<Bans>,
    auto_bans: Arc<AutoBans>,
    supervisor: Supervisor,
    /// These count as bans at once, so that a burst from one client earns only one. A dry run's
    /// stay here for their whole length.
    pending: Cache<IpNet, Pending>,
    queue: Mutex<Vec<(Arc<str>, RuleBan)>>,
    queued: Notify,
    /// By rule and action.
    counts: Mutex<BTreeMap<(Arc<str>, &'static str), u64>>,
}

impl RuleBans {
    pub fn new(bans: Arc<Bans>, auto_bans: Arc<AutoBans>, supervisor: Supervisor) -> Self {
        Self {
            bans,
            auto_bans,
            supervisor,
            pending: Cache::new(MAX_PENDING),
            queue: Mutex::default(),
            queued: Notify::new(),
            counts: Mutex::default(),
        }
    }

    /// The rule whose ban of the address is not in the ledger.
    pub fn pending_rule(&self, address: IpAddr, is_dry_run: bool, now: Now) -> Option<Arc<str>> {
        let applies = |ban: &Pending| ban.is_dry_run == is_dry_run && now.uptime < ban.until;
        let find = |per: Per| self.pending.peek(&per.prefix(address)).filter(applies);
        find(Per::Address).or_else(|| find(Per::Subnet)).map(|ban| ban.rule)
    }

    /// Returns at once.
    pub fn start(
        self: &Arc<Self>,
        rule: &Arc<str>,
        ban: &RuleBan,
        facts: &Facts,
        is_dry_run: bool,
        now: Now,
    ) {
        let until = now.uptime + if is_dry_run { ban.period } else { MAX_PENDING_TIME };
        self.pending.insert(ban.prefix, Pending { rule: rule.clone(), until, is_dry_run });
        let (rule, ban) = (rule.clone(), ban.clone());
        let false_claim = facts
            .judgement
            .crawler
            .clone()
            .filter(|_| facts.judgement.verdict == Verdict::Impostor);
        let (Some(crawler), Some(client)) = (false_claim, facts.client) else {
            return self.confirm(rule, ban, is_dry_run);
        };
        // One wrong answer can make a real crawler an impostor, so its evidence is gathered afresh.
        let rule_bans = self.clone();
        self.supervisor.spawn("a rule's ban", async move {
            if rule_bans
                .auto_bans
                .is_still_false(&Strike { address: client.address, crawler })
                .await
            {
                rule_bans.confirm(rule, ban, is_dry_run);
            } else {
                rule_bans.pending.remove(&ban.prefix);
            }
        });
    }

    fn confirm(&self, rule: Arc<str>, ban: RuleBan, is_dry_run: bool) {
        if is_dry_run {
            self.count(&rule, "would-ban");
            info!(client = %ban.prefix, rule = &*rule, "would ban");
            return;
        }
        let mut queue = locked(&self.queue);
        if queue.len() < MAX_PENDING {
            queue.push((rule, ban));
            self.queued.notify_one();
        }
    }

    /// Bans that come while the disk is busy share the next write.
    pub async fn run(self: Arc<Self>) -> Result<()> {
        loop {
            self.queued.notified().await;
            let rule_bans = self.clone();
            off_thread(move || {
                let earned = std::mem::take(&mut *locked(&rule_bans.queue));
                // From the moment that it is in the ledger, `unban` must be able to lift it.
                let settle =
                    || earned.iter().for_each(|(_, ban)| _ = rule_bans.pending.remove(&ban.prefix));
                for (rule, prefix, period) in rule_bans.bans.ban_by_rules(&earned, settle) {
                    rule_bans.count(&rule, "ban");
                    info!(client = %prefix, rule = &*rule, seconds = period.as_secs(), "banned");
                }
            })
            .await;
        }
    }

    pub fn count(&self, rule: &Arc<str>, action: &'static str) {
        *locked(&self.counts).entry((rule.clone(), action)).or_default() += 1;
    }

    /// What a rule can do is there from the start, since Prometheus misses the step that makes a series.
    pub fn counts(&self, rules: &[Rule]) -> Vec<RuleCount> {
        let mut counts = locked(&self.counts).clone();
        for rule in rules {
            let actions: &[&str] = match rule.action {
                RuleAction::Allow => &[],
                RuleAction::Limit(_) => &["limit"],
                RuleAction::Refuse => &["limit", "refuse"],
                RuleAction::Ban { .. } => &["ban", "limit", "refuse"],
            };
            for action in actions {
                counts.entry((rule.name.clone(), action)).or_default();
            }
        }
        let count = |((rule, action), count): ((Arc<str>, &str), u64)| RuleCount {
            rule: rule.to_string(),
            action: action.into(),
            count,
        };
        counts.into_iter().map(count).collect()
    }
}
