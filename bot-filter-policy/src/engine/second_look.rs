//! The way from an earned ban to one that may start.
//!
//! One wrong answer can make a real crawler an impostor. So before any ban of an impostor, whether
//! for its strikes or by a rule, its claim is judged once more on fresh evidence.

use std::{
    net::IpAddr,
    num::NonZeroU32,
    slice,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::events::{Context, Effect, Report};
use crate::{
    address::subscriber,
    bans::{
        automatic::EarnedBan,
        breaker::Breaker,
        cause::BanCause,
        pending::{MAX_PENDING_TIME, PendingBans},
        strikes::Strikes,
    },
    decision::{Cause, Decision, Facts},
    identity::{crawler::Crawler, names::Names, verdict::Verdict},
    list::List,
    request::Request,
    shards::locked,
    time::Now,
};

/// Before a ban, a list that alone accuses the client is fetched again if it is older than this.
const MAX_LIST_AGE: Duration = Duration::from_mins(1);
/// A ban beyond these is forgiven, so that slow evidence cannot fill the memory.
const MAX_REVIEWS: usize = 1024;

/// A ban that waits for fresh evidence.
struct Review {
    ban: EarnedBan,
    address: IpAddr,
    claim: Arc<Crawler>,
    /// If not, it waits for the crawler's lists.
    awaits_dns: bool,
    /// The uptime at which it is forgiven.
    until: Duration,
}

impl Review {
    fn has_recent_lists(&self, context: &Context) -> bool {
        let judge = context.judge;
        let is_old = |list: &List| {
            self.claim.lists.contains(&list.spec.name)
                && list.is_older_than(MAX_LIST_AGE, judge.now)
        };
        !judge.refetches || !judge.lists.iter().any(is_old)
    }
}

#[derive(Default)]
pub struct SecondLook {
    pub strikes: Strikes,
    pub pending: PendingBans,
    /// For the bans that strikes earn. Each rule has its own.
    breaker: Mutex<Breaker>,
    reviews: Mutex<Vec<Review>>,
}

impl SecondLook {
    pub fn is_tripped(&self, now: Now) -> bool {
        locked(&self.breaker).is_tripped(now)
    }

    /// Starts the ban that a stopped request has earned, if it has earned one.
    pub fn start(
        &self,
        context: &Context,
        request: &Request,
        facts: &Facts,
        decision: &Decision,
    ) -> Option<Effect> {
        let (address, claim) = (facts.client?.address, facts.judgement.false_claim());
        let ban = if let Some(ban) = decision.ban() {
            self.pending.add(ban, context.is_dry_run, context.now);
            ban.clone()
        } else if matches!(decision, Decision::Refuse(Cause::Policy(_))) {
            self.strike(context, request, facts, address, claim?)?
        } else {
            return None;
        };
        let Some(claim) = claim else { return self.confirm(context, ban) };
        if Self::max_per_minute(context, &ban).is_some() && self.is_tripped(context.now) {
            // It needs no evidence, and keeps the breaker tripped for as long as the rush lasts.
            return self.confirm(context, ban);
        }
        let awaits_dns = context.judge.asks_dns(claim, address);
        let until = context.now.uptime + MAX_PENDING_TIME;
        let review = Review { ban, address, claim: claim.clone(), awaits_dns, until };
        if !awaits_dns && review.has_recent_lists(context) {
            return self.conclude(context, review, None);
        }
        let mut reviews = locked(&self.reviews);
        if reviews.len() == MAX_REVIEWS {
            self.pending.remove(review.ban.prefix);
            return None;
        }
        reviews.push(review);
        Some(if awaits_dns {
            Effect::LookUpAgain(address)
        } else {
            Effect::Fetch { lists: claim.lists.clone(), max_age: MAX_LIST_AGE }
        })
    }

    /// Counts an impostor's refused request, and returns the ban if that was its last.
    fn strike(
        &self,
        context: &Context,
        request: &Request,
        facts: &Facts,
        address: IpAddr,
        claim: &Crawler,
    ) -> Option<EarnedBan> {
        let settings = context.policy.automatic_bans?;
        // A page's script can make a person's browser send any User-Agent.
        let is_mode = |mode: &&str| request.fetch_mode.eq_ignore_ascii_case(mode);
        if ["cors", "same-origin"].iter().any(is_mode) {
            return None;
        }
        let prefix =
            facts.bannable(subscriber(address), context.policy.rules.settings.bans_proxied)?;
        self.strikes.add(subscriber(address), settings.after, request.made_at, context.now).then(
            || EarnedBan {
                prefix,
                period: settings.first_period,
                cause: BanCause::Impostor { crawler: claim.id.clone(), client: Some(address) },
                reason: format!("{} requests as {}, which it is not", settings.after, claim.id),
            },
        )
    }

    pub fn dns_answer(&self, context: &Context, address: IpAddr, names: &Names) -> Vec<Effect> {
        let ready = self.take(|review| review.awaits_dns && review.address == address);
        ready.into_iter().filter_map(|review| self.conclude(context, review, Some(names))).collect()
    }

    pub fn new_list(&self, context: &Context) -> Vec<Effect> {
        let ready = self.take(|review| !review.awaits_dns && review.has_recent_lists(context));
        ready.into_iter().filter_map(|review| self.conclude(context, review, None)).collect()
    }

    pub fn tick(&self, now: Now) {
        self.take(|review| review.until <= now.uptime);
        self.pending.forget_the_ended(now);
    }

    fn take(&self, is_ready: impl Fn(&Review) -> bool) -> Vec<Review> {
        locked(&self.reviews).extract_if(.., |review| is_ready(review)).collect()
    }

    fn conclude(&self, context: &Context, review: Review, names: Option<&Names>) -> Option<Effect> {
        let Review { ban, address, claim, .. } = review;
        let judgement = context.judge.claims(slice::from_ref(&claim), Some(address), names);
        if judgement.verdict == Verdict::Impostor {
            return self.confirm(context, ban);
        }
        self.pending.remove(ban.prefix);
        Some(Effect::Report(Report::Spared { client: ban.prefix, crawler: claim.id.clone() }))
    }

    /// The breaker's rate, if this breaker is the one for the ban.
    fn max_per_minute(context: &Context, ban: &EarnedBan) -> Option<NonZeroU32> {
        ban.cause.crawler().and(context.policy.automatic_bans).map(|bans| bans.max_per_minute)
    }

    fn confirm(&self, context: &Context, ban: EarnedBan) -> Option<Effect> {
        if let Some(max_per_minute) = Self::max_per_minute(context, &ban) {
            let mut breaker = locked(&self.breaker);
            let was_tripped = breaker.is_tripped(context.now);
            if !breaker.admit(max_per_minute, context.now) {
                return (!was_tripped).then_some(Effect::Report(Report::BreakerTripped));
            }
            self.pending.add(&ban, context.is_dry_run, context.now);
        }
        Some(if context.is_dry_run {
            Effect::Report(Report::WouldBan(ban))
        } else {
            Effect::Ban(ban)
        })
    }
}
