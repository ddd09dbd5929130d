//! The shapes of JSON that are read, and those that are refused.

use super::*;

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
            (PARENT, "#data.v4.parent.prefix or #data.v4.prefix"),
            (r#"[{"ip":"192.0.2.9","network":"192.0.2.0/24"}]"#, "#ip or #network"),
            (r#"{"allow":["192.0.2.1"],"deny":["192.0.2.9"]}"#, "#allow or #deny"),
            (r#"{"nets":["192.0.2.0/24"],"excluded":["192.0.2.9"]}"#, "#nets or #excluded"),
            (r#"{"a":{"asked":"192.0.0.0/8"},"b":["192.0.2.9"]}"#, "#a.asked or #b"),
            (r#"[{"start":{"ip":"192.0.2.1"},"end":{"ip":"192.0.2.9"}}]"#, "#end.ip"),
            (r#"{"error":"denied","ip":"192.0.2.1"}"#, "not in a list"),
            (r#"[["192.0.2.1","192.0.2.9"]]"#, "FIRST-LAST"),
            (r#"[["192.0.2.0",24]]"#, "write 192.0.2.0/24"),
            (r#"[{"network":"192.0.2.0","n":24}]"#, "write 192.0.2.0/24"),
            (r#"[{"start":"192.0.2.0","count":256}]"#, "other end is missing"),
            (r#"[{"ip":"192.0.2.0","size":256}]"#, "has a size"),
            (r#"[{"ip":"192.0.2.9","mask":24}]"#, "add #ip"),
            (r#"{"192.0.2.1":true,"192.0.2.2":false}"#, "exceptions"),
            (
                r#"[{"ip":"192.0.2.1","action":"block"},{"ip":"192.0.2.2","action":"allow"}]"#,
                "\"action\" sets",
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
            (r#"{"p":[{"ipv4Prefix":"192.0.2.0/33"}]}"#, "line 1, column 35: 33 is not"),
            (r#"{"p":[{"ipv4Prefix":"none"}]}"#, "is not an address"),
            (r#"["192.0.2.1","192.0.2"]"#, "is not an address"),
            (r#"[{"ip":"192.0.2.1, 192.0.2.2"}]"#, "is not an address"),
            (r#"["example.com","192.0.2.1"]"#, "is not an address"),
            (r#"[{"ip":"192.0.2.1"},{"ip":"<b>192.0.2.2</b>"}]"#, "is not an address"),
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
fn an_object_with_very_many_addresses_is_refused_at_once() {
    let members: Vec<_> = (0..50_000).map(|index| format!(r#""k{index}":"192.0.2.1""#)).collect();
    let body = format!("[{{{}}}]", members.join(","));
    assert!(outcome(&body, Source::default()).is_err_and(|error| error.contains("many addresses")));
}
