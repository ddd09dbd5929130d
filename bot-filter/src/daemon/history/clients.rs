//! Remembers the clients that were stopped: the latest request of each for `why`, and a sample for the
//! history.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;
use jiff::Timestamp;
use quick_cache::sync::Cache;

use crate::{
    formats::text::excerpt,
    history::{Ban, Client, Decided, Sample, Stop, StoppedRequest},
    outcomes::{Outcome, Sign},
    policy::{
        engine::{Answer, Visit},
        identity::verdict::Verdict,
        request::Seen,
        time::{Bucket, Now, Rate},
    },
    system::sync::locked,
};

const REMEMBERED_CLIENTS: usize = 16_384;
/// Past this, a challenge's record would be gone within a minute or two, and take others with it.
const CHALLENGE_RECORD_RATE: Rate = Rate::new(2000, 10);
/// The most clients, and the most bans, between two saves.
const MAX_UNSAVED: usize = 4096;

#[derive(Default)]
struct Unsaved {
    clients: HashMap<(IpAddr, Stop), Client>,
    bans: Vec<Ban>,
    is_partial: bool,
}

pub struct Clients {
    latest: Cache<IpAddr, Arc<StoppedRequest>>,
    /// The addresses that the site seems to want, whether or not they have been stopped.
    signs: Cache<IpAddr, Sign>,
    challenges: Mutex<Bucket>,
    unsaved: Mutex<Unsaved>,
}

impl Default for Clients {
    fn default() -> Self {
        Self {
            latest: Cache::new(REMEMBERED_CLIENTS),
            signs: Cache::new(REMEMBERED_CLIENTS),
            challenges: Mutex::default(),
            unsaved: Mutex::default(),
        }
    }
}

impl Clients {
    /// A person who was stopped at a page shows the sign only afterwards, with the page's style.
    pub fn note_sign(&self, address: IpAddr, sign: Sign) {
        if self.signs.get(&address).is_some_and(|known| known <= sign) {
            return;
        }
        self.signs.insert(address, sign);
        if let Some(latest) = self.latest.peek(&address) {
            self.add(Client { requests: 0, looks_like: Some(sign), latest });
        }
    }

    /// `requests` is 1 if this request was stopped or would have been, and 0 if it only earned a ban.
    pub fn note_stop(&self, visit: &Visit, answer: &Answer, requests: u64, now: Now) {
        let Some(client) = visit.client else { return };
        if Outcome::of(&answer.decision).is_a_challenge()
            && locked(&self.challenges).take(CHALLENGE_RECORD_RATE, now.uptime).is_err()
        {
            locked(&self.unsaved).is_partial = true;
            return;
        }
        let Some(latest) = record(client.address, visit, answer, now.wall).map(Arc::new) else {
            return;
        };
        if self.latest.peek(&client.address).is_none_or(|old| latest.outranks(&old)) {
            self.latest.insert(client.address, latest.clone());
        }
        let looks_like = self.signs.get(&client.address);
        self.add(Client { requests, looks_like, latest });
    }

    fn add(&self, client: Client) {
        let key = (client.latest.address, client.latest.decided.stop.clone());
        let mut unsaved = locked(&self.unsaved);
        if let Some(sum) = unsaved.clients.get_mut(&key) {
            sum.add(client);
        } else if unsaved.clients.len() < MAX_UNSAVED {
            unsaved.clients.insert(key, client);
        } else {
            unsaved.is_partial = true;
        }
    }

    pub fn note_ban(&self, ban: Ban) {
        let mut unsaved = locked(&self.unsaved);
        if unsaved.bans.len() < MAX_UNSAVED {
            unsaved.bans.push(ban);
        } else {
            unsaved.is_partial = true;
        }
    }

    pub fn latest_from(&self, address: IpAddr) -> Option<Arc<StoppedRequest>> {
        self.latest.get(&address)
    }

    /// Returns what has been noted since the last call.
    pub fn take(&self) -> Sample {
        let Unsaved { clients, bans, is_partial } = std::mem::take(&mut *locked(&self.unsaved));
        let mut clients: Vec<Client> = clients.into_values().collect();
        for Client { looks_like, latest, .. } in &mut clients {
            let by_name = Sign::in_agent(&latest.agent);
            *looks_like = looks_like.or(by_name.filter(|_| latest.verdict != Verdict::Impostor));
        }
        Sample { clients, bans, is_partial }
    }
}

fn record(
    address: IpAddr,
    visit: &Visit,
    answer: &Answer,
    at: Timestamp,
) -> Option<StoppedRequest> {
    let (request, judgement) = (visit.request, &answer.judgement);
    Some(StoppedRequest {
        at,
        address,
        host: excerpt(&request.host, 100).into(),
        target: excerpt(&request.target, 200).into(),
        agent: excerpt(&String::from_utf8_lossy(&request.agent), 200).into(),
        from_a_log: request.seen != Seen::AtCheck,
        claims: visit.claims.iter().map(|crawler| crawler.id.clone()).collect(),
        verdict: judgement.verdict,
        crawler: judgement.crawler.as_ref().map(|crawler| crawler.id.clone()),
        evidence: judgement.evidence.to_string(),
        decided: Decided::of(answer)?,
    })
}
