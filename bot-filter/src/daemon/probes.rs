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
pub struct Probes(ArcSwapOption<Session>);

impl Probes {
    /// Returns the secret.
    pub fn start(&self) -> anyhow::Result<String> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)?;
        // Digits cannot spell the name of a crawler.
        let secret = u128::from_ne_bytes(bytes).to_string();
        let session =
            Session { secret: secret.clone(), started: Instant::now(), seen: Mutex::default() };
        self.0.store(Some(Arc::new(session)));
        Ok(secret)
    }

    /// If the request is a probe, keeps what `describe` says of it and returns its kind.
    pub fn recognise(
        &self,
        agent: &[u8],
        describe: impl FnOnce(ProbeKind) -> SeenProbe,
    ) -> Option<ProbeKind> {
        let session = self.0.load();
        let session = session.as_ref().filter(|session| session.started.elapsed() < VALID_FOR)?;
        let is_sent = |kind: &ProbeKind| kind.user_agent(&session.secret).as_bytes() == agent;
        let kind = ProbeKind::ALL.into_iter().find(is_sent)?;
        let mut seen = locked(&session.seen);
        if seen.len() < MAX_SEEN {
            seen.push(describe(kind));
        }
        Some(kind)
    }

    pub fn finish(&self) -> Vec<SeenProbe> {
        let session = self.0.swap(None);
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
