//! The rules of nginx, Apache and ipset.

use super::*;

const BLOCKLIST: Source = Source { key: None, is_blocklist: true };
const BOTH: &str = "203.0.113.0/24 2001:db8::1/128";

#[test]
fn rules_that_agree_are_read() {
    for body in [
        "deny 203.0.113.0/24; # spam\n\tdeny\t2001:db8::1 ;\nallow all;",
        "deny 203.0.113.0/24; deny 2001:db8::1;",
        "Order Allow,Deny\nAllow from all\nDeny from 203.0.113.0/255.255.255.0 2001:db8::1",
        "<RequireAll>\nRequire all granted\nREQUIRE NOT IP 203.0.113.0/24 2001:db8::1\n</RequireAll>",
        "geo $bad {\ndefault 0;\n203.0.113.0/24 1;\n2001:db8::1 1;\n}",
        "create a hash:net family inet\nadd a 203.0.113.0/24 timeout 60 comment \"192.0.2.1\"\n\
         create a6 hash:net family inet6\nadd a6 2001:db8::1",
    ] {
        assert_read(BLOCKLIST, &[(body, BOTH)]);
    }
    assert_read(
        Source::default(),
        &[
            ("allow 203.0.113.0/24;\nallow 2001:db8::1;\ndeny all;", BOTH),
            ("set_real_ip_from 192.0.2.1;\nreal_ip_header X-Real-IP;", "192.0.2.1/32"),
        ],
    );
}

#[test]
fn an_exception_is_never_read_as_an_entry() {
    assert_refused(
        BLOCKLIST,
        &[
            ("deny 192.0.2.0/24;\nallow 192.0.2.1;", "line 2: a blocklist cannot allow"),
            ("deny 192.0.2.0/24; allow 192.0.2.1;", "line 1"),
            ("Require ip 192.0.2.1", "line 1: a blocklist cannot allow"),
            ("deny 192.0.2.1;\ndeny all;", "line 2"),
            ("Deny from 192.0", "line 1"),
            ("deny 192.0.2.0 0.0.0.255", "inverse mask"),
            ("Require not host example.com\nRequire not ip 192.0.2.1", "line 1"),
            ("192.0.2.1 1;\n192.0.2.2 0;", "line 2: the value \"0\""),
            ("\t192.0.2.1\t\t1;\n\t192.0.2.2\t\t0;", "line 2: the value"),
            ("192.0.2.1 bad;\n192.0.2.2 good;", "line 2"),
            ("default 1;\n192.0.2.1 1;", "line 2"),
            ("add a 192.0.2.0/24\nadd a 192.0.2.1 nomatch", "line 2: `nomatch`"),
            ("create a hash:ip family inet netmask 24\nadd a 192.0.2.0", "line 1"),
            ("add a 192.0.2.1,tcp:80", "line 1"),
        ],
    );
    assert_refused(Source::default(), &[("deny 192.0.2.1;\nallow 192.0.2.2;", "both allows")]);
}

#[test]
fn a_key_chooses_among_sets() {
    let sets = "add good 192.0.2.1\nadd bad 192.0.2.2";
    assert_refused(BLOCKLIST, &[(sets, "#good or #bad")]);
    assert_read(key("bad"), &[(sets, "192.0.2.2/32")]);
    assert_refused(key("ugly"), &[(sets, "no set")]);
}
