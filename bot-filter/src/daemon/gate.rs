//! Hands requests to the engine, with the look-ups that it asks for, and passes its answers on.

use std::{
    net::UdpSocket,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    callers::{self, Callers},
    current::Current,
    effects::Effects,
    keys::Keys,
    passes::Passes,
    probes::{self, Probes},
    robots,
    signatures::Signatures,
    stops::Stops,
    view::View,
};
use crate::{
    control::probes::SeenProbe,
    http::{self, Asker},
    policy::{
        engine::{Answer, Counting, LookUp, Visit},
        identity::{
            passes::cookie,
            verdict::{Judgement, Verdict},
        },
        request::{
            Request, Seen, asked::AskedRequests, callers::Caller, client::Client, forwarded,
        },
        rules::hints::Hint,
        time::Now,
    },
    system::{clock, sync::locked},
};
use bot_filter_formats::text::excerpt;

/// `/check` answers within 150 ms, and this leaves time for the rest of the work.
const DNS_TIMEOUT: Duration = Duration::from_millis(120);

pub struct Gate {
    current: Arc<Current>,
    effects: Arc<Effects>,
    robots: Arc<robots::Watch>,
    passes: Arc<Passes>,
    pub signatures: Signatures,
    pub callers: Callers,
    /// It stays empty unless a log is followed.
    pub asked: Mutex<AskedRequests>,
    pub probes: Probes,
}

impl http::Gate for Arc<Gate> {
    async fn check(&self, mut request: Request<'_>, asker: Asker) -> http::Answer {
        let (view, now) = (self.current.view(), clock::now());
        let Asker { caller, is_outdated } = asker;
        if is_outdated {
            self.callers.note_outdated_snippet(now);
        }
        let (settings, rules) = (&view.settings, &view.settings.policy.rules);
        let mut claims = settings.catalog.claims.find(&request.agent);
        let client = Client::from_chain(&request.forwarded_for, view.all_lists());
        let is_direct = client.is_none_or(|client| client.is_direct);
        if let Some(parts) = &mut request.signed {
            parts.scheme = forwarded::scheme(&request.forwarded_proto, is_direct);
        }
        let is_trusted = settings.callers.include(caller);
        self.callers.note(caller, is_trusted, now);
        // Nothing is held against an address on the word of a caller that is not trusted.
        let answerable = client.filter(|_| is_trusted).map(|client| client.address);
        let known_hint = (!settings.follow.is_empty()).then(|| Hint::of(&request, &claims, rules));
        if let (Some(address), Some(None)) = (answerable, known_hint) {
            locked(&self.asked).add(address, &request.target, now.uptime);
        }
        if let Some(answer) = self.answer_probe(&view, &request, client, caller) {
            return answer;
        }

        let check = |parts| self.signatures.check(settings, &request, parts, answerable, now);
        let proof = request.signed.as_deref().map(check);
        if let Some(proof) = proof {
            proof.add_claim(&mut claims);
        }
        let counting = if is_trusted { Counting::InFull } else { Counting::Apart };
        let find_pass = || cookie::find(&self.passes.keys(), &request, now.wall);
        let pass = rules.have_challenges().then(find_pass).flatten();
        let visit = Visit {
            request: &request,
            client,
            claims: &claims,
            proof,
            pass,
            can_be_challenged: !is_outdated,
            hint: &|| known_hint.unwrap_or_else(|| Hint::of(&request, &claims, rules)),
            fitting: None,
            counting,
        };
        let answer = self.answer(&view, &visit, DNS_TIMEOUT, now).await;
        if answer.is_recorded {
            self.effects.recorder.note_check(&visit, &answer, !settings.follow.is_empty(), now);
        }
        let (keys, contact) = (&self.passes.keys(), settings.contact.as_ref());
        let stops = Stops { request: &request, is_direct, keys, contact, now: now.wall };
        let (stop, Answer { judgement, hint, .. }) = (stops.stop_for(&answer), answer);
        http::Answer { verdict: judgement.verdict, crawler: judgement.crawler, stop, hint }
    }
}

impl Gate {
    pub fn new(
        current: Arc<Current>,
        effects: Arc<Effects>,
        robots: Arc<robots::Watch>,
        keys: Arc<Keys>,
        passes: Arc<Passes>,
    ) -> Self {
        Self {
            current,
            effects,
            robots,
            passes,
            signatures: Signatures::new(keys),
            callers: Callers::default(),
            asked: Mutex::default(),
            probes: Probes::default(),
        }
    }

    /// Takes a request through both of the engine's phases, and waits up to `timeout` for DNS.
    pub async fn answer(
        &self,
        view: &View,
        visit: &Visit<'_>,
        timeout: Duration,
        now: Now,
    ) -> Answer {
        let (engine, judge) = (&self.effects.engine, view.verifier().judge(now));
        let judgement = match engine.identify(judge, visit) {
            Ok(judgement) => judgement,
            Err(LookUp(address)) => {
                let names = view.verifier().resolver().names_within(address, timeout).await;
                engine.identify_by(judge, visit, names.as_deref())
            }
        };
        self.decide(view, visit, judgement, now)
    }

    /// The engine's second phase, and all that follows from it.
    pub fn decide(&self, view: &View, visit: &Visit, judgement: Judgement, now: Now) -> Answer {
        let context = self.current.context(view, now);
        let mut answer = self.effects.engine.decide(&context, visit, judgement, |crawler| {
            self.robots.violation(&view.settings.catalog, crawler, visit.request, now.wall)
        });
        if answer.is_recorded {
            self.effects.journal.note(visit, &answer, now);
            if let (Some(violation), Some(crawler)) = (answer.violation, &answer.judgement.crawler)
                && visit.request.seen == Seen::AtCheck
            {
                self.robots.count(crawler, violation);
            }
        }
        self.effects.carry_out(std::mem::take(&mut answer.effects));
        answer
    }

    fn answer_probe(
        &self,
        view: &View,
        request: &Request,
        client: Option<Client>,
        caller: Caller,
    ) -> Option<http::Answer> {
        let hidden = |client: Client| {
            let judge = view.verifier().judge(clock::now());
            let unnamed = || self.effects.engine.protection(judge).hides_the_sender(client);
            judge.hides_the_client(client.address).or_else(unnamed)
        };
        let kind = self.probes.recognise(&request.agent, |kind| SeenProbe {
            kind,
            forwarded_for: excerpt(request.forwarded_for.trim_start_matches([',', ' ']), 200)
                .into(),
            client: client.map(|client| client.address),
            // Only one of this host's own addresses can be bound.
            is_from_this_host: client
                .is_some_and(|client| UdpSocket::bind((client.address, 0)).is_ok()),
            hidden_because: client.and_then(hidden).map(|evidence| evidence.to_string()),
            lost_headers: probes::lost_headers(request),
            has_challenges: view.settings.policy.rules.have_challenges(),
            untrusted_because: (!view.settings.callers.include(caller))
                .then(|| callers::why_untrusted(caller)),
        })?;
        Some(http::Answer { verdict: Verdict::None, crawler: None, stop: kind.stop(), hint: None })
    }
}
