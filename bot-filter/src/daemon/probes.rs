//! Recognises the requests that `doctor --url` sends through the operator's web server.
//!
//! They carry a secret from the control socket in their User-Agent. They get the answer that they
//! ask for, and are never counted, logged or held against their address.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use arc_swap::ArcSwapOption;

use crate::{
    control::probes::{PROBE_HEADERS, ProbeKind, SeenProbe},
    policy::request::Request,
    system::sync::locked,
};

const VALID_FOR: Duration = Duration::from_mins(1);
const MAX_SEEN: usize = 64;

struct Session {
    secret: String,
    started: Instant,
    seen: Mutex<Vec<SeenProbe>>,
}

#[derive(Default)]
pub struct Probes {
    open: ArcSwapOption<Session>,
    /// It outlasts `finish`, since a probe's line may reach the log after that.
    latest: ArcSwapOption<Session>,
}

impl Session {
    fn kind_of(&self, agent: &[u8]) -> Option<ProbeKind> {
        if self.started.elapsed() >= VALID_FOR {
            return None;
        }
        ProbeKind::ALL.into_iter().find(|kind| kind.user_agent(&self.secret).as_bytes() == agent)
    }
}

impl Probes {
    /// Returns the secret.
    pub fn start(&self) -> anyhow::Result<String> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)?;
        // Digits cannot spell the name of a crawler.
        let secret = u128::from_ne_bytes(bytes).to_string();
        let session =
            Session { secret: secret.clone(), started: Instant::now(), seen: Mutex::default() };
        self.open.store(Some(Arc::new(session)));
        self.latest.store(self.open.load_full());
        Ok(secret)
    }

    /// If the request is a probe, keeps what `describe` says of it and returns its kind.
    pub fn recognise(
        &self,
        agent: &[u8],
        describe: impl FnOnce(ProbeKind) -> SeenProbe,
    ) -> Option<ProbeKind> {
        let session = self.open.load();
        let session = session.as_ref()?;
        let kind = session.kind_of(agent)?;
        let mut seen = locked(&session.seen);
        if seen.len() < MAX_SEEN {
            seen.push(describe(kind));
        }
        Some(kind)
    }

    /// Whether a log's line with this User-Agent is that of a probe.
    pub fn include_a_line(&self, agent: &[u8]) -> bool {
        self.latest.load().as_ref().is_some_and(|session| session.kind_of(agent).is_some())
    }

    pub fn finish(&self) -> Vec<SeenProbe> {
        let session = self.open.swap(None);
        session.map(|session| locked(&session.seen).clone()).unwrap_or_default()
    }
}

/// The names of the headers that a probe was sent with, and that did not arrive.
pub fn lost_headers(probe: &Request) -> Vec<String> {
    let arrived = [&probe.cookie, &probe.accept, &probe.accept_language];
    let pairs = PROBE_HEADERS.into_iter().zip(arrived);
    let lost = pairs
        .filter(|((_, sent), arrived)| memchr::memmem::find(arrived, sent.as_bytes()).is_none());
    lost.map(|((name, _), _)| name.into()).collect()
}
