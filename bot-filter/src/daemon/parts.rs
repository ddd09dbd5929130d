//! Builds the daemon's parts and wires them together. Each part keeps its own state.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::sync::Notify;
use tracing::info;

use super::{
    bans::{Bans, Book},
    current::Current,
    effects::Effects,
    fleet::Fleet,
    follow::Following,
    gate::Gate,
    history::History,
    keys::Keys,
    notifier::Notifier,
    passes::Passes,
    refresh::Refresher,
    robots,
    supervisor::Supervisor,
    view::View,
};
use crate::{
    config::{Invocation, Settings},
    http::Connections,
    kernel::{self, Filter, interface},
    lists::{self, Cache},
    policy::{bans::automatic::take_back, engine::Engine},
    system::clock,
};

pub struct Daemon {
    pub invocation: Invocation,
    pub current: Arc<Current>,
    pub refresher: Arc<Refresher>,
    pub keys: Arc<Keys>,
    pub bans: Arc<Bans>,
    pub effects: Arc<Effects>,
    pub history: Arc<History>,
    pub notifier: Arc<Notifier>,
    pub robots: Arc<robots::Watch>,
    pub gate: Arc<Gate>,
    pub following: Arc<Following>,
    pub fleet: Option<Arc<Fleet>>,
    pub connections: Arc<Connections>,
    pub supervisor: Supervisor,
    pub stop_asked: Notify,
    pub reload_asked: Notify,
    /// Held for a whole reload, so that older settings never replace newer ones.
    pub reloading: Mutex<()>,
    /// Why the latest reload failed, if it did.
    pub reload_error: Mutex<Option<String>>,
}

/// Loads the lists and bans, and returns once the filter is in force. It starts no thread, so
/// that the process can still give up its capabilities afterwards.
pub fn install(settings: Settings) -> Result<(Current, Book)> {
    settings.check_files()?;
    let lists = lists::open_all(&settings.lists, &Cache::new(&settings.fixed.state_dir))?;
    let engine = Arc::new(Engine::default());
    engine.own_addresses(interface::own_addresses());
    let book = Book::load(&settings.fixed, engine.clone())?;
    let sources = crate::networks::open_all(settings.needed_networks(), &settings.fixed.state_dir)?;
    let view = View::new(settings, lists, sources, book.allowed(), Arc::default())?;
    let (Settings { fixed, interfaces, .. }, now) = (&*view.settings, clock::now());
    // The lists and this host's addresses may have changed since the bans were stored.
    let protection = engine.protection(view.verifier().judge(now));
    book.change_at_the_start(|ledger| take_back(ledger.automatic(), ledger, protection, now))?;
    if interfaces.is_empty() {
        if kernel::detach_orphans(&fixed.state_dir)? > 0 {
            info!("detached the pinned filter, since no interface is configured");
        }
        return Ok((Current::new(view, None), book));
    }
    let mut filter =
        Filter::load(view.ruleset(), fixed.installation, &fixed.state_dir, interfaces)?;
    book.enforce_in(&mut filter)?;
    // Allows may have been recovered along with the bans.
    let view = view.with_trusted(book.allowed(), view.crawlers_to_trust(&engine));
    filter.apply(view.ruleset())?;
    filter.attach(interfaces)?;
    Ok((Current::new(view, Some(filter)), book))
}

impl Daemon {
    pub fn new(
        invocation: Invocation,
        current: Current,
        book: Book,
        passes: Passes,
        supervisor: Supervisor,
    ) -> Self {
        let current = Arc::new(current);
        let settings = current.view().settings.clone();
        let robots = Arc::new(robots::Watch::default());
        robots.follow(&settings);
        let refresher = Arc::new(Refresher::new(current.clone(), supervisor.clone()));
        let engine = book.engine.clone();
        let bans = Arc::new(Bans::new(book, current.clone()));
        let effects = Arc::new(Effects::new(
            engine,
            current.clone(),
            bans.clone(),
            refresher.clone(),
            supervisor.clone(),
        ));
        let (recorder, engine) = (effects.recorder.clone(), effects.engine.clone());
        let history = Arc::new(History::new(recorder, current.clone(), engine));
        let notifier = Arc::new(Notifier::new(current.clone()));
        let keys = Arc::new(Keys::new(current.clone(), supervisor.clone()));
        let passes = Arc::new(passes);
        let gate = Arc::new(Gate::new(
            current.clone(),
            effects.clone(),
            robots.clone(),
            keys.clone(),
            passes.clone(),
        ));
        let following = Arc::new(Following::new(
            current.clone(),
            effects.clone(),
            gate.clone(),
            supervisor.clone(),
        ));
        let passes = settings.fixed.listen.is_some().then_some(passes);
        let fleet = settings
            .fixed
            .fleet
            .clone()
            .map(|server| Arc::new(Fleet::new(server, bans.clone(), passes)));
        Self {
            invocation,
            current,
            refresher,
            keys,
            bans,
            effects,
            history,
            notifier,
            robots,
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
}
