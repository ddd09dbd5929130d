//! Checks the signatures of a request, and counts what came of them. No signature is stored or logged.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use quick_cache::sync::Cache;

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
const REMEMBERED_SIGNERS: usize = 16_384;
/// A log line comes this long after its request at the most, and still counts.
const SIGNER_MEMORY: Duration = Duration::from_mins(10);
/// A forger can cause doubt once a minute, so this is well below a minute.
const DOUBT_MEMORY: Duration = Duration::from_secs(15);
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
    /// The uptime until which each address counts as a signer's.
    signers: Cache<IpAddr, Duration>,
}

impl Signatures {
    pub fn new(keys: Arc<Keys>) -> Self {
        Self {
            keys,
            budget: Mutex::default(),
            counts: Mutex::default(),
            latest_faults: Mutex::default(),
            signers: Cache::new(REMEMBERED_SIGNERS),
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
        if let Some(client) = client {
            self.remember(client, proof, now);
        }
        proof
    }

    /// Spares the address's lines in a followed log for a while, if it is or may be a real agent's.
    fn remember(&self, client: IpAddr, proof: Proof, now: Now) {
        let (agent, memory) = match proof {
            Proof::Verified(agent) => (agent, SIGNER_MEMORY),
            Proof::Failed(failure, Some(agent)) if failure.is_in_doubt() => (agent, DOUBT_MEMORY),
            Proof::Failed(..) => return,
        };
        if agent.crawlers.iter().all(|crawler| !crawler.shared) {
            let earlier = self.signers.get(&client).unwrap_or_default();
            self.signers.insert(client, earlier.max(now.uptime + memory));
        }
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

    /// A log does not show signatures, so its lines from such an address are left alone.
    pub fn has_recently_signed(&self, address: IpAddr, now: Now) -> bool {
        self.signers.get(&address).is_some_and(|until| now.uptime < until)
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
