//! The shapes of JSON that are read, and those that are refused.

use super::super::{Source, testing::*};

const PARENT: &str = r#"{"data":{"v4":[{"prefix":"203.0.113.0/28","ip":"203.0.113.0","cidr":28,
    "parent":{"prefix":"203.0.113.0/24","ip":"203.0.113.0","cidr":24}}],"v6":[]}}"#;

#[test]
fn each_shape_of_a_range_is_read() {
    for body in [
        r#"["203.0.113.0-203.0.113.255"]"#,
        r#"{"version":"1.2.3.4","ranges":["203.0.113.0\/255.255.255.0"]}"#,
        r#"[{"start":"203.0.113.0","end":"203.0.113.255","first_seen":"01.02.2026"}]"#,
        r#"[{"ipTo":"203.0.113.255","ipFrom":"203.0.113.0","cidr":"203.0.113.0/24"}]"#,
        r#"[{"network":"203.0.113.0","netmask":"255.255.255.0"}]"#,
        r#"[{"subnet":"255.255.255.0","ip":"203.0.113.0"}]"#,
        r#"[{"prefix":"203.0.113.0","length":24.0}]"#,
        r#"[{"ip":"203.0.113.0","cidr":"24","note":"192.0.2.1"}]"#,
        r#"[{"prefix":"203.0.113.0/24","maxLength":28}]"#,
        r#"[["203.0.113.0","255.255.255.0"]]"#,
        r#"{"203.0.113.0/24":{"reporter":"192.0.2.1"}}"#,
        r#"{"startAddress":"203.0.113.0","endAddress":"203.0.113.255",
            "cidrs":[{"v4prefix":"203.0.113.0","length":24}]}"#,
    ] {
        assert_read(Source::default(), &[(body, "203.0.113.0/24")]);
    }
}

