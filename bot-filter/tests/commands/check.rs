use lab::{BROWSER, GOOGLEBOT, Sandbox};

fn check(sandbox: &Sandbox, address: &str, agent: &str, options: &str) -> (String, i32) {
    let outcome = sandbox.cli(&format!(
        "check {address} --user-agent '{agent}' --offline --no-dns --json {options}"
    ));
    (outcome.json()["verdict"].as_str().unwrap().into(), outcome.code)
}

#[test]
fn each_claim_is_judged_by_its_own_crawlers_lists() {
    let sandbox = Sandbox::default();
    let lists = "--list bing=198.51.100.1 --list google-special=198.51.100.2 --list google-customer-fetchers=198.51.100.3 --allow 198.51.100.4";
    for (address, agent, verdict, code) in [
        ("192.0.2.5", GOOGLEBOT, "verified", 0),
        ("[::FFFF:192.0.2.5]:443", GOOGLEBOT, "verified", 0),
        ("2001:DB8:10::1", "Mozilla/5.0 (compatible; Google-InspectionTool/1.0)", "verified", 0),
        ("198.51.100.2", "AdsBot-Google (+http://www.google.com/adsbot.html)", "verified", 0),
        ("198.51.100.1", "Googlebot/2.1 bingbot/2.0", "verified", 0),
        ("192.0.2.32", GOOGLEBOT, "impostor", 1),
        ("198.51.100.1", GOOGLEBOT, "impostor", 1),
        ("198.51.100.3", GOOGLEBOT, "impostor", 1),
        ("203.0.113.9", "Twitterbot/1.0 Googlebot/2.1", "impostor", 1),
        ("198.51.100.4", GOOGLEBOT, "exempt", 0),
        ("192.0.2.5", BROWSER, "none", 0),
        ("172.17.0.1", GOOGLEBOT, "unknown", 3),
        ("104.16.0.1", GOOGLEBOT, "unknown", 3),
        ("203.0.113.9", "GPTBot/1.2", "unknown", 3),
        ("203.0.113.9", "YandexBot/3.0", "unknown", 3),
        ("203.0.113.9", "Bytespider", "unknown", 3),
    ] {
        assert_eq!(
            check(&sandbox, address, agent, lists),
            (verdict.into(), code),
            "{address} {agent}"
        );
    }
}

#[test]
fn the_built_in_list_verifies_but_makes_nobody_an_impostor() {
    let sandbox = Sandbox::default();
    sandbox.write("config.toml", "");
    assert_eq!(check(&sandbox, "66.249.66.1", GOOGLEBOT, "").0, "verified");
    assert_eq!(check(&sandbox, "203.0.113.9", GOOGLEBOT, "").0, "unknown");
}

#[test]
fn a_trusted_cdn_with_no_list_yet_makes_nobody_an_impostor() {
    assert_eq!(
        check(&Sandbox::default(), "203.0.113.9", GOOGLEBOT, "--trusted-proxy Fastly").0,
        "unknown"
    );
}

#[test]
fn with_no_user_agent_the_address_is_identified() {
    let sandbox = Sandbox::default();
    let report = sandbox.cli("check 192.0.2.5 --offline --no-dns").success();
    assert!(
        report.contains("verified googlebot")
            && report.contains("google-common holds 192.0.2.0/27"),
        "{report}"
    );
    assert_eq!(sandbox.cli("check 203.0.113.9 --offline --no-dns").code, 1);
    sandbox.cli("check example.com").fails_with("not an address");
}

#[test]
fn the_catalog_can_be_extended_and_overridden() {
    let sandbox = Sandbox::default();
    sandbox.configure(
        "[catalog]\nlists.mine.sources = ['198.51.100.0/24']\ncrawlers.MyBot.lists = ['mine']\ncrawlers.GOOGLEBOT.lists = ['mine']",
    );
    for agent in ["MyBot/1", GOOGLEBOT, "Googlebot-Image/1.0"] {
        assert_eq!(check(&sandbox, "198.51.100.7", agent, "").0, "verified", "{agent}");
    }
    assert!(sandbox.cli("crawlers").success().contains("mybot"));
}
