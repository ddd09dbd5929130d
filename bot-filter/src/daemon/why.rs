//! Explains what happens to an address now.

use std::{net::IpAddr, sync::Arc};

use anyhow::Result;

use super::{
    Daemon, View,
    api::{Explanation, Finding},
    blocking,
    entries::undo,
    gate::Cause,
    locked,
};
use crate::{
    clock,
    policy::{
        address::is_local,
        ledger::{Entry, Kind, State},
        list::{Role, Standing, holder},
        packets::Unverified,
        requests::Treatment,
        verdict::{Evidence, Judgement},
    },
};

pub async fn explain(
    daemon: &Arc<Daemon>,
    address: IpAddr,
    agent: Option<String>,
) -> Result<Explanation> {
    let view = daemon.view.load_full();
    let (judge, catalog) = (view.judge_at(clock::now()), &view.settings.catalog);
    let claims = agent.map(|agent| catalog.claims.find(agent.as_bytes()));
    let ask = |names| judge.inquire(catalog, claims.as_deref(), address, names);
    let names = if ask(None).evidence == Evidence::AwaitsDns {
        Some(view.resolver.names(address).await)
    } else {
        None
    };
    let judgement = ask(names.as_deref());
    let rule = claims.and_then(|claims| view.settings.requests.decide(&claims, &judgement));
    let by_policy =
        rule.map(|rule| Cause::Policy { key: rule.key.into(), treatment: rule.treatment });
    blocking(daemon, move |daemon| daemon.explain(&view, address, &judgement, by_policy)).await
}

impl Daemon {
    fn explain(
        &self,
        view: &View,
        address: IpAddr,
        judgement: &Judgement,
        by_policy: Option<Cause>,
    ) -> Result<Explanation> {
        let (now, dry_run) = (clock::now(), view.settings.packets.dry_run);
        let covering =
            |kind| self.bans.ledger().covering(kind, address.into()).cloned().collect::<Vec<_>>();
        let entries = [covering(Kind::Allow), covering(Kind::Ban)].concat();
        let (dropped, packets) = self.packets(view, address)?;
        let cause = self
            .barred(view, address, judgement, now)
            .or(by_policy)
            .filter(|_| view.settings.fixed.listen.is_some());
        let refused = self
            .enforcement
            .journal
            .refusals
            .get(&address)
            .filter(|(_, _, cause)| matches!(cause, Cause::Policy { .. } | Cause::Robots));

        let mut evidence: Vec<String> =
            entries.iter().map(|entry| describe(entry, entry.applies(now))).collect();
        evidence.extend(refused.as_ref().map(|(time, judged, cause)| {
            format!(
                "A request at {time:.0} was {}. {}",
                describe_cause(cause),
                Finding::new(address, judged)
            )
        }));
        let bans: Vec<String> = entries
            .iter()
            .filter(|entry| entry.kind == Kind::Ban && entry.applies(now))
            .map(undo)
            .collect();
        let has_another_cause = view.settings.packets.unverified == Unverified::Drop
            || holder(&view.lists, address.into(), |spec| spec.standing == Standing::Blocked)
                .is_some();
        let is_stopped = dropped || cause.is_some();
        let is_allowed =
            holder(&view.judged, address.into(), |spec| spec.role == Role::Allow).is_some();
        let was_refused = refused.is_some() && !is_allowed;
        let summary = match (is_stopped, was_refused) {
            (true, _) | (_, true) if dry_run => {
                "would be blocked, but this is a dry run: bot-filter is not the cause"
            }
            (true, _) => "is blocked by bot-filter",
            (_, true) => {
                "is not blocked as an address, but bot-filter has refused a crawler claim from it"
            }
            _ => "is not blocked: bot-filter is not the cause",
        };
        Ok(Explanation {
            summary: format!("{address} {summary}."),
            blocked: is_stopped && !dry_run,
            packets,
            requests: view
                .settings
                .fixed
                .listen
                .as_ref()
                .map(|_| cause.as_ref().map_or("pass".into(), describe_cause)),
            finding: Finding::new(address, judgement),
            evidence,
            entries,
            undo: (is_stopped || was_refused).then(|| {
                if bans.is_empty() || has_another_cause {
                    format!("bot-filter allow {address}")
                } else {
                    bans.join(" && ")
                }
            }),
        })
    }

