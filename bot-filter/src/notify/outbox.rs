//! Decides when each event is sent: no kind more than once an hour, and none is lost by waiting.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::webhook::Delivery;
use crate::{
    history::{Event, EventKind},
    policy::time::Now,
};

const INTERVAL: Duration = Duration::from_hours(1);
/// Each failure in a row doubles it, up to `INTERVAL`.
const FIRST_RETRY: Duration = Duration::from_secs(15);
const MAX_WAITING_OF_A_KIND: usize = 100;

/// When each kind was last sent. It outlasts a restart, so that a crash loop sends no more.
pub type LastSent = BTreeMap<EventKind, Timestamp>;

#[derive(Default)]
pub struct Outbox {
    /// In order of time, with only the latest of each kind and subject.
    waiting: Vec<Event>,
    pub last_sent: LastSent,
    failures: u32,
    /// The uptime before which a receiver that has failed is left alone.
    next_try: Duration,
}

impl Outbox {
    pub fn post(&mut self, event: Event) {
        // A late "within the budget again" must not be the last word on a surge that has come back.
        let is_outdated = |old: &Event| {
            let kinds = (old.kind, event.kind);
            old.subject == event.subject
                && (kinds.0 == kinds.1
                    || kinds == (EventKind::BudgetMet, EventKind::BudgetExceeded))
        };
        self.waiting.retain(|old| !is_outdated(old));
        let of_its_kind = self.waiting.iter().filter(|old| old.kind == event.kind);
        if of_its_kind.count() < MAX_WAITING_OF_A_KIND {
            self.waiting.push(event);
        }
    }

    /// A new receiver is tried at once.
    pub fn forget_failures(&mut self) {
        (self.failures, self.next_try) = <_>::default();
    }

    /// The events of one kind that may go now, in one message. It may be empty.
    pub fn due(&self, now: Now) -> Vec<Event> {
        let may_go = |event: &&Event| {
            // A clock that is set back must not hold messages for longer.
            let is_recent = |at: &Timestamp| now.wall.duration_since(*at).unsigned_abs() < INTERVAL;
            let is_its_surge = |other: &Event| {
                other.kind == EventKind::BudgetExceeded && other.subject == event.subject
            };
            let is_ahead =
                event.kind == EventKind::BudgetMet && self.waiting.iter().any(is_its_surge);
            now.uptime >= self.next_try
                && !self.last_sent.get(&event.kind).is_some_and(is_recent)
                && !is_ahead
        };
        let kind = self.waiting.iter().find(may_go).map(|first| first.kind);
        let events = self.waiting.iter().filter(may_go);
        events.filter(|event| Some(event.kind) == kind).cloned().collect()
    }

    /// Takes note of what came of sending what `due` returned.
    pub fn settle(&mut self, events: &[Event], delivery: &Delivery, now: Now) {
        if let Delivery::Failed(_) = delivery {
            self.next_try = now.uptime + (FIRST_RETRY * (1 << self.failures.min(8))).min(INTERVAL);
            self.failures += 1;
            return;
        }
        self.failures = 0;
        self.waiting.retain(|event| !events.contains(event));
        self.last_sent.extend(events.iter().map(|event| (event.kind, now.wall)));
    }
}

#[cfg(test)]
mod tests {
    use EventKind::{BudgetExceeded, BudgetMet, ListStale};

    use super::*;

    fn at(seconds: u64) -> Now {
        Now { wall: Timestamp::UNIX_EPOCH, uptime: Duration::ZERO }
            .after(Duration::from_secs(seconds))
    }

    /// Runs three hours, and returns when each message was tried, with its kind and subjects.
    fn tries(
        events: &[(u64, EventKind, &str)],
        delivery_at: impl Fn(u64) -> Delivery,
    ) -> Vec<(u64, EventKind, String)> {
        let (mut outbox, mut tries) = (Outbox::default(), Vec::new());
        for second in 0..3 * 3600 {
            for (_, event, subject) in events.iter().filter(|(time, ..)| *time == second) {
                let subject = (*subject).into();
                outbox.post(Event { at: at(second).wall, kind: *event, subject, dry_run: false });
            }
            let due = outbox.due(at(second));
            if let Some(first) = due.first() {
                tries.push((second, first.kind, due.iter().map(|own| &*own.subject).collect()));
                outbox.settle(&due, &delivery_at(second), at(second));
            }
        }
        tries
    }

    #[test]
    fn a_kind_waits_for_its_hour_and_then_names_all_that_came() {
        let events = [
            (0, ListStale, "a"),
            (10, ListStale, "b"),
            (20, BudgetExceeded, "x"),
            (30, ListStale, "c"),
            (40, ListStale, "c"),
        ];
        let expected = [
            (0, ListStale, "a".into()),
            (20, BudgetExceeded, "x".into()),
            (3600, ListStale, "bc".into()),
        ];
        assert_eq!(tries(&events, |_| Delivery::Accepted), expected);
    }

    #[test]
    fn the_last_word_on_a_budget_is_true() {
        let kinds = [BudgetExceeded, BudgetMet].into_iter().cycle();
        let events: Vec<_> =
            (0..).step_by(100).zip(kinds).map(|(at, kind)| (at, kind, "x")).take(6).collect();
        for length in 1..=events.len() {
            let sent: Vec<_> = tries(&events[..length], |_| Delivery::Accepted);
            assert_eq!(sent.last().unwrap().1, events[length - 1].1, "{sent:?}");
        }
    }

    #[test]
    fn a_failure_is_tried_again_ever_more_rarely_but_a_message_that_may_have_arrived_is_not() {
        let events = [(0, ListStale, "a")];
        let down_for_100_s = |second| {
            if second < 100 { Delivery::Failed(String::new()) } else { Delivery::Accepted }
        };
        let times: Vec<u64> = tries(&events, down_for_100_s).iter().map(|each| each.0).collect();
        assert_eq!(times, [0, 15, 45, 105]);
        assert_eq!(tries(&events, |_| Delivery::Unanswered).len(), 1);
    }
}
