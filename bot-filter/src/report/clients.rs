//! Joins the hours' samples, so that each client has one row.

use std::{cmp::Reverse, collections::BTreeSet, net::IpAddr, sync::Arc};

use foldhash::HashMap;
use ipnet::IpNet;

use super::rows::{BanRow, ClientRow, ClientRows};
use crate::{
    control::NetworkReport,
    history::{Ban, Sample, Stop, StoppedRequest},
    outcomes::{Sign, Stopped},
    policy::networks::Networks,
};

/// An address, and whether it was hit only in a dry run.
type Key = (IpAddr, bool);

struct Hit {
    stopped: Stopped,
    /// By their short names.
    causes: BTreeSet<String>,
    example: Arc<StoppedRequest>,
}

#[derive(Default)]
pub struct Clients {
    hits: HashMap<Key, Hit>,
    signs: HashMap<IpAddr, Sign>,
    /// The latest of each prefix and rule, and how many there were.
    bans: HashMap<(IpNet, String, bool), (Ban, u64)>,
    is_partial: bool,
}

/// The request that earned a ban is the best example, even if others came later.
fn is_the_better_example(one: &StoppedRequest, other: &StoppedRequest) -> bool {
    if one.decided.earned_a_ban == other.decided.earned_a_ban {
        one.outranks(other)
    } else {
        one.decided.earned_a_ban
    }
}

fn short_name(stop: &Stop) -> String {
    stop.cause.short_name(&stop.name)
}

impl Clients {
    pub fn add(&mut self, sample: Sample) {
        self.is_partial |= sample.is_partial;
        for client in sample.clients {
            let (address, request) = (client.latest.address, client.latest);
            if let Some(sign) = client.looks_like {
                self.signs.entry(address).and_modify(|own| *own = sign.min(*own)).or_insert(sign);
            }
            let (outcome, key) =
                (request.decided.stop.outcome, (address, request.decided.stop.dry_run));
            let cause = short_name(&request.decided.stop);
            let mut hit = match self.hits.remove(&key) {
                None => {
                    Hit { stopped: Stopped::default(), causes: BTreeSet::new(), example: request }
                }
                Some(hit) if is_the_better_example(&hit.example, &request) => hit,
                Some(hit) => Hit { example: request, ..hit },
            };
            hit.causes.insert(cause);
            hit.stopped.add(outcome, client.requests);
            self.hits.insert(key, hit);
        }
        for ban in sample.bans {
            let key = (ban.prefix, ban.rule.clone(), ban.dry_run);
            let earlier = self.bans.get(&key).map_or(0, |(_, times)| *times);
            self.bans.insert(key, (ban, earlier + 1));
        }
    }

    /// `count_a_person` is told what has hit each client that looks like a person.
    pub fn finish(
        mut self,
        top: usize,
        networks: &Networks,
        mut count_a_person: impl FnMut(&Stop),
    ) -> ClientRows {
        let bans = self.ban_rows(networks);
        let banned: foldhash::HashSet<Key> =
            bans.iter().map(|ban| (ban.address, ban.dry_run)).collect();
        // What really happened to a client matters more than what a dry run would have done.
        let really_hit: foldhash::HashSet<IpAddr> =
            self.hits.keys().filter(|(_, dry_run)| !dry_run).map(|(address, _)| *address).collect();
        let mut hits: Vec<(Key, Hit)> = std::mem::take(&mut self.hits).into_iter().collect();
        hits.retain(|((address, dry_run), _)| !(*dry_run && really_hit.contains(address)));
        hits.sort_unstable_by_key(|(key, hit)| (Reverse(hit.stopped.total()), *key));
        let mut rows = ClientRows {
            bans,
            clients: Vec::new(),
            clients_hit: hits.len() as u64,
            people: Vec::new(),
            people_hit: 0,
            useful_clients: Vec::new(),
            useful_clients_hit: 0,
            is_a_sample: self.is_partial,
        };
        for (key @ (address, dry_run), Hit { stopped, mut causes, example }) in hits {
            causes.remove(&short_name(&example.decided.stop));
            let looks_like = self.signs.get(&address).copied();
            let list_in = |list: &mut Vec<ClientRow>, most: usize| {
                if list.len() < most {
                    list.push(ClientRow {
                        address,
                        stopped,
                        banned: banned.contains(&key),
                        also_by: causes.iter().cloned().collect(),
                        cause: example.decided.stop.cause,
                        rule: example.decided.stop.name.clone(),
                        at: example.at,
                        host: example.host.clone(),
                        example: example.target.clone(),
                        user_agent: example.agent.clone(),
                        network: NetworkReport::new(networks.find(address)),
                        looks_like,
                        dry_run,
                    });
                }
            };
            list_in(&mut rows.clients, top);
            if looks_like == Some(Sign::Person) {
                count_a_person(&example.decided.stop);
                rows.people_hit += 1;
                list_in(&mut rows.people, usize::MAX);
            } else if looks_like.is_some() {
                rows.useful_clients_hit += 1;
                list_in(&mut rows.useful_clients, usize::MAX);
            }
        }
        // A ban harms more than a refusal, and that more than a challenge.
        for wanted in [&mut rows.people, &mut rows.useful_clients] {
            let lost = |stopped: Stopped| stopped.total() - stopped.challenge - stopped.wait;
            wanted.sort_by_key(|row| Reverse((row.banned, lost(row.stopped))));
            wanted.truncate(top);
        }
        rows
    }

    fn ban_rows(&mut self, networks: &Networks) -> Vec<BanRow> {
        let mut rows = Vec::new();
        for (_, (ban, times)) in self.bans.drain() {
            let Ban { at, prefix, address, rule, reason, dry_run } = ban;
            let example = self.hits.get(&(address, dry_run)).map(|hit| &hit.example);
            rows.push(BanRow {
                prefix,
                address,
                rule,
                at,
                times,
                reason,
                example: example.map(|request| request.target.clone()),
                user_agent: example.map(|request| request.agent.clone()),
                network: NetworkReport::new(networks.find(address)),
                looks_like: self.signs.get(&address).copied(),
                dry_run,
            });
        }
        rows.sort_unstable_by_key(|row| {
            (row.looks_like.is_none(), row.looks_like, Reverse((row.times, row.at)), row.prefix)
        });
        rows
    }
}