#[test]
fn entries_under_different_keys_are_one_list() {
    let two = "192.0.2.1/32 192.0.2.9/32";
    assert_read(
        Source::default(),
        &[
            (r#"{"hooks":["192.0.2.1"],"web":["192.0.2.9"]}"#, two),
            (r#"{"ips":["192.0.2.1","192.0.2.9"]}"#, two),
            (r#"{"eu":"192.0.2.1/32","us":"192.0.2.9/32"}"#, two),
            (r#"[{"ip":"192.0.2.1","ipv6":"2001:db8::1"}]"#, "192.0.2.1/32 2001:db8::1/128"),
        ],
    );
}

#[test]
fn what_is_ambiguous_is_refused_by_name() {
    assert_refused(
        Source::default(),
        &[
            (PARENT, "#data.v4.prefix or #data.v4.parent.prefix"),
            (r#"[{"ip":"192.0.2.9","network":"192.0.2.0/24"}]"#, "#ip or #network"),
            (r#"{"allow":["192.0.2.1"],"deny":["192.0.2.9"]}"#, "#allow or #deny"),
            (r#"{"nets":["192.0.2.0/24"],"excluded":["192.0.2.9"]}"#, "#nets or #excluded"),
            (r#"{"a":{"asked":"192.0.0.0/8"},"b":["192.0.2.9"]}"#, "#a.asked or #b"),
            (r#"[{"start":{"ip":"192.0.2.1"},"end":{"ip":"192.0.2.9"}}]"#, "#end.ip"),
            (r#"{"error":"denied","ip":"192.0.2.1"}"#, "not in a list"),
            (r#"[["192.0.2.1","192.0.2.9"]]"#, "ends of a range"),
            (r#"[["192.0.2.0",24]]"#, "write 192.0.2.0/24"),
            (r#"[{"network":"192.0.2.0","n":24}]"#, "write 192.0.2.0/24"),
            (r#"[{"start":"192.0.2.0","count":256}]"#, "other end is missing"),
            (r#"[{"ip":"192.0.2.0","size":256}]"#, "has a size"),
            (r#"[{"ip":"192.0.2.9","mask":24}]"#, "add #ip"),
            (r#"{"192.0.2.1":true,"192.0.2.2":false}"#, "exception"),
            (
                r#"[{"ip":"192.0.2.1","action":"block"},{"ip":"192.0.2.2","action":"allow"}]"#,
                "both allows and denies",
            ),
        ],
    );
}

#[test]
fn a_damaged_list_is_refused() {
    assert_refused(
        Source::default(),
        &[
            (r#"{"prefixes":[{"ipv4Prefix":"192.0.2.0/24"}"#, "not complete"),
            (r#"{"p":[{"ipv4Prefix":"192.0.2.0/33"}]}"#, "in \"p.ipv4Prefix\": 33 is not"),
            (r#"{"p":[{"ipv4Prefix":"none"}]}"#, "is not a prefix"),
            (r#"["192.0.2.1","192.0.2"]"#, "is not a prefix"),
            (r#"[{"ip":"192.0.2.1, 192.0.2.2"}]"#, "is not a prefix"),
            (r#"["example.com","192.0.2.1"]"#, "is not a prefix"),
            (r#"[{"ip":"192.0.2.1"},{"ip":"<b>192.0.2.2</b>"}]"#, "is not a prefix"),
            (r#"[{"ip":"192.0.2.0","mask":"n/a"}]"#, "not a prefix length"),
            (r#"[{"ip":3221225985}]"#, "not an address"),
        ],
    );
}

#[test]
fn a_key_chooses_what_is_read() {
    for (name, expected) in [
        ("prefix", "203.0.113.0/28"),
        ("IP", "203.0.113.0/28"),
        ("data.v4.prefix", "203.0.113.0/28"),
        ("parent.prefix", "203.0.113.0/24"),
        ("parent", "203.0.113.0/24"),
        ("v6", ""),
        ("*", "203.0.113.0/24 203.0.113.0/28"),
    ] {
        assert_read(key(name), &[(PARENT, expected)]);
    }
    assert_read(key("ip"), &[(r#"{"ip":"192.0.2.9","mask":24}"#, "192.0.2.9/32")]);
    assert_refused(key("fix"), &[(PARENT, "no key \"fix\"")]);
    assert_refused(key("ip"), &[(r#"{"ip":"192.0.2.1","a":[{"ip":"192.0.2.9"}]}"#, "#a.ip")]);
}

#[test]
fn an_item_that_is_turned_off_counts_only_when_its_key_is_named() {
    for (body, name) in [
        (r#"[{"ip":"192.0.2.1","enabled":true},{"ip":"192.0.2.9","enabled":false}]"#, "ip"),
        (r#"{"a":[{"ip":"192.0.2.1","isActive":1},{"isActive":0,"ip":"192.0.2.9"}]}"#, "a.ip"),
        (r#"[{"ips":["192.0.2.1"]},{"disabled":"Yes","ips":["192.0.2.9"]}]"#, "ips"),
        (r#"[{"ip":"192.0.2.1"},{"ip":"192.0.2.9","status":"inactive"}]"#, "ip"),
    ] {
        assert_refused(Source::default(), &[(body, "turns 192.0.2.9/32 off")]);
        assert_read(key(name), &[(body, "192.0.2.1/32 192.0.2.9/32")]);
    }
    let keyed = r#"{"192.0.2.1":{"enabled":true},"192.0.2.9":{"enabled":false}}"#;
    let apart = r#"{"enabled":["192.0.2.1"],"disabled":["192.0.2.9"]}"#;
    assert_refused(Source::default(), &[(keyed, "turns 192.0.2.9 off"), (apart, "#enabled")]);
    assert_read(key("*"), &[(keyed, "192.0.2.1/32 192.0.2.9/32")]);
    let unrelated = r#"{"paging":{"enabled":false},"ips":["192.0.2.1"]}"#;
    assert_read(Source::default(), &[(unrelated, "192.0.2.1/32")]);
}
