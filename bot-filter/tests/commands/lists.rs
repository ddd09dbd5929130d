use lab::{ListServer, Outcome, Reply, Sandbox};
use serde_json::Value;

const WITH_PARENT: &str = r#"{"data":[
    {"prefix":"203.0.113.0/28","parent":{"prefix":"203.0.113.0/24"}},
    {"prefix":"203.0.113.32/28","parent":{"prefix":"203.0.113.0/24"}}]}"#;

/// What `lists` says of the one blocklist.
fn status(sandbox: &Sandbox, source: &str) -> Value {
    sandbox.configure(&format!("block = ['{source}']"));
    sandbox.json("lists")["lists"].as_array().unwrap().last().unwrap().clone()
}

/// Downloads `url` as the blocklist `feed`.
fn update(sandbox: &Sandbox, url: &str) -> Outcome {
    sandbox.configure(&format!("block = ['feed={url}']"));
    sandbox.cli("lists update feed")
}

/// The prefixes of `feed`, from its cache, since no command prints them.
fn cached(sandbox: &Sandbox) -> String {
    sandbox.read("state/lists/feed.list").lines().skip(1).collect::<Vec<_>>().join(" ")
}

fn serve(server: &ListServer, body: impl Into<Vec<u8>>) -> String {
    server.set("/list", Reply::ok(body))
}

#[test]
fn a_range_in_a_spreadsheet_covers_exactly_its_addresses() {
    let (sandbox, server) = (Sandbox::default(), ListServer::start());
    let sheet = "\u{feff}sep=;\r\nScrapers;;\r\nWho;From;To\r\nA;203.0.113.0;203.0.113.191\r\n";
    let utf16: Vec<u8> = sheet.encode_utf16().flat_map(u16::to_le_bytes).collect();
    update(&sandbox, &serve(&server, utf16)).success();
    assert_eq!(cached(&sandbox), "203.0.113.0/25 203.0.113.128/26");
}

#[test]
fn an_exception_in_a_blocklist_is_refused_with_its_file_and_line() {
    let sandbox = Sandbox::default();
    sandbox.write("rules.conf", "# Partners\nallow 203.0.113.9;\ndeny all;\n");
    sandbox.cli("lists --block rules.conf").fails_with("rules.conf: line 2: a blocklist cannot");
    sandbox.cli("lists --allow rules.conf").success();
}

#[test]
fn a_key_follows_the_name_of_a_file_unless_a_file_has_the_whole_name() {
    let sandbox = Sandbox::default();
    sandbox.write("bgp.json", WITH_PARENT);
    sandbox.cli("lists --block bgp.json").fails_with("#data.parent.prefix or #data.prefix");
    sandbox.cli("lists --block bgp.json#net").fails_with("no key \"net\"");
    for (source, prefixes) in [("bgp.json#prefix", 2), ("bgp.json#data.parent.prefix", 1)] {
        let list = status(&sandbox, source);
        assert!(list["name"] == "bgp" && list["prefixes"] == prefixes, "{list}");
    }
    sandbox.write("bgp.json#prefix", "192.0.2.1\n192.0.2.2\n192.0.2.3\n");
    assert_eq!(status(&sandbox, "bgp.json#prefix")["prefixes"], 3);
}

#[test]
fn a_copy_that_was_read_with_one_key_does_not_serve_another() {
    let (sandbox, server) = (Sandbox::default(), ListServer::start());
    let url = serve(&server, WITH_PARENT);
    update(&sandbox, &format!("{url}#prefix")).success();
    assert_eq!(cached(&sandbox), "203.0.113.0/28 203.0.113.32/28");
    assert!(server.requests()[0].starts_with("get /list http"));
    assert_eq!(status(&sandbox, &format!("feed={url}#prefix"))["origin"], "cache");
    assert!(status(&sandbox, &format!("feed={url}#parent.prefix"))["origin"].is_null());
}

mod corpus {
    use super::*;

    #[test]
    #[ignore = "needs the corpus"]
    fn every_list_from_the_field_gives_its_expected_result() {
        let ripestat = "192.0.2.0/24 203.0.113.0/25 203.0.113.128/26 2001:db8::/32";
        let cases = [
            ("ripestat.json", Ok(ripestat)),
            ("bgpview.json", Err("parent.prefix or #data.ipv4_prefixes.prefix")),
            ("bgpview.json#prefix", Ok("203.0.113.0/28")),
            ("abuseipdb.json", Ok("203.0.113.9/32 2001:db8::9/128")),
            ("spaced-slash.txt", Ok("198.51.100.0/24 203.0.113.0/24")),
            ("semicolons.txt", Err("line 1")),
            ("nginx-geo.conf", Err("line 2")),
            ("nginx-deny.conf", Ok("203.0.113.0/24")),
            ("netmask.txt", Ok("203.0.113.0/24")),
            ("list.txt.gz", Ok("203.0.113.0/24")),
        ];
        let rows = std::fs::read_to_string(lab::corpus("field/expected.tsv")).unwrap();
        for row in rows.lines().filter_map(|row| row.strip_prefix("lists/")) {
            let file = row.split('\t').next().unwrap();
            assert!(cases.iter().any(|(source, _)| *source == file), "{file} has no case here");
        }
        for (source, expected) in cases {
            let (sandbox, server) = (Sandbox::default(), ListServer::start());
            let (file, key) = source.split_at(source.find('#').unwrap_or(source.len()));
            let body = std::fs::read(lab::corpus(&format!("field/lists/{file}"))).unwrap();
            let outcome = update(&sandbox, &format!("{}{key}", serve(&server, body)));
            match expected {
                Ok(prefixes) => {
                    outcome.success();
                    assert_eq!(cached(&sandbox), prefixes, "{source}");
                }
                Err(message) => outcome.fails_with(message),
            }
        }
    }
}
