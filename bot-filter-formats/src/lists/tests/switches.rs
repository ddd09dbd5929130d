//! A true/false field that differs between entries, whatever it is called.

use super::*;

const BOTH: &str = "192.0.2.1/32 192.0.2.9/32";

#[test]
fn a_column_that_differs_is_refused_until_the_addresses_are_named() {
    for (usual, other) in [
        ("true", "false"),
        ("FALSE", "TRUE"),
        ("WAHR", "FALSCH"),
        ("Yes", "no"),
        ("Y", "N"),
        ("1", "0.0"),
        ("", "X"),
        ("", "0"),
        ("Active", "Disabled"),
        ("block", "allow"),
    ] {
        for (heading, label, line) in
            [("ip,blocked\n", "blocked", 3), ("ip,gesperrt\n", "gesperrt", 3), ("", "2", 2)]
        {
            let list = |last| format!("{heading}192.0.2.1,{usual}\n192.0.2.9,{last}\n");
            let refusal = format!("{label:?} sets 192.0.2.9/32 in line {line} apart");
            assert_read(Source::default(), &[(&list(usual), BOTH)]);
            assert_refused(Source::default(), &[(&list(other), &refusal), (&list(other), "#KEY")]);
            assert_read(key("1"), &[(&list(other), BOTH)]);
        }
    }
    let with_third_value = "ip,bad\n192.0.2.1,true\n192.0.2.5,n/a\n192.0.2.9,false";
    assert_refused(
        Source::default(),
        &[(with_third_value, "apart"), ("192.0.2.1 yes\n192.0.2.9 no", "apart")],
    );
}

#[test]
fn a_key_that_differs_is_refused_until_the_addresses_are_named() {
    for (body, name) in [
        (
            r#"[{"ip":"192.0.2.1","isWhitelisted":false},{"ip":"192.0.2.9","isWhitelisted":true}]"#,
            "ip",
        ),
        (
            r#"[{"ip":"192.0.2.1","isWhitelisted":null},{"ip":"192.0.2.9","isWhitelisted":true}]"#,
            "ip",
        ),
        (r#"[{"ip":"192.0.2.1"},{"ip":"192.0.2.9","wanted":false}]"#, "ip"),
        (r#"{"a":[{"ip":"192.0.2.1","live":1},{"live":0,"ip":"192.0.2.9"}]}"#, "a.ip"),
        (r#"[{"ips":["192.0.2.1"]},{"paused":"Yes","ips":["192.0.2.9"]}]"#, "ips"),
        (r#"[{"ip":"192.0.2.1"},{"ip":"192.0.2.9","status":"inactive"}]"#, "ip"),
        (r#"[{"ip":"192.0.2.1","is":{"bad":true}},{"ip":"192.0.2.9","is":{"bad":false}}]"#, "ip"),
        ("{\"ip\":\"192.0.2.1\",\"bad\":true}\n{\"ip\":\"192.0.2.9\",\"bad\":false}", "ip"),
        (r#"[["192.0.2.1",true],["192.0.2.9",false]]"#, "1"),
        (r#"{"192.0.2.1":true,"192.0.2.9":false}"#, "*"),
        (r#"{"192.0.2.1":{"bad":true},"192.0.2.9":{"bad":false}}"#, "*"),
    ] {
        assert_refused(Source::default(), &[(body, "sets 192.0.2.9/32 apart")]);
        assert_read(key(name), &[(body, BOTH)]);
    }
    let apart = r#"{"enabled":["192.0.2.1"],"disabled":["192.0.2.9"]}"#;
    assert_refused(Source::default(), &[(apart, "#enabled or #disabled")]);
}

#[test]
fn counts_countries_and_prose_are_no_switches() {
    for body in [
        "ip,hits\n192.0.2.1,7\n192.0.2.9,0",
        "ip,country\n192.0.2.1,SE\n192.0.2.9,NO",
        "192.0.2.1 blocked for spam\n192.0.2.9 no reason given",
        "192.0.2.1 blocked\n192.0.2.9",
        r#"{"ok":true,"paging":{"more":false},"ips":["192.0.2.1","192.0.2.9"]}"#,
        r#"{"ips":["192.0.2.1","192.0.2.9"],"users":[{"admin":true},{"admin":false}]}"#,
    ] {
        assert_read(Source::default(), &[(body, BOTH)]);
    }
    let counts = "192.0.2.1\t0\n192.0.2.9\t1\n192.0.2.11\t2";
    assert_read(Source::default(), &[(counts, &format!("{BOTH} 192.0.2.11/32"))]);
}
