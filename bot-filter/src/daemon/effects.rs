//! Carries out the engine's effects, and hands it the events that they lead to.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use tokio::sync::Notify;
use tracing::{info, warn};

use super::{
    bans::Bans,
    current::Current,
    history::Recorder,
    journal::Journal,
    refresh::Refresher,
    rule_counts::Mode,
    supervisor::{Supervisor, off_thread},
};
use crate::{
    policy::{
        bans::{automatic::EarnedBan, breaker::TOO_MANY_BANS, cause::BanCause},
        engine::{Effect, Engine, Report},
        protection::learned::Lesson,
    },
    system::{clock, sync::locked},
};

/// Past this many, while the disk is stalled, a ban is forgiven and a lesson is not stored.
const MAX_QUEUED: usize = 16_384;

/// What waits for the ledger, which a request must not.
#[derive(Default)]
struct Queue {
    bans: Vec<EarnedBan>,
    lessons: Vec<Lesson>,
}

pub struct Effects {
    pub engine: Arc<Engine>,
    pub journal: Journal,
    pub recorder: Arc<Recorder>,
    current: Arc<Current>,
    bans: Arc<Bans>,
    refresher: Arc<Refresher>,
    supervisor: Supervisor,
    queue: Mutex<Queue>,
    queued: Notify,
    /// Held while a batch is on its way from the queue to the disk.
    flushing: Mutex<()>,
}

impl Effects {
    pub fn new(
        engine: Arc<Engine>,
        current: Arc<Current>,
        bans: Arc<Bans>,
        refresher: Arc<Refresher>,
        supervisor: Supervisor,
    ) -> Self {
        Self {
            engine,
            journal: Journal::default(),
            recorder: Arc::default(),
            current,
            bans,
            refresher,
            supervisor,
            queue: Mutex::default(),
            queued: Notify::new(),
            flushing: Mutex::default(),
        }
    }

    /// Returns at once.
    pub fn carry_out(self: &Arc<Self>, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::LookUpAgain(address) => self.look_up_again(address),
                Effect::Fetch { lists, max_age } => self.refresher.start_if_older(&lists, max_age),
                Effect::Ban(ban) => self.enqueue(|queue| &mut queue.bans, ban),
                Effect::Learn(lesson) => self.enqueue(|queue| &mut queue.lessons, lesson),
                Effect::Report(Report::WouldBan(EarnedBan { prefix, cause, reason, .. })) => {
                    let (rule, crawler) = (cause.rule(), cause.crawler());
                    self.journal.rules.count_ban(&cause, Mode::DryRun);
                    self.recorder.note_ban(prefix, &cause, &reason, true);
                    info!(client = %prefix, rule = rule.map(|rule| &**rule), crawler, "would ban");
                }
                Effect::Report(Report::Spared { client, crawler }) => {
                    info!(%client, crawler, "spared, because a second look did not confirm an impostor");
                }
                Effect::Report(Report::Surge { rule, has_begun: true }) => {
                    info!(rule = &*rule, "demand is over the budget");
                }
                Effect::Report(Report::Surge { rule, has_begun: false }) => {
                    info!(rule = &*rule, "demand is within the budget again");
                }
                Effect::Report(Report::BreakerTripped) => {
                    warn!("the breaker has stopped new bans: {TOO_MANY_BANS}");
                }
            }
        }
    }

    fn look_up_again(self: &Arc<Self>, address: IpAddr) {
        let effects = self.clone();
        self.supervisor.spawn("a second look", async move {
            let resolver = effects.current.view().verifier().resolver().clone();
            let names = resolver.names_now(address).await;
            let view = effects.current.view();
            let context = effects.current.context(&view, clock::now());
            effects.carry_out(effects.engine.dns_answer(&context, address, &names));
        });
    }

    /// Tells the engine of each fetch that ends.
    pub async fn watch_lists(self: Arc<Self>) -> Result<()> {
        loop {
            self.refresher.fetched.notified().await;
            let view = self.current.view();
            self.carry_out(self.engine.new_list(&self.current.context(&view, clock::now())));
        }
    }

    fn enqueue<T>(&self, part_of: impl FnOnce(&mut Queue) -> &mut Vec<T>, item: T) {
        let mut queue = locked(&self.queue);
        let part = part_of(&mut queue);
        if part.len() < MAX_QUEUED {
            part.push(item);
            self.queued.notify_one();
        }
    }

    /// What comes while the disk is busy shares the next write.
    pub async fn keep_flushing(self: Arc<Self>) -> Result<()> {
        loop {
            self.queued.notified().await;
            let effects = self.clone();
            off_thread(move || effects.flush()).await;
        }
    }

    pub fn flush(&self) {
        let _flushing = locked(&self.flushing);
        let Queue { bans, lessons } = std::mem::take(&mut *locked(&self.queue));
        let made = if bans.is_empty() { Vec::new() } else { self.bans.ban(&bans) };
        for ban in made {
            let cause = ban.cause.as_deref();
            if let Some(cause) = cause {
                self.journal.rules.count_ban(cause, Mode::Enforced);
                self.recorder.note_ban(ban.prefix, cause, &ban.reason, false);
            }
            let seconds = ban.expires_at.map(|end| end.duration_since(ban.changed_at).as_secs());
            let crawler = cause.and_then(BanCause::crawler);
            info!(client = %ban.prefix, rule = ban.rule(), crawler, seconds, "banned");
        }
        if !lessons.is_empty()
            && let Err(error) = self.bans.learn(&lessons)
        {
            warn!("{error:#}");
        }
    }
}
