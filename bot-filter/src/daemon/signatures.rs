//! Checks the signatures of a request, and counts what came of them. No signature is stored or logged.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::keys::Keys;
use crate::{
    config::Settings,
    control::SignatureCounts,
    formats::text::excerpt,
    policy::{
        identity::{
            failure::Failure,
            signatures::{self, Candidate, Proof, budget::Budget, input},
        },
        request::{Request, SignedParts},
        time::Now,
    },
    system::{clock, sync::locked},
};

const MAX_UNKNOWN_AGENTS: usize = 64;
const MAX_NAME_BYTES: usize = 120;
const WARN_FOR: Duration = Duration::from_hours(1);
/// These failures may be the operator's to mend.
const FAULTS: [(Failure, &str); 4] = [
    (Failure::NoSite, "name them with --site example.com"),
    (Failure::OtherSite, "if the host is yours, add it to --site"),
    (
        Failure::NotPassedOn,
        "a snippet passes on only the headers that the manual's \"Web servers\" page lists",
    ),
    (Failure::WrongTime, "if `bot-filter stats` counts many of these, check this host's clock"),
];

/// One request that failed in a way that `FAULTS` lists.
struct Fault {
    uptime: Duration,
    agent: Arc<str>,
    host: String,
}

pub struct Signatures {
    keys: Arc<Keys>,
    budget: Mutex<Budget>,
    counts: Mutex<SignatureCounts>,
    latest_faults: Mutex<BTreeMap<Failure, Fault>>,
}

impl Signatures {
    pub fn new(keys: Arc<Keys>) -> Self {
        Self {
            keys,
            budget: Mutex::default(),
            counts: Mutex::default(),
            latest_faults: Mutex::default(),
        }
    }

    pub fn check<'a>(
        &self,
        settings: &'a Settings,
        request: &Request,
        parts: &SignedParts,
        client: Option<IpAddr>,
        now: Now,
    ) -> Proof<'a> {
        let check_one = |signature: input::Signature| {
            let (agents, name) = (&settings.catalog.agents, signature.agent.clone());
            let candidate =
                signatures::candidate(signature, request, agents, settings.sites(), now);
            match candidate.and_then(|found| self.verify(&found, settings, request, client, now)) {
                Ok(proof) => proof,
                Err(failure) => {
                    if let (Failure::UnknownAgent, Some(name)) = (failure, &name) {
                        self.count_unknown_agent(name);
                    }
                    Proof::Failed(failure, name.and_then(|name| agents.find(&name)))
                }
            }
        };
        let proofs = input::read(parts).unwrap_or_default().into_iter().map(check_one);
        let proof =
            proofs.min_by_key(Proof::rank).unwrap_or(Proof::Failed(Failure::Malformed, None));
        *locked(&self.counts).results.entry(proof.name().into()).or_default() += 1;
        if let Proof::Failed(failure, Some(agent)) = proof
            && FAULTS.iter().any(|(fault, _)| *fault == failure)
        {
            let host = excerpt(&request.host, MAX_NAME_BYTES).into();
            let fault = Fault { uptime: now.uptime, agent: agent.name.clone(), host };
            locked(&self.latest_faults).insert(failure, fault);
        }
        proof
    }

    fn verify<'a>(
        &self,
        candidate: &Candidate<'a>,
        settings: &Settings,
        request: &Request,
        client: Option<IpAddr>,
        now: Now,
    ) -> Result<Proof<'a>, Failure> {
        let key = self.keys.find(candidate, settings, now)?;
        locked(&self.budget).admit(client, now.uptime)?;
        let started = clock::thread_time();
        let result = signatures::verify(&candidate.signature, request, &key);
        let mut budget = locked(&self.budget);
        budget.charge(clock::thread_time().saturating_sub(started), now.uptime);
        if let (Err(_), Some(client)) = (result, client) {
            budget.suspect(client, now.uptime);
        }
        result.map(|()| Proof::Verified(candidate.agent))
    }

    /// A full table forgets its rarest name, so that made-up names cannot hide a real one.
    fn count_unknown_agent(&self, name: &str) {
        let (agents, name) =
            (&mut locked(&self.counts).unknown_agents, excerpt(name, MAX_NAME_BYTES));
        if agents.len() >= MAX_UNKNOWN_AGENTS
            && !agents.contains_key(name)
            && let Some((rarest, _)) = agents.iter().min_by_key(|(_, requests)| **requests)
        {
            agents.remove(&rarest.clone());
        }
        *agents.entry(name.into()).or_default() += 1;
    }

    pub fn counts(&self) -> SignatureCounts {
        locked(&self.counts).clone()
    }

    pub fn warnings(&self, settings: &Settings, now: Now) -> Vec<String> {
        let latest_faults = locked(&self.latest_faults);
        let warning = |(failure, fix): &(Failure, &str)| {
            let Fault { uptime, agent, host } = latest_faults.get(failure)?;
            let is_mended = *failure == Failure::NoSite && !settings.sites().is_empty();
            (!is_mended && now.uptime < *uptime + WARN_FOR).then(|| {
                format!(
                    "a request to {host:?} that is signed as {agent} stayed unknown, because {}; {fix}",
                    failure.explanation()
                )
            })
        };
        FAULTS.iter().filter_map(warning).collect()
    }
}
