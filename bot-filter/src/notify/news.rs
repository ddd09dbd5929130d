//! Turns the troubles that hold at each moment into the events of their beginning and end.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    history::{Event, EventKind},
    policy::time::Now,
};

/// The daemon mends these by itself if it can: it attaches again, or tries a download again.
const TIME_TO_RECOVER: Duration = Duration::from_secs(5);

/// Something that is wrong now. The fields are an [`Event`]'s.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trouble {
    pub kind: EventKind,
    pub subject: String,
    pub dry_run: bool,
}

impl Trouble {
    fn event(&self, at: Timestamp) -> Event {
        Event { at, kind: self.kind, subject: self.subject.clone(), dry_run: self.dry_run }
    }
}

#[derive(Default)]
pub struct News {
    /// The troubles that may yet pass by themselves, each with the uptime at which it began.
    recent: BTreeMap<Trouble, Duration>,
    /// Those that have been told, each with the time of that.
    told: BTreeMap<Trouble, Timestamp>,
}

impl News {
    /// A trouble is news once, however long it lasts.
    pub fn update(&mut self, troubles: &BTreeSet<Trouble>, now: Now) -> Vec<Event> {
        let mut events = Vec::new();
        self.recent.retain(|trouble, _| troubles.contains(trouble));
        for (ended, _) in self.told.extract_if(.., |trouble, _| !troubles.contains(trouble)) {
            // A budget whose dry run has ended is still exceeded.
            let goes_on =
                |other: &Trouble| other.kind == ended.kind && other.subject == ended.subject;
            if ended.kind == EventKind::BudgetExceeded && !troubles.iter().any(goes_on) {
                events.push(Event { kind: EventKind::BudgetMet, ..ended.event(now.wall) });
            }
        }
        for trouble in troubles {
            let began = *self.recent.entry(trouble.clone()).or_insert(now.uptime);
            let may_recover =
                matches!(trouble.kind, EventKind::InterfaceNotFiltered | EventKind::ListStale)
                    && now.uptime < began + TIME_TO_RECOVER;
            if !may_recover && !self.told.contains_key(trouble) {
                self.told.insert(trouble.clone(), now.wall);
                events.push(trouble.event(now.wall));
            }
        }
        events
    }

    /// The events of the troubles that still hold.
    pub fn ongoing(&self) -> impl Iterator<Item = Event> {
        self.told.iter().map(|(trouble, at)| trouble.event(*at))
    }
}
