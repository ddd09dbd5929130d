//! An entry is written `PREFIX MINUTES NOTE`, where `-` is no end and the note `auto` marks an
//! automatic ban. Commas separate entries.

use std::{collections::BTreeSet, net::Ipv4Addr, sync::LazyLock, time::Duration};

use ipnet::IpNet;
use jiff::Timestamp;

use super::{changes::*, recovery::recover, room::fit};
use crate::{
    address::prefix,
    bans::{
        fleet::{merge, version},
        ledger::{Entry, Kind, Ledger},
    },
    list_set::ListSet,
    protection::{Protection, learned::Learned},
    time::Now,
};

const EARLIER: Now = Now { wall: Timestamp::constant(1 << 30, 0), uptime: Duration::ZERO };
const NOW: Now = Now { wall: Timestamp::constant((1 << 30) + 1, 0), ..EARLIER };

/// Nobody is spared.
pub fn no_protection() -> Protection<'static> {
    static NOTHING: LazyLock<(ListSet, Learned)> = LazyLock::new(<_>::default);
    Protection { lists: &NOTHING.0, learned: &NOTHING.1, awaits_downloads: false }
}

fn bans(text: &str) -> Vec<Entry> {
    let ban = |text: &str| {
        let words: Vec<&str> = text.split_whitespace().collect();
        let entry = Entry::new(Kind::Ban, prefix(words[0]).unwrap(), words[2], "web1", EARLIER);
        let period = words[1].parse().ok().map(Duration::from_mins);
        Entry { repeat: (words[2] == "auto").into(), ..entry.lasting(period, EARLIER) }
    };
    text.split_terminator(',').map(ban).collect()
}

fn put_all(ledger: &mut Ledger, entries: Vec<Entry>) {
    for entry in entries {
        ledger.put(entry);
    }
}

fn ledger_of(text: &str) -> Ledger {
    let mut ledger = Ledger::default();
    put_all(&mut ledger, bans(text));
    ledger
}

fn targets(text: &str) -> BTreeSet<IpNet> {
    text.split_whitespace().map(|word| prefix(word).unwrap()).collect()
}

fn addresses(count: usize) -> BTreeSet<IpNet> {
    (11 << 24..).take(count).map(|bits| IpNet::V4(Ipv4Addr::from_bits(bits).into())).collect()
}

