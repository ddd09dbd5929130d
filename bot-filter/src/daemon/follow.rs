//! Sends the requests of followed logs through the gate, where they can earn bans.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;

use super::{
    current::Current,
    effects::Effects,
    gate::Gate,
    log_faults::LogFaults,
    supervisor::{Supervisor, off_thread},
    unasked::{Sites, Unasked},
    view::View,
};
use crate::{
    config::Settings,
    formats::logs::{Part, Record},
    logs::{FileStatus, Follower, KnownClaims},
    notify::Served,
    policy::{
        engine::{LookUp, Visit},
        protection::census,
        request::Seen,
        time::Now,
    },
    system::{clock, sync::locked},
};

/// Looking this often needs no help from the file system, and costs almost nothing.
const POLL_INTERVAL: Duration = Duration::from_millis(30);
const IDLE_INTERVAL: Duration = Duration::from_millis(500);
/// A request that DNS keeps waiting longer, or that finds the queue full, stays in doubt.
const MAX_DNS_WAIT: Duration = Duration::from_secs(10);
const MAX_WAITING: usize = 8192;

pub struct Following {
    current: Arc<Current>,
    effects: Arc<Effects>,
    gate: Arc<Gate>,
    supervisor: Supervisor,
    work: Mutex<Work>,
    /// A copy for `status`, which must not wait for the work.
    progress: Mutex<Progress>,
}

struct Work {
    follower: Follower,
    /// The settings that the formats were found with.
    settings: Arc<Settings>,
    faults: LogFaults,
    unasked: Unasked,
    judging: Judging,
}

#[derive(Default)]
struct Judging {
    claims: KnownClaims,
    /// Each with the uptime at which it stops waiting for DNS.
    waiting: VecDeque<(Record<'static>, Seen, Duration)>,
}

#[derive(Clone, Default)]
pub struct Progress {
    pub files: Vec<FileStatus>,
    /// Of all the files, since the daemon started.
    pub requests: u64,
    pub served: Served,
    pub unasked_sites: Sites,
}

impl Following {
    /// The files that exist now are followed from their end.
    pub fn new(
        current: Arc<Current>,
        effects: Arc<Effects>,
        gate: Arc<Gate>,
        supervisor: Supervisor,
    ) -> Self {
        let (settings, mut follower) = (current.view().settings.clone(), Follower::default());
        follower.discover(&settings.follow);
        let progress = Mutex::new(Progress { files: follower.statuses(), ..Progress::default() });
        let work = Mutex::new(Work {
            follower,
            settings,
            faults: LogFaults::default(),
            unasked: Unasked::default(),
            judging: Judging::default(),
        });
        Self { current, effects, gate, supervisor, work, progress }
    }

    pub async fn run(self: Arc<Self>) -> Result<()> {
        loop {
            let following = self.clone();
            tokio::time::sleep(off_thread(move || following.catch_up()).await).await;
        }
    }

    /// Reads what is new, and returns the time until the next look.
    pub fn catch_up(&self) -> Duration {
        let mut work = locked(&self.work);
        let (view, now) = (self.current.view(), clock::now());
        let Work { follower, settings, faults, unasked, judging } = &mut *work;
        if !Arc::ptr_eq(settings, &view.settings) {
            *settings = view.settings.clone();
            follower.forget_formats();
            judging.claims = KnownClaims::default();
            unasked.note_reload(now);
        }
        follower.discover(&settings.follow);
        // Old lines earn no ban, but they can show a proxy before its first new line earns one.
        follower.look_back(&settings.logs, |record| {
            let claims = judging.claims.of(&record.agent, &settings.catalog);
            let claims = claims.as_deref().unwrap_or_default();
            let browser = census::browser(&record.agent, claims, record.status);
            let (lists, engine) = (view.all_lists(), &self.effects.engine);
            self.effects.carry_out(engine.watch_for_a_proxy(
                lists,
                record.client(lists),
                browser,
                now,
            ));
        });
        judging.waiting.retain(|(record, seen, until)| {
            !self.take(&view, (record, *seen), &mut judging.claims, now.uptime < *until, now)
        });
        while let Some((record, seen)) = unasked.release(&view, &self.gate.asked, now) {
            self.take_or_wait(&view, record, seen, judging, now);
        }
        let (mut requests, mut served) = (0, locked(&self.progress).served);
        let bytes = follower.read(&settings.logs, |file, record| {
            requests += 1;
            served.note(record.status, record.time);
            if !faults.note(file, &record, record.client(view.all_lists()).address, now) {
                return;
            }
            let seen = if settings.fixed.listen.is_some() {
                let claims = judging.claims.of(&record.agent, &settings.catalog);
                let claims = claims.as_deref().unwrap_or_default();
                unasked.sort(&view, &self.gate.asked, (file, &record), claims, now)
            } else {
                Some(Seen::InLog)
            };
            if let Some(seen) = seen {
                self.take_or_wait(&view, record, seen, judging, now);
            }
        });
        let mut files = follower.statuses();
        for file in &mut files {
            file.cautions.extend(faults.warnings(&file.file, now));
        }
        let mut progress = locked(&self.progress);
        progress.files = files;
        progress.requests += requests;
        progress.served = served;
        progress.unasked_sites.clone_from(&unasked.sites);
        match bytes {
            _ if settings.follow.is_empty() => IDLE_INTERVAL,
            // So much at once means that more is probably waiting.
            500_000.. => Duration::ZERO,
            _ => POLL_INTERVAL,
        }
    }

