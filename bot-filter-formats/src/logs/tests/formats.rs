//! Whole lines give the request that was made.

use super::samples::*;
use crate::logs::{Blocks, FormatName, Reader, Unreadable, lines};

#[test]
fn every_known_format_gives_the_same_request() {
    for (name, log) in known_logs() {
        assert_usual(&only(None, &log), &log);
        assert_eq!(detect(None, &log).name().as_deref(), Some(name), "{log}");
        assert_usual(&only(Some(name), &log), &log);
    }
}

#[test]
fn wrappers_come_off_before_any_format() {
    let json = r#"{"ip":"192.0.2.5","ts":1431857103,"uri":"/a?b=1","status":200,"size":7,"agent":"Bot/1 (x)"}"#;
    let custom = r#"%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i""#;
    for (format, line) in [(None, combined()), (Some(custom), combined()), (None, json.into())] {
        let inside = serde_json::to_string(&format!("{line}\n")).unwrap();
        for log in [
            format!(r#"{{"log":{inside},"stream":"stdout","time":"2026-01-01T00:00:00Z"}}"#),
            format!(r#"{{"_PID":"7","MESSAGE":{inside}}}"#),
            format!("2026-01-01T00:00:00.1+01:00 stdout F {line}"),
            format!("May  7 10:05:03 10.0.0.1 nginx[7]: {line}"),
            format!("2026-01-01T00:00:00+00:00 web1 nginx: {line}"),
            format!("<134>1 2026-01-01T00:00:00Z web1 nginx 7 - - {line}"),
            format!("web-1  | 2026-01-01T00:00:00Z {line}"),
            format!("\x1b[36mweb_1 |\x1b[0m {line}"),
            format!("\"{}\"", line.replace('"', "\"\"")),
            format!("\0\0\u{feff}  {line}\r"),
        ] {
            assert_usual(&only(format, &log), &log);
        }
    }
    assert_usual(&only(None, &format!("\"{}\"", combined())), "in quotes");
}

#[test]
fn a_server_s_own_text_is_a_format() {
    for (format, log) in custom_logs() {
        assert_usual(&only(Some(format), &log), &log);
    }
    for (format, cause) in [
        ("$status $http_user_agent", "no client address"),
        ("$remote_addr$status", "nothing stands between"),
        ("combned", "combined"),
    ] {
        let error = format.parse::<FormatName>().unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}

#[test]
fn a_sample_with_two_readings_is_not_read_and_each_suggestion_fits() {
    let tail = format!(r#"{MIDDLE} "-" "{AGENT}""#);
    for (log, right_suggestion) in [
        (format!("66.249.66.1, 203.0.113.9 192.0.2.5 - - {tail}"), 1),
        (format!("192.0.2.5 66.249.66.1 - - {tail}"), 0),
        (format!("66.249.66.1 192.0.2.5:51234 - - {tail}"), 1),
        (format!("192.0.2.5 (66.249.66.1, 10.0.0.1) - - {tail}"), 0),
        (format!("\"66.249.66.1\" 192.0.2.5 - - {tail}"), 1),
        (format!("66.249.66.1 - 192.0.2.5 {tail}"), 1),
        (format!(r#"192.0.2.5 - - {MIDDLE} "example.com" "-" "{AGENT}""#), 0),
        (format!(r#"192.0.2.5 - - {MIDDLE} "{AGENT}" "https://example.com/" 0.1"#), 0),
    ] {
        assert!(read(None, &log).iter().all(Result::is_err), "{log}");
        let doubt = detect(None, &log).doubt().expect(&log);
        let suggestions: Vec<&str> = doubt.split("--format '").skip(1).collect();
        let format = suggestions[right_suggestion].trim().trim_end_matches('\'');
        assert_usual(&only(Some(format), &log), &doubt);
    }
}

#[test]
fn a_header_cannot_pose_as_the_client() {
    let format = r#"%{X-Forwarded-For}i %h %l %u %t "%r" %>s %b"#;
    let forged = format!("x 66.249.66.1 - y 203.0.113.9 - - {MIDDLE}");
    assert_eq!(read(Some(format), &forged), [Err(Unreadable::Ambiguous)]);
    let honest = only(Some(format), &format!("66.249.66.1, 10.0.0.1 192.0.2.5 - a user {MIDDLE}"));
    assert_eq!(&*honest.forwarded_for, b"66.249.66.1, 10.0.0.1");

    let envoy = r#"[2015-05-17T10:05:03Z] "GET / HTTP/2" 200 - 0 7 1 - "66.249.66.1" "x, 203.0.113.9" "ua" "id" "h" "u""#;
    assert_eq!(read(None, envoy), [Err(Unreadable::Ambiguous)]);
    let caddy = r#"{"request":{"remote_ip":"10.0.0.1","headers":{"X-Forwarded-For":["66.249.66.1","203.0.113.9"]}}}"#;
    assert_eq!(&*only(None, caddy).forwarded_for, b"66.249.66.1,203.0.113.9");
}

#[test]
fn the_last_group_of_an_haproxy_client_is_its_port() {
    let line = r#"2001:db8::1:80 [17/May/2015:10:05:03.000] in b/s 0/0 200 7 - - ---- 1/1 0/0 "GET / HTTP/1.1""#;
    assert_eq!(only(None, line).peer.to_string(), "2001:db8::1");
}

#[test]
fn escapes_give_back_the_bytes_that_were_sent() {
    for written in [r"a\x22\x5C\xC3\xA9\xF0\x9F\x98\x80", r#"a\"\\\xc3\xa9\ud83d\ude00"#] {
        let record = only(None, &format!(r#"192.0.2.5 - - {MIDDLE} "-" "{written}""#));
        assert_eq!(&*record.agent, "a\"\\é😀".as_bytes());
    }
}

#[test]
fn blocks_end_at_line_ends_and_a_long_line_costs_only_itself() {
    let usual = combined() + "\n";
    let log = [usual.repeat(9000), "x".repeat(3 << 20), "\n".into(), usual.repeat(9000)].concat();
    let blocks: Vec<Vec<u8>> = Blocks::new(std::io::Cursor::new(log)).collect();
    assert!(blocks.len() > 2 && blocks.iter().all(|block| block.len() < 2 << 20));
    let format = detect(None, &usual);
    let mut reader = Reader::new(&format);
    let causes =
        blocks.iter().flat_map(|block| lines(block)).map(|line| reader.read(line).unwrap().err());
    let causes: Vec<Option<Unreadable>> = causes.collect();
    assert_eq!(causes.len(), 18_001);
    assert_eq!(causes.into_iter().flatten().collect::<Vec<_>>(), [Unreadable::TooLong]);
}

#[test]
fn a_record_says_whether_its_line_names_a_user() {
    for (format, log, nobody) in [
        (None, format!("192.0.2.5 - USER {MIDDLE}"), "-"),
        (None, format!(r#"a.test:80 192.0.2.5 - USER {MIDDLE} "-" "-""#), "\"\""),
        (None, format!(r#"192.0.2.5 - USER {MIDDLE} "-" "-" 9 "a@file" "http://b" 3ms"#), "-"),
        (Some("%u|%h"), "USER|192.0.2.5".into(), "-"),
        (None, r#"{"request":{"remote_ip":"192.0.2.5"},"user_id":"USER"}"#.into(), ""),
        (None, r#"{"ClientHost":"192.0.2.5","ClientUsername":"USER"}"#.into(), "-"),
        (None, "#Fields: cs-username c-ip\nUSER 192.0.2.5".into(), "-"),
    ] {
        assert!(only(format, &log.replace("USER", "ann")).has_user, "{log}");
        assert!(!only(format, &log.replace("USER", nobody)).has_user, "{log}");
    }
}

#[test]
fn the_chain_starts_at_the_tcp_peer_whatever_the_server_calls_the_client() {
    for log in [
        r#"{"request":{"remote_ip":"10.0.0.1","client_ip":"66.249.66.1","headers":{"X-Forwarded-For":["66.249.66.1"," 192.0.2.5"]}}}"#,
        r#"{"ClientAddr":"10.0.0.1:4000","ClientHost":"66.249.66.1, 192.0.2.5"}"#,
        r#"{"downstream_remote_address":"66.249.66.1:0","downstream_direct_remote_address":"10.0.0.1:4000","x_forwarded_for":"66.249.66.1, 192.0.2.5"}"#,
        r#"{"client_ip":"66.249.66.1","remote_ip":"10.0.0.1","x_forwarded_for":"66.249.66.1, 192.0.2.5"}"#,
        "#Fields: c-ip X-Forwarded-For\n10.0.0.1 66.249.66.1,+192.0.2.5",
    ] {
        let record = only(None, log);
        assert_eq!(record.peer.to_string(), "10.0.0.1", "{log}");
        assert_eq!(&*record.forwarded_for, b"66.249.66.1, 192.0.2.5", "{log}");
    }
    for (written, host) in [("192.0.2.5", "192.0.2.5"), ("[2001:db8::1]", "2001:db8::1")] {
        let direct =
            only(None, &format!(r#"{{"ClientAddr":"{written}:9","ClientHost":"{host}"}}"#));
        assert_eq!((&*direct.peer.to_string(), &*direct.forwarded_for), (host, &b""[..]));
    }
}

#[test]
fn a_server_s_messages_about_a_request_are_not_requests() {
    let caddy =
        |logger| format!(r#"{{"logger":"{logger}","request":{{"remote_ip":"192.0.2.5"}}}}"#);
    assert!(read(None, &caddy("http.log.access.log0"))[0].is_ok());
    let nginx = format!(r#"2026/01/01 10:00:00 [error] 7#7: *1 open() "/x {}" failed"#, combined());
    let prefixes = ["", "[NGINX.ERROR] ", "2026-01-01T00:00:00Z stderr F ", "web | ", "h nginx: "];
    let errors = prefixes.map(|prefix| format!("{prefix}{nginx}"));
    for log in
        errors.into_iter().chain(["http.log.error", "http.handlers.reverse_proxy"].map(caddy))
    {
        assert_eq!(read(None, &log), [Err(Unreadable::NotARequest)], "{log}");
    }
}

#[test]
fn a_wrapper_gives_the_zone_or_the_time_that_a_line_lacks() {
    let haproxy = |clock: &str| {
        format!(
            r#"192.0.2.5:9 [17/May/2015:{clock}.000] in b/s 0/0 200 7 - - ---- 1/1 0/0 "GET /""#
        )
    };
    let quoted = |line: &str| serde_json::to_string(line).unwrap();
    let (west, timeless) = (haproxy("05:05:03"), r#"{"ip":"192.0.2.5"}"#);
    for log in [
        format!("2015-05-17T05:05:04.1-05:00 h haproxy[7]: {west}"),
        format!("<134>2015-05-17T05:05:02-0500 h haproxy[7]: {west}"),
        format!("<134>1 2015-05-17T07:12:00-05:00 h haproxy 7 - - {west}"),
        format!("2015-05-17T10:09:00Z stdout F {west}"),
        format!("2015-05-17T12:09:00+02:00 stdout F {}", haproxy("10:05:03")),
        format!("2015-05-17T10:05:04Z stdout F {}", haproxy("15:50:03")),
        format!(r#"{{"log":{},"time":"2015-05-17T10:05:04Z"}}"#, quoted(&west)),
        format!(r#"{{"MESSAGE":{},"__REALTIME_TIMESTAMP":"{SECOND}900000"}}"#, quoted(&west)),
        format!("2015-05-17T12:05:03+02:00 h app: {timeless}"),
        format!(r#"{{"log":{},"time":"2015-05-17T10:05:03Z"}}"#, quoted(timeless)),
    ] {
        let record = only(None, &log);
        assert_eq!(
            (record.time.unwrap().as_second(), record.parts.lacks_a_zone()),
            (SECOND, false),
            "{log}"
        );
    }
    assert!(only(None, &format!("May 17 05:05:03 h haproxy[7]: {west}")).parts.lacks_a_zone());
}

#[test]
fn a_json_array_is_read_entry_by_entry() {
    let entry = serde_json::json!({"ip": "192.0.2.5", "agent": "a \"}], {\\", "more": [{"a": 1}]});
    let entries = vec![&entry; 10_000];
    for log in [
        serde_json::to_string_pretty(&entries).unwrap(),
        serde_json::to_string(&entries).unwrap(),
        format!("{entry:#}\n").repeat(entries.len()),
    ] {
        let blocks: Vec<Vec<u8>> = Blocks::new(std::io::Cursor::new(log)).collect();
        assert!(blocks.len() > 1);
        let records = read(None, str::from_utf8(&blocks.concat()).unwrap());
        assert_eq!(records.len(), entries.len());
        assert!(records.into_iter().all(|record| *record.unwrap().agent == *b"a \"}], {\\"));
    }
    assert_eq!(Blocks::new(&b"[]\n"[..]).flatten().filter(|byte| *byte != b'\n').count(), 0);
}

#[test]
fn thinning_a_sample_of_plain_lines_loses_no_odd_line_and_no_doubt() {
    let plain =
        "192.0.2.5 - - [17/May/2015:12:05:03 +0200] \"GET / HTTP/1.1\" 200 7 \"-\" \"Bot/1\"\n";
    let detect = |log: String| detect(None, &log);
    let with_a_host = format!("example.com:443 {plain}");
    let format = detect([&*plain.repeat(777), &with_a_host, &plain.repeat(1000)].concat());
    let record = Reader::new(&format).read(with_a_host.trim_end().as_bytes()).unwrap().unwrap();
    assert!(record.host.starts_with(b"example.com"));

    let swapped = plain.replace("\"-\" \"Bot/1\"", "\"Mozilla/5.0 (X11; Linux x86_64)\" \"-\"");
    assert!(detect(swapped.repeat(2000)).doubt().is_some());
}
