//! Turns an impostor's last strike into a ban, once fresh evidence agrees.

use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;
use tracing::{info, warn};

use super::{
    bans::Bans,
    current::Current,
    refresh::Refresher,
    supervisor::{Supervisor, off_thread},
};
use crate::{
    policy::{
        bans::strikes::{
            AutomaticBans, Breaker, KNOWN_GOOD, MAX_LIST_AGE_FOR_A_BAN, Strike, Trip,
            denies_known_good,
        },
        time::Now,
    },
    system::{clock, sync::locked},
};

/// A last strike beyond these is forgiven, so that slow evidence cannot fill the memory.
const MAX_REVIEWS: usize = 1024;

pub struct AutoBans {
    current: Arc<Current>,
    bans: Arc<Bans>,
    refresher: Arc<Refresher>,
    supervisor: Supervisor,
    breaker: Mutex<Breaker>,
    reviews: Arc<Semaphore>,
}

impl AutoBans {
    pub fn new(
        current: Arc<Current>,
        bans: Arc<Bans>,
        refresher: Arc<Refresher>,
        supervisor: Supervisor,
    ) -> Self {
        let reviews = Arc::new(Semaphore::new(MAX_REVIEWS));
        Self { current, bans, refresher, supervisor, breaker: Mutex::default(), reviews }
    }

    pub fn trip(&self) -> Option<Trip> {
        locked(&self.breaker).trip(clock::now())
    }

    /// Counts the strike, and returns at once.
    pub fn strike(self: &Arc<Self>, strike: Strike, settings: AutomaticBans, now: Now) {
        if !self.bans.add_strike(strike.prefix(), settings, now) {
            return;
        }
        if self.trip().is_some() {
            // It needs no evidence, and keeps the breaker tripped for as long as the rush lasts.
            self.admit(settings, false);
            return;
        }
        let Ok(place) = self.reviews.clone().try_acquire_owned() else { return };
        let auto_bans = self.clone();
        self.supervisor.spawn("an automatic ban", async move {
            auto_bans.review(strike, settings).await;
            drop(place);
        });
    }

    /// Judges the claim on fresh evidence. If it is still false, says whether the resolver denies
    /// a real crawler too.
    async fn judge_again(&self, strike: &Strike) -> Option<bool> {
        let (client, crawler) = (strike.prefix(), &strike.crawler);
        let verifier = self.current.view().verifier().clone();
        let mut fresh_names = None;
        let mut resolver_is_wrong = false;
        if verifier.judge(clock::now()).asks_dns(crawler, strike.address) {
            fresh_names = Some(verifier.resolver().names_now(strike.address).await);
            let known_good = verifier.resolver().names_now(KNOWN_GOOD).await;
            resolver_is_wrong =
                denies_known_good(&known_good, &self.current.view().settings.catalog);
        } else {
            self.refresher.finish_if_older(&crawler.lists, MAX_LIST_AGE_FOR_A_BAN).await;
        }
        let view = self.current.view();
        if !strike.stands(view.verifier().judge(clock::now()), fresh_names.as_deref()) {
            info!(%client, crawler = crawler.id, "spared, because fresh evidence shows no impostor");
            return None;
        }
        Some(resolver_is_wrong)
    }

    /// For a rule's ban of an impostor.
    pub async fn is_still_false(&self, claim: &Strike) -> bool {
        let Ok(_place) = self.reviews.try_acquire() else { return false };
        self.judge_again(claim).await == Some(false)
    }

    async fn review(&self, strike: Strike, settings: AutomaticBans) {
        let Some(resolver_is_wrong) = self.judge_again(&strike).await else { return };
        let (view, client, crawler) = (self.current.view(), strike.prefix(), &strike.crawler);
        if !self.admit(settings, resolver_is_wrong) {
            return;
        }
        if view.settings.packets.dry_run {
            info!(%client, crawler = crawler.id, "would ban");
            return;
        }
        let bans = self.bans.clone();
        off_thread(move || bans.ban_impostor(&strike, settings)).await;
    }

    fn admit(&self, settings: AutomaticBans, resolver_is_wrong: bool) -> bool {
        let (now, mut breaker) = (clock::now(), locked(&self.breaker));
        let was_tripped = breaker.trip(now).is_some();
        let admitted = breaker.admit(settings.max_per_minute, resolver_is_wrong, now);
        if let (Err(trip), false) = (admitted, was_tripped) {
            warn!("the breaker has stopped new bans: {trip}");
        }
        admitted.is_ok()
    }
}
