use super::*;

const MINUTE: Duration = Duration::from_mins(1);
const START: Now = Now { wall: Timestamp::constant(1 << 30, 0), uptime: Duration::ZERO };

fn ban(prefix: &str, minutes: Option<u32>, now: Now) -> Entry {
    Entry::new(Kind::Ban, prefix.parse().unwrap(), "", "", now)
        .lasting(minutes.map(|minutes| MINUTE * minutes), now)
}

fn ledger_of(entries: impl IntoIterator<Item = Entry>) -> Ledger {
    let mut ledger = Ledger::default();
    for entry in entries {
        ledger.put(ledger.supersede(entry));
    }
    ledger
}

fn prefixes<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
    entries.into_iter().map(|entry| entry.prefix.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_ban_ends_by_uptime_whatever_the_wall_clock_does_and_is_forgotten_a_week_later() {
    let mut ledger = ledger_of([ban("203.0.113.0/24", Some(1), START)]);
    assert_eq!(ledger.expired(Now { wall: Timestamp::MAX, ..START }), []);
    let later = Now { wall: Timestamp::UNIX_EPOCH, uptime: MINUTE };
    ledger.put(ledger.expired(later).remove(0));
    assert_eq!(ledger.in_force(Kind::Ban), 0);
    assert_eq!(ledger.covering(Kind::Ban, "203.0.113.9/32".parse().unwrap()).count(), 1);
    for (max_kept, now, forgotten) in [(1, later, 0), (0, later, 1), (1, later.after(RETENTION), 1)]
    {
        assert_eq!(ledger.forgettable(max_kept, now).len(), forgotten);
    }
}

#[test]
fn look_ups_keep_to_their_kind_family_and_prefix() {
    let bans = ["10.0.0.0/8", "10.0.0.0/24", "10.0.0.255/32", "10.0.1.0/24", "::/24"];
    let allow = Entry { kind: Kind::Allow, ..ban("10.0.0.0/25", None, START) };
    let ledger = ledger_of(bans.map(|prefix| ban(prefix, None, START)).into_iter().chain([allow]));
    for (prefix, covering, within) in [
        ("10.0.0.0/24", "10.0.0.0/8 10.0.0.0/24", "10.0.0.0/24 10.0.0.255/32"),
        ("10.0.0.1/32", "10.0.0.0/8 10.0.0.0/24", ""),
        ("11.0.0.0/8", "", ""),
        ("::1/128", "::/24", ""),
        ("::/0", "", "::/24"),
    ] {
        let prefix = prefix.parse().unwrap();
        assert_eq!(prefixes(ledger.covering(Kind::Ban, prefix)), covering);
        assert_eq!(prefixes(ledger.within(Kind::Ban, prefix)), within);
    }
    assert_eq!(prefixes(ledger.of_kind(Kind::Ban)), bans.join(" "));
    assert_eq!(prefixes(ledger.of_kind(Kind::Allow)), "10.0.0.0/25");
}

#[test]
fn a_local_change_outranks_what_it_follows_even_after_the_clock_went_back() {
    let ahead = START.after(MINUTE);
    for (earlier, minutes, shortens) in [
        (ban("10.0.0.1/32", None, ahead), Some(5), true),
        (ban("10.0.0.1/32", Some(9), ahead), Some(5), true),
        (ban("10.0.0.1/32", Some(1), ahead), Some(5), false),
        (ban("10.0.0.1/32", None, ahead), None, false),
        (ban("10.0.0.0/24", None, ahead).lifted(ahead), None, false),
    ] {
        let next = ledger_of([earlier.clone()]).supersede(ban("10.0.0.1/32", minutes, START));
        assert!(next.changed_at > earlier.changed_at, "{earlier:?}");
        assert_eq!(next.shortens, shortens, "{earlier:?}");
    }
}

#[test]
fn after_a_reboot_the_wall_clock_sets_the_deadline() {
    for (minutes, minutes_down, applies) in
        [(Some(5), 4, true), (Some(5), 5, false), (None, 9, true)]
    {
        let boot = Now { uptime: MINUTE * 99, ..START.after(MINUTE * minutes_down) };
        assert_eq!(ban("10.0.0.1/32", minutes, START).rebased(boot).applies(boot), applies);
    }
}