/// The notes of the entries that apply, in the order of their prefixes.
fn notes(ledger: &Ledger) -> String {
    let applying = ledger.all().filter(|entry| entry.applies(NOW));
    applying.map(|entry| &*entry.reason).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_ban_replaces_the_one_before_unless_told_to_keep_a_longer_one() {
    for (before, minutes, keep_longer, after, replaced, kept) in [
        ("", Some(10), true, "new", 0, 0),
        ("10.0.0.1 - old", Some(10), false, "new", 1, 0),
        ("10.0.0.1 - old", Some(10), true, "old", 0, 1),
        ("10.0.0.1 - old", None, true, "old", 0, 1),
        ("10.0.0.1 11 old", Some(10), true, "old", 0, 1),
        ("10.0.0.1 9 old", Some(10), true, "new", 1, 0),
        ("10.0.0.1 9 old", None, true, "new", 1, 0),
        ("10.0.0.1 0 old", Some(10), true, "new", 0, 0),
        ("10.0.0.0/24 - old", Some(10), true, "old new", 0, 0),
    ] {
        let (mut ledger, period) = (ledger_of(before), minutes.map(Duration::from_mins));
        let addition = Addition { kind: Kind::Ban, period, note: "new", keep_longer };
        let plan = addition.plan(&targets("10.0.0.1"), &ledger, no_protection(), "web1", NOW);
        let counts = (plan.changed, plan.replaced.count, plan.kept.count);
        put_all(&mut ledger, plan.entries);
        assert_eq!((&*notes(&ledger), counts), (after, (1 - kept, replaced, kept)), "{before}");
    }
}

#[test]
fn allows_stop_at_their_limit_but_can_still_be_renewed() {
    let mut ledger = Ledger::default();
    let allow = Addition { kind: Kind::Allow, period: None, note: "", keep_longer: false };
    let one = allow.plan(&targets("12.0.0.1"), &ledger, no_protection(), "", NOW);
    put_all(&mut ledger, one.entries);
    let mut prefixes = addresses(MAX_ALLOWS);
    prefixes.extend(targets("12.0.0.1"));
    let plan = allow.plan(&prefixes, &ledger, no_protection(), "", NOW);
    assert_eq!((plan.changed, plan.replaced.count), (MAX_ALLOWS, 1));
    assert!(matches!(&plan.skipped[..], [(_, reason)] if reason.contains("--allow list")));
}

#[test]
fn a_lift_ends_the_same_bans_here_and_on_other_hosts() {
    let nested = "10.0.0.0/24 - a, 10.0.0.1 - b, 10.0.0.2 - a";
    for (before, lifted, note, after, changed, skipped, kept) in [
        (nested, "10.0.0.0/16", None, "", 3, 0, 0),
        (nested, "10.0.0.1", None, "a a", 1, 1, 0),
        (nested, "10.0.0.1 10.0.0.0/24", None, "", 3, 0, 0),
        (nested, "10.0.1.1", None, "a b a", 0, 0, 0),
        ("2001:db8::/64 5 auto", "2001:db8::1", None, "", 1, 0, 0),
        ("2001:db8::/64 5 a", "2001:db8::1", None, "a", 0, 1, 0),
        (nested, "10.0.0.1", Some("a"), "a b a", 0, 0, 2),
        (nested, "10.0.0.1", Some("b"), "a a", 1, 0, 1),
        (nested, "10.0.0.0/24 10.0.0.2", Some("a"), "b", 2, 0, 1),
        (nested, "10.0.0.0/24", Some(""), "a b a", 0, 0, 3),
    ] {
        let (mut here, mut there, prefixes) =
            (ledger_of(before), ledger_of(before), targets(lifted));
        let plan = match note {
            Some(note) => lift_with_note(Kind::Ban, &prefixes, note, &here, "web1", NOW),
            None => lift(Kind::Ban, &prefixes, &here, "web1", NOW),
        };
        let counts = (plan.changed, plan.skipped.len(), plan.kept.count);
        assert_eq!(counts, (changed, skipped, kept), "{lifted} {note:?}");
        let entries: Vec<Entry> = plan.entries.into_iter().map(|it| here.supersede(it)).collect();
        let accepted = merge(&there, entries.clone(), no_protection(), NOW).accepted;
        put_all(&mut here, entries);
        put_all(&mut there, accepted);
        assert_eq!([notes(&here), notes(&there)], [after; 2], "{lifted} {note:?}");
    }
}

#[test]
fn lifts_of_unknown_prefixes_are_recorded_up_to_a_limit_and_known_ones_always() {
    let mut prefixes = addresses(MAX_UNKNOWN_LIFTS + 7);
    prefixes.extend(targets("12.0.0.1"));
    let plan = lift(Kind::Ban, &prefixes, &ledger_of("12.0.0.1 - a"), "web1", NOW);
    assert_eq!((plan.changed, plan.entries.len(), plan.unrecorded), (1, MAX_UNKNOWN_LIFTS + 1, 7));
}

#[test]
fn a_full_table_evicts_only_automatic_bans_and_the_nearest_to_expiry_first() {
    let before = "10.0.0.1 1 manual, 10.0.0.2 9 auto, 10.0.0.3 5 auto";
    for (new, capacity, after, no_room, overflows) in [
        ("10.0.1.1 - a", 4, "manual auto auto a", 0, 0),
        ("10.0.0.1 - a", 3, "a auto auto", 0, 0),
        ("10.0.0.0 - a, 10.0.0.2 - b", 3, "a manual b", 0, 1),
        ("10.0.0.0 - a, 10.0.0.3 - b", 3, "a manual b", 0, 1),
        ("10.0.1.1 - a, 10.0.1.2 - b, 10.0.1.3 - c", 3, "manual a b", 1, 3),
    ] {
        let mut ledger = ledger_of(before);
        let fitted = fit(&ledger, bans(new), capacity, NOW);
        put_all(&mut ledger, fitted.entries);
        let outcome = (&*notes(&ledger), fitted.no_room.len(), fitted.overflows);
        assert_eq!(outcome, (after, no_room, overflows), "{new}");
    }
    let evicted = &fit(&ledger_of(before), bans("10.0.1.1 - a"), 3, NOW).entries[0];
    assert_eq!(evicted.prefix.to_string(), "10.0.0.3/32");
}

#[test]
fn a_lift_makes_room_for_a_ban_that_arrives_with_it() {
    let mut entries = bans("10.0.0.1 - a");
    entries.push(bans("10.0.0.2 - b").remove(0).lifted(NOW));
    assert_eq!(fit(&ledger_of("10.0.0.2 - b"), entries, 1, NOW).overflows, 0);
}

#[test]
fn only_what_is_lost_and_unexpired_is_recovered_and_any_real_change_outranks_it() {
    let minute = Duration::from_mins(1);
    let pinned =
        [("10.0.0.1", None), ("10.0.0.2", Some(Duration::ZERO)), ("10.0.0.3", Some(minute))]
            .map(|(text, deadline)| (prefix(text).unwrap(), deadline));
    let recovered = recover(Kind::Ban, &pinned, &ledger_of("10.0.0.1 - a"), "web2", NOW);
    let [entry] = &recovered[..] else { panic!("{recovered:?}") };
    assert_eq!((entry.prefix, entry.deadline), pinned[2]);
    assert!(entry.is_recovered() && version(entry) < version(&bans("10.0.0.3 - a")[0]));

    for lifted in ["10.0.0.3", "10.0.0.0/24"] {
        let mut ledger = Ledger::default();
        let lifts = lift(Kind::Ban, &targets(lifted), &ledger, "web1", EARLIER).entries;
        let lifts = lifts.into_iter().map(|lift| ledger.supersede(lift)).collect();
        ledger.put(entry.clone());
        let accepted = merge(&ledger, lifts, no_protection(), NOW).accepted;
        put_all(&mut ledger, accepted);
        assert_eq!(notes(&ledger), "", "{lifted}");
    }
}
