//! Lists with an entry and notes on each line.

use super::*;

#[test]
fn a_range_is_read_with_or_without_notes() {
    for entry in [
        "203.0.113.0 / 24",
        "203.0.113.0 /24",
        "203.0.113.0/ 24",
        "203.0.113.0,/24",
        "203.0.113.0-203.0.113.255",
        "203.0.113.0 - 203.0.113.255",
        "203.0.113.0 -203.0.113.255",
        "203.0.113.0\t-\t203.0.113.255",
        "203.0.113.0 to 203.0.113.255",
        "\"203.0.113.0 - 203.0.113.255\"",
        "203.0.113.0 255.255.255.0",
        "203.0.113.0;255.255.255.0",
        "203.0.113.0 mask 255.255.255.0",
        "203.0.113.0\t203.0.113.255\t24",
    ] {
        for note in ["", " # 192.0.2.1", " ; SBL1", ",spam", "\t7"] {
            assert_read(Source::default(), &[(&format!("{entry}{note}"), "203.0.113.0/24")]);
        }
    }
}

#[test]
fn notes_are_not_entries() {
    for note in [
        "\t10",
        ",24",
        " - spam",
        " - 2026-01-02",
        " - 20 hits",
        " // a note",
        " /wp-login.php",
        " too many requests",
        " ; seen with 192.0.2.1, 192.0.2.2",
        " was reported by 192.0.2.1",
        ",01.02.2026,10:00:00",
        ";spam;3",
        ";",
    ] {
        assert_read(Source::default(), &[(&format!("203.0.113.9{note}"), "203.0.113.9/32")]);
    }
}

#[test]
fn one_count_that_could_be_a_length_does_not_spoil_a_list() {
    let list = "192.0.2.0\t24\n192.0.2.1\t9\n192.0.2.2\t3\n192.0.2.3\t2\n192.0.2.4\t1\n";
    assert!(outcome(list, Source::default()).unwrap().starts_with("192.0.2.0/32 "));
}

#[test]
fn an_ambiguous_line_is_refused_with_its_number() {
    assert_refused(
        Source::default(),
        &[
            ("192.0.2.1,32\n203.0.113.0,24", "line 2: the 24 after 203.0.113.0"),
            ("203.0.113.0 24\n198.51.100.7 24", "write 203.0.113.0/24"),
            ("2001:db8::;32", "write 2001:db8::/32"),
            ("203.0.113.0|256", "write 203.0.113.0/24"),
            ("\n192.0.2.1;192.0.2.2;192.0.2.3", "line 2: it has two addresses"),
            ("192.0.2.1 ; 192.0.2.2", "two addresses"),
            ("192.0.2.1,192.0.2.9", "two addresses"),
            ("192.0.2.1 -> 192.0.2.9", "two addresses"),
            ("192.0.2.0/25 - 192.0.2.128/25", "two addresses"),
            ("192.0.2.1,a,b,192.0.2.9", "two addresses"),
            ("203.0.113.0 0.0.0.255", "two addresses"),
            ("192.0.2.1 - 192.0.2", "both ends in full"),
            ("192.0.2.1 - 20", "may be a range"),
            ("203.0.113.0 / 33", "not a prefix length"),
            ("192.0.2.1 REJECT\n192.0.2.2 OK", "in line 2 apart"),
        ],
    );
}
