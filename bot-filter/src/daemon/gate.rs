//! Answers a web server's question about one request.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use tracing::{info, warn};

use super::{
    Daemon, View,
    journal::{Journal, Outcome},
    locked,
};
use crate::{
    clock,
    http::{Answer, Gate, Question, Refusal},
    policy::{
        address::is_local,
        bans::{self, Breaker, Strikes},
        catalog::Crawler,
        client::Client,
        ledger::Kind,
        list::{Role, Standing, holder, lacks_allowed},
        requests::{Treatment, always_passes},
        time::{Bucket, Now},
        verdict::{Evidence, Judgement, Verdict},
    },
    robots::history::Violation,
};

const DNS_PATIENCE: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct Enforcement {
    pub strikes: Mutex<Strikes>,
    pub breaker: Mutex<Breaker>,
    /// One for each verdict, so that an impostor cannot use up a crawler's.
    buckets: Mutex<HashMap<(String, Verdict), Bucket>>,
    pub journal: Journal,
}

/// Why a request does not pass.
#[derive(Clone)]
pub enum Cause {
    Banned,
    Blocklist(String),
    Robots,
    Policy { key: String, treatment: Treatment },
}

impl View {
    pub(super) async fn judge(
        &self,
        claims: &[Arc<Crawler>],
        address: Option<IpAddr>,
        now: Now,
    ) -> Judgement {
        let judge = self.judge_at(now);
        let judgement = judge.claims(claims, address, None);
        let Some(address) = address.filter(|_| judgement.evidence == Evidence::AwaitsDns) else {
            return judgement;
        };
        let names = match self.resolver.cached(address) {
            None => tokio::time::timeout(DNS_PATIENCE, self.resolver.names(address)).await.ok(),
            cached => cached,
        };
        judge.claims(claims, Some(address), names.as_deref())
    }
}

impl Gate for Arc<Daemon> {
    async fn ask(&self, question: &Question<'_>) -> Answer {
        let (view, now) = (self.view.load_full(), clock::now());
        let claims = view.settings.catalog.claims.find(&question.agent);
        let client = Client::from_chain(&question.forwarded_for, &view.judged);
        let address = client.map(|client| client.address);
        let judgement = view.judge(&claims, address, now).await;

        let barred = match (judgement.verdict, &judgement.crawler) {
            (Verdict::Verified, Some(crawler)) => {
                let violation =
                    self.robots.judge(&view.settings.catalog, crawler, question, now.wall);
                (violation == Some(Violation::Settled)
                    && view.settings.enforce_robots.contains(&crawler.category))
                .then_some(Cause::Robots)
            }
            _ => address.and_then(|address| self.barred(&view, address, &judgement, now)),
        };
        let objection = barred.map(|cause| (cause, None)).or_else(|| {
            let rule = view.settings.requests.decide(&claims, &judgement)?;
            let wait = match rule.treatment {
                Treatment::Limit(rate) if !always_passes(&question.target) => {
                    let key = (judgement.crawler.as_ref()?.id.clone(), judgement.verdict);
                    Some(
                        locked(&self.enforcement.buckets)
                            .entry(key)
                            .or_default()
                            .take(rate, now.uptime)
                            .err()?,
                    )
                }
                _ => None,
            };
            Some((Cause::Policy { key: rule.key.into(), treatment: rule.treatment }, wait))
        });
        let objection = objection.filter(|_| !always_passes(&question.target));

        let dry_run = view.settings.packets.dry_run;
        let outcome = match &objection {
            None => Outcome::Pass,
            Some(_) if dry_run => Outcome::WouldRefuse,
            Some((_, Some(_))) => Outcome::Limit,
            Some(_) => Outcome::Refuse,
        };
        self.enforcement.journal.note(
            question,
            address,
            &judgement,
            objection.as_ref().map(|(cause, _)| cause),
            outcome,
            now,
        );
        if let (Some((Cause::Policy { .. }, None)), Some(client)) = (&objection, client) {
            self.strike(&view, question, client, &judgement, now);
        }
        let refusal = objection.filter(|_| !dry_run).map(|(cause, retry_after)| Refusal {
            reason: public_reason(&cause, &judgement),
            retry_after,
        });
        Answer { verdict: judgement.verdict, crawler: judgement.crawler, refusal }
    }
}

