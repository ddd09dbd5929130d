//! Looks each second for what the operator should hear of, for the history and the webhook.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;

use super::{parts::Daemon, status, supervisor::off_thread};
use crate::{
    history::EventKind,
    notify::{Silence, Trouble},
    policy::{
        identity::catalog::MAIN_LIST,
        list::{List, Standing},
        time::Now,
    },
    system::clock,
};

const INTERVAL: Duration = Duration::from_secs(1);

pub async fn watch(daemon: Arc<Daemon>) -> Result<()> {
    let mut silence = Silence::new(clock::now());
    loop {
        tokio::time::sleep(INTERVAL).await;
        let daemon = daemon.clone();
        silence = off_thread(move || {
            let now = clock::now();
            let events = daemon.notifier.update(&find(&daemon, &mut silence, now), now);
            daemon.effects.recorder.note_events(events);
            silence
        })
        .await;
    }
}

fn find(daemon: &Daemon, silence: &mut Silence, now: Now) -> BTreeSet<Trouble> {
    let (view, mut troubles) = (daemon.current.view(), BTreeSet::new());
    let settings = &view.settings;
    let mut add = |kind, subject, dry_run| _ = troubles.insert(Trouble { kind, subject, dry_run });

    for crawler in daemon.effects.journal.turned_away(now) {
        add(EventKind::SearchCrawlerTurnedAway, crawler, false);
    }
    for rule in status::rule_statuses(daemon, &view).0 {
        let dry_run = settings.packets.dry_run || rule.dry_run;
        if rule.over_budget == Some(true) {
            add(EventKind::BudgetExceeded, rule.name.clone(), dry_run);
        }
        if rule.breaker.is_some() {
            add(EventKind::BreakerTripped, rule.name, dry_run);
        }
    }
    if status::breaker(daemon, &view).is_some() {
        add(EventKind::BreakerTripped, String::new(), settings.packets.dry_run);
    }
    for interface in daemon.current.interfaces().into_iter().filter(|each| each.error.is_some()) {
        add(EventKind::InterfaceNotFiltered, interface.name, false);
    }
    for list in view.configured_lists().iter().filter(|list| is_stale(list, now)) {
        add(EventKind::ListStale, list.spec.name.clone(), false);
    }
    if settings.fixed.listen.is_some() {
        let progress = daemon.following.progress();
        let served = (!settings.follow.is_empty()).then_some(progress.served);
        if silence.update(daemon.gate.callers.last_asked(), served, now) {
            add(EventKind::WebServerNotAsking, String::new(), false);
        }
        for host in progress.unasked_sites.hosts(now.wall) {
            add(EventKind::WebServerNotAsking, host, false);
        }
    }
    troubles
}

/// The same lists count as in the shipped alert: other crawlers' only once they have worked.
fn is_stale(list: &List, now: Now) -> bool {
    let has_worked = list.snapshot.as_ref().is_some_and(|snapshot| snapshot.fetched_at.is_some());
    let is_needed = list.spec.name == MAIN_LIST
        || matches!(list.spec.standing, Standing::Allowed | Standing::Blocked);
    // A first download that is still on its way is no trouble.
    !list.has_a_current_copy(now.wall) && (has_worked || is_needed && list.error.is_some())
}
