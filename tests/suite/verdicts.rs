//! What the real daemon does while its evidence is old or missing, and how `why` explains it.

use lab::{
    BROWSER, GOOGLEBOT, Lab, ListServer, Reply, Site,
    dns_server::{DnsServer, SILENT},
    eventually,
    http::{CHECKS, check},
    sh,
};

#[test]
#[ignore = "needs root"]
fn a_miss_in_an_old_copy_fetches_the_list_once_and_accuses_nobody_meanwhile() {
    let (lab, server) = (Lab::enter(), ListServer::start());
    let list = |prefixes: &str| Reply::Whole("200 OK\r\nETag: \"1\"".into(), prefixes.into());
    let url = server.set("/list", list("198.51.100.1"));
    let clock = lab.write("clock", "+0");
    let mut command =
        lab.command(&format!("run --listen {CHECKS} --no-dns --list openai-gptbot={url}"));
    command
        .env("LD_PRELOAD", sh("faketime now printenv LD_PRELOAD").trim())
        .env("FAKETIME_TIMESTAMP_FILE", &clock);
    let mut daemon =
        lab.spawn(command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1"));
    daemon.wait_for_log("refreshed list=\"openai-gptbot\"");
    let verdict = |address| check(address, "GPTBot/1.2", &[]).outcome().1.to_owned();
    assert_eq!((&*verdict("203.0.113.9"), server.requests().len()), ("impostor", 1));

    server.set("/list", list("198.51.100.1\n198.51.100.2"));
    std::fs::rename(lab.write("later", "+16m"), &clock).unwrap();
    eventually("the new address", || {
        let verdict = verdict("198.51.100.2");
        assert_ne!(verdict, "impostor");
        verdict == "verified"
    });
    assert_eq!(verdict("203.0.113.9"), "impostor");
    let requests = server.requests();
    assert!(requests.len() == 2 && requests[1].contains("if-none-match"), "{requests:?}");
}

#[test]
#[ignore = "needs root"]
fn a_lists_local_parts_count_before_its_download_in_any_order() {
    let (lab, _site) = (Lab::enter(), Site::open(443));
    let url = "http://127.0.0.1:1/allow.txt";
    for options in [
        format!("--allow {url} --allow 203.0.113.9"),
        format!("--allow 203.0.113.9 --allow {url}"),
        format!("--allow own={url},own=own.txt"),
    ] {
        lab.write("own.txt", "203.0.113.9");
        let _daemon = lab.listen(&format!("--iface web0 --no-dns {options}"));
        lab.cli("ban 203.0.113.0/24").success();
        let statuses =
            || ["203.0.113.9", "203.0.113.8"].map(|address| check(address, BROWSER, &[]).status);
        assert_eq!(statuses(), [200, 403], "{options}");
        assert!(lab.echoes("203.0.113.9", 443) && lab.is_udp_dropped("203.0.113.8", 443));
        if options.contains("own.txt") {
            lab.write("own.txt", "203.0.113.8");
            lab.cli("reload").success();
            assert_eq!(statuses(), [403, 200]);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_blocked_claim_in_doubt_is_told_to_come_back() {
    let lab = Lab::enter();
    let _dns = DnsServer::start(&lab, &[]);
    let _daemon = lab.listen("--block 203.0.113.0/24");
    for agent in [GOOGLEBOT, "GPTBot/1.2"] {
        let answer = check(SILENT, agent, &[]);
        assert_eq!(
            (answer.outcome(), answer.header("retry-after")),
            ((429, "unknown"), Some("30"))
        );
    }
    assert_eq!(check(SILENT, BROWSER, &[]).status, 403);
    let why = lab.cli(&format!("why {SILENT} --user-agent GPTBot")).success();
    assert!(why.contains("its claim is in doubt"), "{why}");
}

#[test]
#[ignore = "needs root"]
fn why_judges_the_claim_on_record_and_names_the_key_to_change() {
    let lab = Lab::enter();
    let options = "--no-dns --ban-impostors --ban-after 1 --list openai-gptbot=198.51.100.9 \
                   --policy 'ai-training=refuse,search=limit 1/h'";
    let mut daemon = lab.listen(options);
    check("203.0.113.9", GOOGLEBOT, &[]);
    daemon.wait_for_log("banned");
    let banned = lab.json("why 203.0.113.9");
    assert!(banned["verdict"] == "impostor" && banned["crawler"] == "googlebot", "{banned}");
    assert_eq!(banned["undo"], "bot-filter unban 203.0.113.9/32");

    assert_eq!(check("198.51.100.9", "GPTBot/1.2", &[]).status, 403);
    let refused = lab.cli("why 198.51.100.9").success();
    for words in
        ["verified gptbot", "refused by the policy for ai-training", "`ai-training = \"allow\"`"]
    {
        assert!(refused.contains(words), "{words} in {refused}");
    }
    let limited = || lab.json("why 192.0.2.5 --user-agent Googlebot");
    assert!(limited()["blocked"] == false && limited()["undo"].is_null(), "{}", limited());
    assert_eq!(check("192.0.2.5", GOOGLEBOT, &[]).status, 200, "why used up the limit");
    assert!(limited()["undo"].as_str().unwrap().contains("the limit on `search`"));

    drop(daemon);
    let _daemon = lab.listen(options);
    assert_eq!(lab.json("why 203.0.113.9")["verdict"], "impostor");
    assert_eq!(lab.cli("why 198.51.100.9").success(), refused);
    let unknown = lab.json("why 198.51.100.10");
    let since = &unknown["records_since"].as_str().unwrap()[.."2026-01-01T00:00".len()];
    assert!(unknown["summary"].as_str().unwrap().contains(&format!("records since {since}")));
}

#[test]
#[ignore = "needs root"]
fn a_hosts_policy_holds_there_alone_and_why_names_its_table() {
    let lab = Lab::enter();
    let policy = |action| format!("[policy.'git.example.org']\nai-training = '{action}'");
    lab.configure(&policy("refuse"));
    let _daemon = lab.listen("--no-dns --list openai-gptbot=198.51.100.9");
    let why = |more: &str| lab.cli(&format!("why 198.51.100.9 {more}")).success();
    let elsewhere = why("--user-agent GPTBot");
    assert!(
        elsewhere.contains("On git.example.org, the policy for gptbot is `refuse`"),
        "{elsewhere}"
    );
    assert!(why("--user-agent GPTBot --host git.example.org").contains("is blocked by"));

    let get =
        |host| check("198.51.100.9", "GPTBot/1.2", &[&format!("X-Forwarded-Host: {host}")]).status;
    assert_eq!(["blog.example.org", "Git.example.org:443"].map(get), [200, 403]);
    assert!(
        why("").contains("`ai-training = \"allow\"` under [policy.\"git.example.org\"]"),
        "{}",
        why("")
    );
    assert!(why("--host blog.example.org").contains("is not blocked: bot-filter is not the cause"));

    lab.configure(&policy("allow"));
    lab.cli("reload").success();
    assert!(!why("").contains("To undo") && why("").contains("was refused"), "{}", why(""));
}
