//! The tasks that run for as long as the daemon does.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    runtime::Handle,
    time::{MissedTickBehavior, interval},
};
use tracing::{info, warn};

use super::{
    commands, current::Current, networks, parts::Daemon, supervisor::off_thread, troubles,
};
use crate::{http::Listener, system::clock};

const MAINTENANCE_INTERVAL: Duration = Duration::from_millis(500);
const DNS_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Listeners {
    pub control: std::os::unix::net::UnixListener,
    pub checks: Option<Listener>,
    pub metrics: Option<Listener>,
}

/// `/check` runs on threads of its own, so that no other work can keep a request waiting.
pub fn start(daemon: &Arc<Daemon>, listeners: Listeners, check_threads: &Handle) {
    let (tasks, connections) = (&daemon.supervisor, &daemon.connections);
    tasks.keep("the control socket", commands::serve(daemon.clone(), listeners.control));
    tasks.keep("maintenance", run_maintenance(daemon.clone()));
    tasks.keep("reloading", reload_when_asked(daemon.clone()));
    tasks.keep("refreshing the networks", networks::keep_fresh(daemon.current.clone()));
    tasks.keep("the automatic bans", daemon.effects.clone().keep_flushing());
    tasks.keep("the watch on the lists", daemon.effects.clone().watch_lists());
    tasks.keep("following logs", daemon.following.clone().run());
    tasks.keep("the watch on DNS", watch_dns(daemon.current.clone()));
    tasks.keep("saving the history", daemon.history.clone().keep_saving());
    tasks.keep("the watch for trouble", troubles::watch(daemon.clone()));
    tasks.keep("notifying", daemon.notifier.clone().keep_sending());
    if let Some(listener) = listeners.checks {
        let serving = listener.serve_checks(connections.clone(), daemon.gate.clone());
        tasks.on(check_threads.clone()).keep("/check", serving);
    }
    if let Some(listener) = listeners.metrics {
        tasks.keep("/metrics", listener.serve_metrics(connections.clone(), daemon.clone()));
    }
    if let Some(fleet) = &daemon.fleet {
        tasks.keep("sharing with the fleet", fleet.clone().share());
    }
}

async fn run_maintenance(daemon: Arc<Daemon>) -> Result<()> {
    let mut ticks = interval(MAINTENANCE_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        daemon.refresher.start_due();
        daemon.keys.start_due();
        let daemon = daemon.clone();
        let outcomes = off_thread(move || {
            daemon.effects.carry_out(daemon.effects.engine.tick(clock::now()));
            daemon.robots.follow(&daemon.current.view().settings);
            [daemon.current.maintain(), daemon.bans.maintain()]
        });
        for error in outcomes.await.into_iter().filter_map(Result::err) {
            warn!("{error:#}");
        }
    }
}

async fn reload_when_asked(daemon: Arc<Daemon>) -> Result<()> {
    loop {
        daemon.reload_asked.notified().await;
        let daemon = daemon.clone();
        // It logs its own outcome.
        let _ = off_thread(move || daemon.reload()).await;
    }
}

async fn watch_dns(current: Arc<Current>) -> Result<()> {
    let mut was_failing = false;
    loop {
        if current.view().settings.uses_dns {
            let resolver = current.view().verifier().resolver().clone();
            resolver.maintain().await;
            let warning = resolver.warning();
            match &warning {
                Some(warning) if !was_failing => warn!("{warning}"),
                None if was_failing => info!("DNS works again"),
                _ => {}
            }
            was_failing = warning.is_some();
        }
        tokio::time::sleep(DNS_CHECK_INTERVAL).await;
    }
}
