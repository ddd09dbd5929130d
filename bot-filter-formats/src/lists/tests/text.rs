//! What may stand above the first entry, and a damaged start or end.

use super::*;

#[test]
fn titles_and_headings_are_passed_over() {
    let one = "192.0.2.1/32";
    assert_read(
        Source::default(),
        &[
            ("ip\n192.0.2.1", one),
            ("Deny list\n\n192.0.2.1", one),
            ("Exported on 2026-01-02 10:00:00,,\n,,\nWhen,IP,Why\nnow,192.0.2.1,spam", one),
            ("sep=;\r\nHost;Why\r\n192.0.2.1;spam\r\n;\r\n", one),
            ("n;ip\n;192.0.2.1", one),
            ("\"\";\"192.0.2.1\"", one),
            (";192.0.2.9\n192.0.2.1", one),
            ("ip,note\n", ""),
        ],
    );
}

#[test]
fn a_damaged_first_or_last_line_is_refused() {
    assert_refused(
        Source::default(),
        &[
            ("192.0.2\n192.0.2.1", "line 1"),
            ("192.0.2.300,spam\n192.0.2.1,spam", "line 1"),
            ("example.com\n192.0.2.1", "line 1"),
            ("!192.0.2.9\n192.0.2.1", "line 1"),
            ("deny example.com;\ndeny 192.0.2.1;", "line 1"),
            ("Too many requests from your IP", "line 1"),
            ("Your address 192.0.2.1 is blocked", "line 1"),
            ("192.0.2.0/24\r192.0.2", "line 2"),
            ("192.0.2.0/24\n203.0.113.0/2", "line 2: 203.0.113.0/2 looks cut off"),
        ],
    );
}