    fn take_or_wait(
        &self,
        view: &View,
        record: Record,
        seen: Seen,
        judging: &mut Judging,
        now: Now,
    ) {
        let may_wait = judging.waiting.len() < MAX_WAITING;
        if !self.take(view, (&record, seen), &mut judging.claims, may_wait, now) {
            let (resolver, address) =
                (view.verifier().resolver().clone(), record.client(view.all_lists()).address);
            self.supervisor.spawn("a look-up", async move { drop(resolver.names(address).await) });
            judging.waiting.push_back((record.into_owned(), seen, now.uptime + MAX_DNS_WAIT));
        }
    }

    /// Returns false, and counts nothing, if the request may wait for DNS and has to.
    fn take(
        &self,
        view: &View,
        (record, seen): (&Record, Seen),
        known: &mut KnownClaims,
        may_wait: bool,
        now: Now,
    ) -> bool {
        let (client, verifier) = (record.client(view.all_lists()), view.verifier());
        let claims = known.of(&record.agent, &view.settings.catalog);
        let claims = claims.as_deref().unwrap_or_default();
        let (request, judge) = (record.request(seen), verifier.judge(now));
        let visit = Visit::new(&request, client, claims);
        let judgement = match self.effects.engine.identify(judge, &visit) {
            Ok(judgement) => judgement,
            Err(LookUp(address)) => match verifier.resolver().cached(address) {
                None if may_wait => return false,
                names => self.effects.engine.identify_by(judge, &visit, names.as_deref()),
            },
        };
        let answer = self.gate.decide(view, &visit, judgement, now);
        if !self.gate.probes.include_a_line(&record.agent) {
            self.effects.recorder.note_line(record, &visit, &answer, now);
        }
        true
    }

    pub fn progress(&self) -> Progress {
        locked(&self.progress).clone()
    }

    pub fn warnings(&self, settings: &Settings) -> Vec<String> {
        let progress = self.progress();
        let mut needs = settings.log_needs(|rule| settings.counts_from_the_log(rule));
        if settings.fixed.listen.is_none() {
            needs.push((Part::UserAgent, "a crawler that only DNS verifies can be banned".into()));
            needs.extend(settings.policy.automatic_bans.and(settings.policy_log_needs()));
        }
        let now = clock::now();
        let mut warnings = progress.unasked_sites.warnings(now.wall);
        if locked(&self.gate.asked).is_in_doubt(now.uptime) {
            warnings.push(
                "so many checked requests are in no followed log that a site with no snippet cannot \
                 be told apart, and its log counts for no ban; follow every site's log"
                    .into(),
            );
        }
        for file in &progress.files {
            let name = &file.file;
            warnings
                .extend(file.error.iter().map(|error| format!("cannot follow {name}: {error}")));
            warnings.extend(file.cautions.iter().map(|caution| format!("{name} {caution}")));
            let lacking = needs.iter().filter(|(part, _)| file.lacks(*part));
            warnings.extend(
                lacking.map(|(part, loss)| format!("{name} has no {part} field, so {loss}")),
            );
        }
        warnings
    }
}