    /// Whether the kernel drops the address, by its own maps, and in words.
    fn packets(&self, view: &View, address: IpAddr) -> Result<(bool, Option<String>)> {
        let Some(listing) =
            locked(&self.filter).as_ref().map(|filter| filter.listing(address)).transpose()?
        else {
            return Ok((false, None));
        };
        let policy = view.ruleset().policy;
        let held = |name: &str| {
            holder(&view.lists, address.into(), |spec| spec.name == name)
                .map_or(address.into(), |(_, prefix)| prefix)
        };
        let burst = std::time::Duration::from_secs(1) * policy.limit.burst.get()
            / policy.limit.per_second.get();
        let is_at_limit = listing
            .burst_whole_at
            .is_some_and(|whole_at| whole_at > clock::now().uptime + burst.mul_f64(0.8));
        let (dropped, fate) = match (listing.trusted, listing.blocked) {
            (Some(source), _) if source == "allowed" => {
                (false, "pass, as allowed or a trusted proxy's".into())
            }
            (Some(list), _) => {
                (false, format!("pass as verified, because the list {list} holds {}", held(&list)))
            }
            _ if self.bans.in_kernel(address) == Some(true) => {
                (true, "dropped, because the address is banned".into())
            }
            (_, Some(list)) => {
                (true, format!("dropped, because the blocklist {list} holds {}", held(&list)))
            }
            _ => match policy.unverified {
                Unverified::Drop => (
                    true,
                    "dropped, because no verified list holds it and --unverified is drop".into(),
                ),
                Unverified::Limit if is_at_limit => (
                    true,
                    format!(
                        "dropped when they open a connection, because it is over --limit-rate {}",
                        policy.limit.per_second
                    ),
                ),
                Unverified::Limit if !is_local(address) => (
                    false,
                    format!(
                        "pass as unverified, up to {} new connections a second after a burst of {}",
                        policy.limit.per_second, policy.limit.burst
                    ),
                ),
                _ => (false, "pass as unverified".into()),
            },
        };
        let ports: Vec<String> = policy.ports.iter().map(ToString::to_string).collect();
        Ok((
            dropped,
            Some(format!("{fate} (on {}; other ports are never touched)", ports.join(", "))),
        ))
    }
}

fn describe_cause(cause: &Cause) -> String {
    match cause {
        Cause::Banned => "refused, because the address is banned".into(),
        Cause::Robots => "refused, because robots.txt disallows its path".into(),
        Cause::Blocklist(list) => {
            format!("refused, because the blocklist {list} holds the address")
        }
        Cause::Policy { key, treatment: Treatment::Refuse } => {
            format!("refused by the policy for {key}")
        }
        Cause::Policy { key, treatment } => format!("held to the policy for {key}: {treatment}"),
    }
}

fn describe(entry: &Entry, applies: bool) -> String {
    let Entry { kind, prefix, changed_at, host, reason, .. } = entry;
    let end = entry.expires_at.map_or("has no end".into(), |end| {
        format!("{} at {end:.0}", if applies { "expires" } else { "expired" })
    });
    match entry.state {
        State::Lifted => format!("Any {kind} on {prefix} was lifted on {host} at {changed_at:.0}."),
        _ if reason.is_empty() => {
            format!("The {kind} on {prefix}, made on {host} at {changed_at:.0}, {end}.")
        }
        _ => format!("The {kind} on {prefix}, made on {host} at {changed_at:.0}, {end}: {reason}."),
    }
}
