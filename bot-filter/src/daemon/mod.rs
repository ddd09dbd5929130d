//! Builds the daemon's parts and wires them together. Each part keeps its own state.

mod autoban;
mod bans;
mod callers;
mod commands;
mod current;
mod fleet;
mod follow;
mod gate;
mod journal;
mod keys;
mod memory;
mod metrics;
mod networks;
mod probes;
mod process;
mod refresh;
mod robots;
mod rule_bans;
mod signatures;
mod status;
mod stops;
mod supervisor;
mod tasks;
mod unasked;
mod view;
mod why;

use std::sync::{Arc, Mutex};

use anyhow::Result;
pub use process::run;
use tokio::sync::Notify;
use tracing::{info, warn};

use self::{
    autoban::AutoBans,
    bans::{Bans, Book},
    current::Current,
    fleet::Fleet,
    follow::Following,
    gate::Gate,
    keys::Keys,
    refresh::Refresher,
    rule_bans::RuleBans,
    supervisor::Supervisor,
    view::View,
};
use crate::{
    config::{Invocation, Settings, unit},
    http::Connections,
    kernel::{self, Filter},
    lists::{self, Cache},
    system::{stalls, sync::locked},
};

struct Daemon {
    invocation: Invocation,
    current: Arc<Current>,
    refresher: Arc<Refresher>,
    keys: Arc<Keys>,
    bans: Arc<Bans>,
    auto_bans: Arc<AutoBans>,
    robots: Arc<robots::Watch>,
    rule_bans: Arc<RuleBans>,
    gate: Arc<Gate>,
    following: Arc<Following>,
    fleet: Option<Arc<Fleet>>,
    connections: Arc<Connections>,
    supervisor: Supervisor,
    stop_asked: Notify,
    reload_asked: Notify,
    /// Held for a whole reload, so that older settings never replace newer ones.
    reloading: Mutex<()>,
    /// Why the latest reload failed, if it did.
    reload_error: Mutex<Option<String>>,
}

/// Loads the lists and bans, and returns once the filter is in force. It starts no thread, so
/// that the process can still give up its capabilities afterwards.
fn install(settings: Settings) -> Result<(Current, Book)> {
    settings.check_files()?;
    let lists = lists::open_all(&settings.lists, &Cache::new(&settings.fixed.state_dir))?;
    let book = Book::load(&settings.fixed)?;
    let sources = crate::networks::open_all(settings.needed_networks(), &settings.fixed.state_dir)?;
    let view = View::new(settings, lists, sources, book.allowed())?;
    let Settings { fixed, interfaces, .. } = &*view.settings;
    if interfaces.is_empty() {
        if kernel::detach_orphans(&fixed.state_dir)? > 0 {
            info!("detached the pinned filter, since no interface is configured");
        }
        return Ok((Current::new(view, None), book));
    }
    let mut filter =
        Filter::load(view.ruleset(), fixed.installation, &fixed.state_dir, interfaces)?;
    book.enforce_in(filter.ban_maps()?, filter.pinned_allows())?;
    // Allows may have been recovered along with the bans.
    let view = view.with(view.configured_lists().to_vec(), book.allowed());
    filter.apply(view.ruleset())?;
    filter.attach(interfaces)?;
    Ok((Current::new(view, Some(filter)), book))
}

impl Daemon {
    fn new(invocation: Invocation, current: Current, book: Book, supervisor: Supervisor) -> Self {
        let current = Arc::new(current);
        let settings = current.view().settings.clone();
        let robots = Arc::new(robots::Watch::default());
        robots.follow(&settings);
        let refresher = Arc::new(Refresher::new(current.clone(), supervisor.clone()));
        let bans = Arc::new(Bans::new(book, current.clone()));
        let auto_bans = Arc::new(AutoBans::new(
            current.clone(),
            bans.clone(),
            refresher.clone(),
            supervisor.clone(),
        ));
        let rule_bans =
            Arc::new(RuleBans::new(bans.clone(), auto_bans.clone(), supervisor.clone()));
        let keys = Arc::new(Keys::new(current.clone(), supervisor.clone()));
        let gate = Arc::new(Gate::new(
            current.clone(),
            bans.clone(),
            auto_bans.clone(),
            rule_bans.clone(),
            refresher.clone(),
            robots.clone(),
            keys.clone(),
        ));
        let following = Arc::new(Following::new(current.clone(), gate.clone(), supervisor.clone()));
        let fleet =
            settings.fixed.fleet.clone().map(|server| Arc::new(Fleet::new(server, bans.clone())));
        Self {
            invocation,
            current,
            refresher,
            keys,
            bans,
            auto_bans,
            robots,
            rule_bans,
            gate,
            following,
            fleet,
            connections: Arc::default(),
            supervisor,
            stop_asked: Notify::new(),
            reload_asked: Notify::new(),
            reloading: Mutex::default(),
            reload_error: Mutex::default(),
        }
    }

    fn reload(&self) -> Result<()> {
        let _reloading = locked(&self.reloading);
        stalls::forget();
        let reloaded = self.invocation.settings().and_then(|settings| {
            let hidden = unit::look_from_inside(&settings);
            let replaced =
                settings.check_files().and_then(|()| self.current.replace_settings(settings));
            replaced.map_err(|error| unit::explain(error, &hidden))
        });
        *locked(&self.reload_error) = reloaded.as_ref().err().map(|error| format!("{error:#}"));
        match &reloaded {
            Ok(()) => {
                // A log that is new in the settings is followed from before the reload returns.
                // One that has stalled is logged, and the settings are in force all the same.
                let following = self.following.clone();
                _ = stalls::wait_for("a followed log".as_ref(), move |_| Ok(following.catch_up()));
                self.keys.follow_settings();
                info!("reloaded");
                self.log_warnings();
            }
            Err(error) => warn!("not reloaded, so the old configuration stays: {error:#}"),
        }
        reloaded
    }

    fn log_warnings(&self) {
        for warning in status::warnings(self) {
            warn!("{warning}");
        }
    }
}