impl Daemon {
    /// The kernel's order of precedence, for the clients whose packets it does not see.
    pub(super) fn barred(
        &self,
        view: &View,
        address: IpAddr,
        judgement: &Judgement,
        now: Now,
    ) -> Option<Cause> {
        if judgement.verdict == Verdict::Verified {
            return None;
        }
        let is_banned =
            self.bans.ledger().covering(Kind::Ban, address.into()).any(|entry| entry.applies(now));
        // A failure of DNS or of a download is never a reason to refuse.
        let might_be_spared = || {
            lacks_allowed(&view.lists)
                || judgement.crawler.is_some()
                    && matches!(
                        judgement.evidence,
                        Evidence::AwaitsDns | Evidence::NoDnsAnswer(_) | Evidence::NotFresh(_)
                    )
        };
        let blocklist = || {
            holder(&view.lists, address.into(), |spec| spec.role == Role::Block)
                .filter(|_| !is_local(address) && !might_be_spared())
        };
        let cause = if is_banned {
            Cause::Banned
        } else {
            Cause::Blocklist(blocklist()?.0.spec.name.clone())
        };
        let trusted = holder(&view.judged, address.into(), |spec| {
            matches!(spec.standing, Standing::Allowed | Standing::Verified)
        });
        trusted.is_none().then_some(cause)
    }

    fn strike(
        self: &Arc<Self>,
        view: &Arc<View>,
        question: &Question,
        client: Client,
        judgement: &Judgement,
        now: Now,
    ) {
        let (Some(rule), Some(crawler), Evidence::Denied { names, .. }) =
            (view.settings.automatic_bans, &judgement.crawler, &judgement.evidence)
        else {
            return;
        };
        // A page's script can make a person's browser send any User-Agent.
        let is_scripted = ["cors", "same-origin"]
            .iter()
            .any(|mode| question.fetch_mode.eq_ignore_ascii_case(mode));
        let prefix = bans::subscriber(client.address);
        if !client.is_direct
            || is_scripted
            || crawler.never_ban
            || bans::protection(prefix, true, &view.judged).is_some()
        {
            return;
        }
        if !locked(&self.enforcement.strikes).add(prefix, rule, now) {
            return;
        }
        let (daemon, view, crawler, used_dns) =
            (self.clone(), view.clone(), crawler.clone(), names.is_some());
        tokio::spawn(async move {
            let resolver_is_wrong = used_dns
                && bans::denies_known_good(
                    &*view.resolver.names_now(bans::KNOWN_GOOD).await,
                    &view.settings.catalog,
                );
            let mut breaker = locked(&daemon.enforcement.breaker);
            let was_tripped = breaker.cause(now).is_some();
            let admitted = breaker.admit(rule, resolver_is_wrong, now);
            drop(breaker);
            match admitted {
                Err(cause) if !was_tripped => warn!("the breaker has stopped new bans: {cause}"),
                Err(_) => {}
                Ok(()) if view.settings.packets.dry_run => {
                    info!(client = %prefix, crawler = crawler.id, "would ban");
                }
                Ok(()) => drop(tokio::task::spawn_blocking(move || {
                    daemon.ban_impostor(prefix, &crawler.id, rule);
                })),
            }
        });
    }
}

fn public_reason(cause: &Cause, judgement: &Judgement) -> String {
    let token = judgement.crawler.as_ref().map_or("this crawler", |crawler| &crawler.token);
    match cause {
        Cause::Banned | Cause::Blocklist(_) => "This site has blocked your address.".into(),
        Cause::Policy { treatment: Treatment::Limit(_), .. } => {
            format!("This site limits the requests of {token}; try again later.")
        }
        Cause::Policy { key, .. } if key == "impostor" => format!(
            "Your User-Agent says {token}, but your address does not belong to that crawler. If a \
             browser extension changes your User-Agent, turn it off."
        ),
        Cause::Robots => format!("This site's robots.txt does not permit {token} here."),
        Cause::Policy { .. } => format!("This site does not permit {token}."),
    }
}
