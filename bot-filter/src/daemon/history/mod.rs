//! Keeps the history: the recorder takes things down in memory, and a task of its own saves them.
//!
//! No request and no ban waits for that task, or fails with it.

mod clients;
mod recorder;
mod tally;

use std::{
    collections::BTreeMap,
    io,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;
pub use recorder::Recorder;
use tokio::time::{MissedTickBehavior, interval};
use tracing::{info, warn};

use super::{current::Current, supervisor::off_thread};
use crate::{
    history::{
        Folder, Hour, HourFile, PacketCount, Run, Sample, SolvedCount, StoppedRequest, Totals,
    },
    kernel::Count,
    policy::{engine::Engine, time::Now},
    system::{clock, stalls, sync::locked},
};

/// A daemon that is killed loses what it has noted since the last save.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);
/// An idle daemon saves this often, so that a report can tell a quiet site from a dead daemon.
const IDLE_SAVE_INTERVAL: Duration = Duration::from_mins(1);
/// While the disk takes nothing, this many hours wait in memory.
const MAX_UNSAVED_HOURS: usize = 24;

pub struct History {
    recorder: Arc<Recorder>,
    current: Arc<Current>,
    engine: Arc<Engine>,
    folder: Folder,
    started: Timestamp,
    /// It is held while the disk works.
    saving: Mutex<Saving>,
    /// Why the latest save failed, if it did.
    error: Mutex<Option<String>>,
}

struct Saving {
    totals: BTreeMap<Hour, Totals>,
    samples: BTreeMap<Hour, Sample>,
    /// The hour of the last save, to which what the recorder holds belongs.
    hour: Hour,
    /// The latest hour in which the old files were removed.
    pruned_in: Option<Hour>,
    /// The uptime at which totals were last collected.
    collected_at: Option<Duration>,
    has_ended: bool,
    /// What the running counters showed at the last save.
    packets: Vec<Count>,
    solved: BTreeMap<Arc<str>, u64>,
}

/// What is on record of one address.
pub struct Records {
    pub latest: Option<Arc<StoppedRequest>>,
    /// How far back the search went.
    pub since: Timestamp,
}

impl History {
    pub fn new(recorder: Arc<Recorder>, current: Arc<Current>, engine: Arc<Engine>) -> Self {
        let started = clock::now().wall;
        let saving = Saving {
            totals: BTreeMap::new(),
            samples: BTreeMap::new(),
            hour: Hour::of(started),
            pruned_in: None,
            collected_at: None,
            has_ended: false,
            // Pinned counters hold what an earlier daemon has saved already.
            packets: current.packet_counts().unwrap_or_default(),
            solved: BTreeMap::new(),
        };
        let folder = Folder::new(&current.view().settings.fixed.state_dir);
        let (saving, error) = (Mutex::new(saving), Mutex::default());
        Self { recorder, current, engine, folder, started, saving, error }
    }

    pub async fn keep_saving(self: Arc<Self>) -> Result<()> {
        let mut ticks = interval(SAVE_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let history = self.clone();
            off_thread(move || history.save()).await;
        }
    }

    /// What cannot be written stays in memory for the next try.
    pub fn save(&self) {
        let mut saving = locked(&self.saving);
        let now = clock::now();
        self.collect(&mut saving, now);
        let hour = Hour::of(now.wall);
        let is_pruned = saving.pruned_in.replace(hour) == Some(hour);
        let pruned = if is_pruned { Ok(()) } else { self.folder.prune(hour) };
        let written = self.write(&mut saving.totals).and(self.write(&mut saving.samples));
        let error = written.and(pruned).err().map(|error| format!("{error:#}"));
        let earlier = std::mem::replace(&mut *locked(&self.error), error.clone());
        match (earlier, error) {
            (None, Some(error)) => warn!("the history is not being saved: {error}"),
            (Some(_), None) => info!("the history is being saved again"),
            _ => {}
        }
    }

    pub fn save_at_the_end(&self) {
        locked(&self.saving).has_ended = true;
        self.save();
    }

    /// Returns what the report is to warn of. However often a stalled disk is asked, it holds only one
    /// thread, since the bans need the same pool.
    pub fn save_for_a_report(self: &Arc<Self>) -> Option<String> {
        let history = self.clone();
        let saved = stalls::wait_for(self.folder.path(), move |_| {
            history.save();
            Ok(())
        });
        let stalled = saved.err().map(|error| format!("{}: {error}", self.folder.path().display()));
        stalled.or_else(|| self.warning())
    }

    fn collect(&self, saving: &mut Saving, now: Now) {
        let hour = std::mem::replace(&mut saving.hour, Hour::of(now.wall));
        let runs =
            vec![Run { started: self.started, until: now.wall, has_ended: saving.has_ended }];
        if saving.hour != hour {
            saving.totals.entry(saving.hour).or_default().runs.clone_from(&runs);
        }
        let totals = Totals {
            runs,
            packets: self.new_packets(&mut saving.packets),
            solved: self.newly_solved(&mut saving.solved),
            ..self.recorder.take_totals()
        };
        let is_due = saving.collected_at.is_none_or(|at| now.uptime >= at + IDLE_SAVE_INTERVAL);
        if is_due || saving.has_ended || !totals.is_empty() {
            saving.collected_at = Some(now.uptime);
            saving.totals.entry(hour).or_default().add(totals);
        }
        let sample = self.recorder.clients.take();
        if !sample.is_empty() {
            saving.samples.entry(hour).or_default().add(sample);
        }
    }

    fn new_packets(&self, last: &mut Vec<Count>) -> Vec<PacketCount> {
        let Ok(counts) = self.current.packet_counts() else { return Vec::new() };
        let mut new = Vec::new();
        for Count { source, action, packets, bytes } in counts.iter().cloned() {
            // A counter starts again when its row goes to another list.
            let is_earlier = |old: &&Count| {
                old.source == source && old.action == action && old.packets <= packets
            };
            let earlier =
                last.iter().find(is_earlier).map_or((0, 0), |old| (old.packets, old.bytes));
            let (packets, bytes) = (packets - earlier.0, bytes.saturating_sub(earlier.1));
            if packets > 0 {
                new.push(PacketCount { source, action, packets, bytes });
            }
        }
        *last = counts;
        new
    }

    fn newly_solved(&self, last: &mut BTreeMap<Arc<str>, u64>) -> Vec<SolvedCount> {
        let mut new = Vec::new();
        for rule in self.current.view().settings.policy.rules.all() {
            let total = self.engine.counters().budgets.solved(&rule.name);
            let solved = total - last.insert(rule.name.clone(), total).unwrap_or_default();
            if solved > 0 {
                new.push(SolvedCount { rule: rule.name.to_string(), solved });
            }
        }
        new
    }

    fn write<T: HourFile>(&self, unsaved: &mut BTreeMap<Hour, T>) -> Result<()> {
        if unsaved.len() > MAX_UNSAVED_HOURS {
            unsaved.pop_first();
        }
        let mut outcome = Ok(());
        unsaved.retain(|hour, part| {
            let Err(error) = self.folder.add(*hour, part.clone()) else { return false };
            outcome = Err(error);
            true
        });
        outcome
    }

    pub fn warning(&self) -> Option<String> {
        let error = locked(&self.error).clone()?;
        Some(format!("the history is not being saved, so `report` lacks the latest: {error}"))
    }

    /// Looks in memory first, which holds more clients than an hour's sample does.
    pub fn records_of(&self, address: IpAddr) -> Records {
        let in_memory = self.recorder.clients.latest_from(address);
        let (folder, looks_on_the_disk) = (self.folder.clone(), in_memory.is_none());
        let stored = stalls::wait_for(self.folder.path(), move |_| {
            let oldest = folder.hours::<Totals>().map_err(io::Error::other)?.first().copied();
            let latest = looks_on_the_disk.then(|| folder.latest_from(address).ok()).flatten();
            Ok((oldest, latest.flatten()))
        });
        let (oldest, on_the_disk) = stored.unwrap_or_default();
        let oldest_sample = Folder::oldest_sample(Hour::of(clock::now().wall));
        let since = oldest.map_or(self.started, |oldest| oldest.max(oldest_sample).start());
        Records { latest: in_memory.or(on_the_disk), since }
    }
}
