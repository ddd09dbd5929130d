//! Downloading, validating, caching and swapping lists.

use std::io::Write;

use lab::{
    Lab, ListServer, Process, Reply, Site, Traffic, UNVERIFIED_MARK, VERIFIED_MARK, eventually,
    google_format,
};

/// The fixture's first prefix, and `count - 1` more.
fn list(count: u32, salt: u32) -> String {
    let more = (1..count).map(|index| format!("\n2001:db8:{salt:x}:{:x}::/64", index * 2));
    google_format(&more.fold("192.0.2.0/27".to_owned(), |all, line| all + &line))
}

fn start(lab: &Lab, url: &str, options: &str) -> Process {
    lab.run(&format!("--iface web0 --unverified drop --list google-common={url} {options}"))
}

#[test]
#[ignore = "needs root"]
fn a_bad_download_never_replaces_a_good_list() {
    let (lab, server, _site) = (Lab::enter(), ListServer::start(), Site::open(443));
    let url = server.set("/list", Reply::ok(list(300, 1)));
    let mut daemon = start(&lab, &url, "");
    lab.cli("lists update google-common").success();
    for (body, cause) in [
        (r#"{"notice":"moved"}"#.into(), "no addresses"),
        (r#"{"prefixes":[]}"#.into(), "no addresses"),
        ("<html><h1>Error</h1></html>".into(), "web page"),
        (String::new(), "no addresses"),
        (list(300, 1)[..5000].into(), "not complete"),
        (google_format("0.0.0.0/0"), "wider"),
        (list(5, 1), "--force"),
    ] {
        server.set("/list", Reply::ok(body));
        lab.cli("lists update google-common").fails_with(cause);
        for origin in ["before the restart", "after the restart"] {
            let status = lab.list("google-common");
            assert!(
                status["prefixes"] == 300 && status["error"].as_str().unwrap().contains(cause),
                "{origin}: {status}"
            );
            assert!(lab.echoes("192.0.2.5", 443));
            drop(daemon);
            daemon = start(&lab, &url, "");
        }
    }
    assert_eq!(lab.list("google-common")["origin"], "cache");
    assert!(lab.is_dropped("203.0.113.9", 443));
    lab.cli("lists update google-common --force").success();
    let status = lab.list("google-common");
    assert!(status["prefixes"] == 5 && status["error"].is_null() && status["origin"] == "download");
}

#[test]
#[ignore = "needs root"]
fn a_half_written_file_never_replaces_a_good_list() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let lines: Vec<_> = (1..=20).map(|host| format!("203.0.113.{host}\n")).collect();
    let first_lines = |count| lines[..count].concat();
    let whole = first_lines(20);
    let path = lab.write("friends", &whole);
    let _daemon = lab.listen("--iface web0 --no-dns --block 203.0.113.0/24 --allow friends");
    let is_whole = || lab.list("friends")["prefixes"] == 20 && lab.echoes("203.0.113.20", 443);
    for (body, cause) in [
        (&whole[..whole.find("203.0.113.19").unwrap() + 11], "no line end"),
        (&first_lines(3), "3 entries would replace 20"),
        ("", "--force"),
    ] {
        lab.write("friends", body);
        lab.cli("lists update friends").fails_with(cause);
        assert!(is_whole(), "{cause}");
    }

    lab.write("friends", first_lines(15));
    std::thread::scope(|scope| {
        let update = scope.spawn(|| lab.cli("lists update friends"));
        let mut file = std::fs::File::options().append(true).open(&path).unwrap();
        while !update.is_finished() {
            file.write_all(b"\n").unwrap();
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        update.join().unwrap().fails_with("still being written");
    });
    assert!(is_whole());

    lab.cli("lists update friends").success();
    assert_eq!(lab.list("friends")["prefixes"], 15);
    lab.write("friends", first_lines(1));
    lab.cli("lists update friends --force").success();
    lab.write("friends", "");
    lab.cli("reload").success();
    assert!(lab.is_dropped("203.0.113.1", 443));
}

#[test]
#[ignore = "needs root"]
fn ordinary_changes_are_accepted() {
    let (lab, server) = (Lab::enter(), ListServer::start());
    let _daemon = start(&lab, &server.set("/list", Reply::ok(list(26, 1))), "");
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(list(17, 3).as_bytes()).unwrap();
    let moved = server.set("/moved", Reply::ok(list(16, 2)));
    for (reply, prefixes) in [
        (Reply::ok(list(26, 1).replacen('{', r#"{"extra":[1,{"a":null}],"#, 1)), 26),
        (Reply::ok(list(14, 1)), 14),
        (Reply::Whole(format!("301 Moved\r\nLocation: {moved}"), Vec::new()), 16),
        (
            Reply::Whole(
                "200 OK\r\nContent-Encoding: gzip\r\nETag: \"v7\"".into(),
                zipped.finish().unwrap(),
            ),
            17,
        ),
        (Reply::Whole("304 Not Modified".into(), Vec::new()), 17),
    ] {
        server.set("/list", reply);
        lab.cli("lists update google-common").success();
        assert_eq!(lab.list("google-common")["prefixes"], prefixes);
    }
    let last = server.requests().pop().unwrap();
    assert!(
        last.contains("if-none-match: \"v7\"") && last.contains("user-agent: bot-filter/"),
        "{last}"
    );
}

#[test]
#[ignore = "needs root"]
fn drop_only_tags_until_the_list_has_arrived() {
    let (lab, server, _site) = (Lab::enter(), ListServer::start(), Site::open(443));
    let daemon = start(
        &lab,
        &server.set("/list", Reply::Whole("503 Busy".into(), Vec::new())),
        "--refresh 1s",
    );
    assert_eq!(lab.list("google-common")["origin"], "built-in");
    assert_eq!(
        [lab.visit("66.249.66.1", 443), lab.visit("203.0.113.9", 443)],
        [VERIFIED_MARK, UNVERIFIED_MARK]
    );
    assert!(daemon.log().contains("only tags until"));
    server.set("/list", Reply::ok(list(1, 0)));
    eventually("the retry", || lab.json("status")["unverified"] == "drop");
    assert!(lab.is_dropped("203.0.113.9", 443));
}

#[test]
#[ignore = "needs root"]
fn a_thousand_refreshes_lose_no_packet() {
    let (lab, server, _site) = (Lab::enter(), ListServer::start(), Site::open(443));
    let _daemon = start(&lab, &server.set("/list", Reply::ok(list(9, 0))), "");
    lab.cli("lists update google-common").success();
    let first = lab.json("status")["interfaces"][0]["program_id"].as_u64().unwrap();
    Traffic { lab: &lab, permitted: "192.0.2.5", refused: "203.0.113.9" }.during(|| {
        for round in 1..=1000 {
            server.set("/list", Reply::ok(list(9, round)));
            lab.cli("lists update google-common").success();
        }
    });
    assert!(lab.json("status")["interfaces"][0]["program_id"].as_u64().unwrap() >= first + 1000);
}

#[test]
#[ignore = "needs root"]
fn limits_end_a_silent_or_endless_download_while_filtering_goes_on() {
    let (lab, server, _site) = (Lab::enter(), ListServer::start(), Site::open(443));
    let (silent, endless) =
        (server.set("/silent", Reply::Silence), server.set("/endless", Reply::Endless));
    let url = server.set("/list", Reply::ok(list(3, 0)));
    let _daemon = start(&lab, &url, &format!("--list bing={silent} --block {endless}"));
    lab.cli("lists update google-common").success();
    assert!(lab.list("bing")["error"].is_null(), "one list waited for another");
    Traffic { lab: &lab, permitted: "192.0.2.5", refused: "203.0.113.9" }.during(|| {
        for (name, cause) in [("endless", "128 MiB"), ("bing", "60 s")] {
            eventually(cause, || {
                std::thread::sleep(std::time::Duration::from_millis(500));
                lab.list(name)["error"].as_str().is_some_and(|error| error.contains(cause))
            });
        }
    });
}

#[test]
#[ignore = "needs root"]
fn downloads_go_through_the_https_proxy() {
    let (lab, proxy) = (Lab::enter(), ListServer::start());
    let mut update = lab.command("lists update bing");
    lab::Outcome::of(update.env("HTTPS_PROXY", proxy.set("/", Reply::Silence)), b"")
        .fails_with("bing");
    assert!(proxy.requests()[0].starts_with("connect www.bing.com:443"));
}

#[test]
#[ignore = "needs root"]
fn a_failed_download_or_look_up_blocks_nobody_whom_it_might_have_spared() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let status = |agent| lab::http::check("203.0.113.9", agent, &[]).status;
    let daemon =
        lab.listen("--iface web0 --block 203.0.113.0/24 --unverified limit --trusted-proxy fastly");
    assert!(
        lab.echoes("203.0.113.9", 443)
            && status(lab::BROWSER) == 200
            && lab.json("status")["unverified"] == "tag"
    );
    drop(daemon);
    let _daemon = lab.listen("--block 203.0.113.0/24");
    assert_eq!([lab::BROWSER, "YandexBot/3.0", "GPTBot/1.2"].map(status), [403, 429, 429]);
    lab.cli("ban 203.0.113.9").success();
    assert_eq!(lab.json("why 203.0.113.9")["undo"], "bot-filter allow 203.0.113.9");
}

#[test]
#[ignore = "needs root"]
fn a_long_list_of_json_lines_is_read() {
    let lab = Lab::enter();
    let line = |number: u32| {
        format!("{{\"cidr\":\"{}/32\"}}", std::net::Ipv4Addr::from(0x0b00_0000 + number))
    };
    lab.write("feed", (0..300_000).map(line).collect::<Vec<_>>().join("\n"));
    let _daemon = lab.listen("--block feed");
    assert_eq!(lab.list("feed")["prefixes"], 300_000);
}
