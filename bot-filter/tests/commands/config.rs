use lab::{Outcome, Sandbox};

#[test]
fn a_mistake_is_named_with_its_fix() {
    let sandbox = Sandbox::default();
    for (toml, cause) in [
        ("\nunverifed = 'drop'", "line 3"),
        ("unverified = 'reject'", "tag, pass, drop, limit"),
        ("ports = ['tcp/70000']", "1 to 65535"),
        ("allow = ['192.0.2.300']", "not an address"),
        ("verified = ['gogle']", "google-common"),
        ("block = ['absent.txt']", "absent.txt"),
        ("trusted-proxy = ['cloudfare']", "did you mean cloudflare?"),
        ("[policy]\nban-impostors = true", "move it above the first table"),
        ("mark-mask = '0x1'", "two bits"),
        ("site = 'example.com'", "in [brackets]"),
        ("[policy]\nbigsur.ai = 'refuse'", "put it in quotes"),
        ("[policy.git.example.org]\nseo = 'refuse'", "put it in quotes"),
        ("[policy.'git.example.org']\nseo = 'refuze'", "not a policy"),
        (
            "[policy.'git.example.org']\nsoe = 'refuse'",
            "[policy.\"git.example.org\"]: the policy names",
        ),
        ("[policy.'https://example.org/']\nseo = 'refuse'", "is not a host"),
        ("[[rule]]\nname = 'a'\naction = 'allow'\ndry-run = true", "no `dry-run`"),
        ("[[rule]]\nname = 'a'\ndry-run = true", "missing field `action`"),
        ("notify = 'hooks.example/a'", "starts with https://"),
        ("notify-file = 'google.txt'", "must hold the webhook's URL"),
        ("[catalog.crawlers.Mine]\nlists = ['mine']", "[catalog.lists.mine]"),
    ] {
        sandbox.configure(toml);
        sandbox.cli("config check").fails_with(cause);
    }
}

#[test]
fn host_bits_are_refused_in_every_setting_and_cleared_in_a_list() {
    let sandbox = Sandbox::default();
    let readings = "write 203.0.113.9 for that one address, or 203.0.113.0/24 for all";
    for flag in ["--allow ", "--block ", "--block name=", "--trusted-proxy ", "--list bing="] {
        sandbox.cli(&format!("config check {flag}203.0.113.9/24")).fails_with(readings);
    }
    for toml in [
        "allow = ['203.0.113.9/24']",
        "block = ['203.0.113.9/24']",
        "trusted-proxy = ['203.0.113.9/24']",
        "lists.bing = '203.0.113.9/24'",
        "[catalog.lists.mine]\nsources = ['203.0.113.9/24']",
        "[[rule]]\nname = 'a'\naction = 'refuse'\nfrom = '203.0.113.9/24'",
        "[[rule]]\nname = 'a'\naction = 'refuse'\nfrom = ['203.0.113.9/24']",
    ] {
        sandbox.configure(toml);
        sandbox.cli("config check").fails_with(readings);
    }

    sandbox.write("google.txt", "203.0.113.9/24");
    sandbox.configure("");
    assert_eq!(sandbox.json("check 203.0.113.200 --no-dns --offline")["verdict"], "verified");
}

#[test]
fn refusing_the_unknown_warns_of_meta_until_it_can_be_verified() {
    let sandbox = Sandbox::default();
    sandbox.write("networks.tsv", lab::traffic::NETWORKS);
    for (flags, is_warned) in [
        ("", false),
        ("--policy unknown=refuse", true),
        ("--policy unknown=refuse --networks networks.tsv", false),
        ("--policy unknown=refuse --list meta=google.txt", false),
    ] {
        let report = sandbox.cli(&format!("config check {flags}")).success();
        assert_eq!(report.contains("Meta's crawlers"), is_warned, "{flags}: {report}");
    }
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "config.toml",
        "\u{feff}# mine\r\n\r\nunverified = 'DROP'\r\nports = ['TCP/22']\r\n",
    );
    let report = sandbox.cli("config check").success();
    assert!(report.contains("drops every human") && report.contains("SSH"), "{report}");
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let sandbox = Sandbox::default();
    sandbox.configure("ports = ['40001']");
    let warned = |flags: &str| {
        Outcome::of(
            sandbox.command(&format!("config check {flags}")).env("BOT_FILTER_PORTS", "40002"),
            b"",
        )
        .success()
    };
    assert!(sandbox.cli("config check").success().contains("40001 is in the ephemeral range"));
    assert!(warned("").contains("40002") && !warned("").contains("40001"));
    assert!(
        warned("--ports 40003").contains("40003") && !warned("--ports 40003").contains("40002")
    );
}

#[test]
fn show_names_each_settings_origin_and_no_secret() {
    let sandbox = Sandbox::default();
    sandbox.configure(
        "ports = ['443']\nfleet = 'redis://:s3cret@127.0.0.1'\npolicy = { SEO = 'refuse', ads = 'refuse' }",
    );
    let mut command = sandbox
        .command("config show --policy seo=allow --block feed=https://127.0.0.1/a?key=s3cret");
    let shown = Outcome::of(command.env("BOT_FILTER_DRY_RUN", "1"), b"").success();
    let rows: Vec<String> =
        shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "ports file 443",
        "fleet file redis://127.0.0.1",
        "policy.ads file refuse",
        "policy.seo flag allow",
        "block flag feed=https://127.0.0.1/a?(hidden)",
        "dry-run variable 1",
        "ban-after default 100",
        "persist default false",
        "iface default -",
    ] {
        assert!(rows.iter().any(|own| own == row), "{row} in {shown}");
    }
}

#[test]
fn harmful_settings_are_valid_and_get_a_warning_with_the_fix() {
    let sandbox = Sandbox::default();
    let warnings =
        |options: &str| sandbox.json(&format!("config check {options}"))["warnings"].to_string();
    for (options, fix) in [
        ("--iface lo --block 198.51.100.0/24", "--ports tcp/443,udp/443"),
        ("--iface lo --block http://127.0.0.1:1/hosting.txt", "Let's Encrypt"),
        ("--iface lo --unverified drop", "DNS-01"),
        ("--trusted-proxy 0.0.0.0/0", "can pose as any address"),
        ("--block 192.0.0.0/2", "a large share of all visitors"),
        ("--policy 'googlebot=limit 1/d'", "raise the limit"),
        ("--policy impostor=allow", "--dry-run"),
        ("--unverified limit --limit-burst 1", "the default is 500"),
        ("--iface eht0", "give --iface one of"),
        ("--allow ::/0", "narrow it"),
        ("--drop-crawler google-common", "removes the site from Google Search"),
        ("--listen 127.0.0.1:9811 --ban-impostors --ban-after 2", "bans a person"),
        ("--refresh 7d", "24h or less"),
        ("--iface lo --policy seo=refuse", "without --listen"),
    ] {
        assert!(warnings(options).contains(fix), "{options}: {}", warnings(options));
    }
    for harmless in [
        "--iface lo --block 198.51.100.0/24 --ports tcp/443,udp/443",
        "--iface lo --block 198.51.100.7",
        "--trusted-proxy fc00::/7,10.0.0.0/8",
    ] {
        assert_eq!(warnings(harmless), "[]", "{harmless}");
    }
}

#[test]
fn a_mistyped_variable_gets_a_warning() {
    let sandbox = Sandbox::default();
    for command in ["config check", "crawlers"] {
        let outcome =
            Outcome::of(sandbox.command(command).env("BOT_FILTER_POLCY", "seo=refuse"), b"");
        let said = outcome.stdout + &outcome.stderr;
        assert_eq!(said.matches("did you mean BOT_FILTER_POLICY?").count(), 1, "{said}");
    }
}

#[test]
fn a_command_with_no_daemon_says_how_to_start_one() {
    Sandbox::default().cli("status").fails_with("bot-filter run");
}

mod corpus {
    use super::*;

    #[test]
    #[ignore = "needs the corpus"]
    fn every_list_and_blocklist_is_read_whole() {
        let sandbox = Sandbox::default();
        for path in [lab::corpus_files("lists"), lab::corpus_files("blocklists")].concat() {
            let text = std::fs::read_to_string(&path).unwrap();
            let lines = text.lines().map(|line| line.split(['#', ';']).next().unwrap());
            let words = lines.flat_map(|line| line.split(['"', ' ', '\t']));
            let prefix = |word: &str| {
                word.parse()
                    .or_else(|_| word.parse::<std::net::IpAddr>().map(ipnet::IpNet::from))
                    .ok()
            };
            let expected: std::collections::HashSet<_> =
                words.filter_map(prefix).map(|prefix| prefix.trunc()).collect();
            let report = sandbox.json(&format!("lists --block under-test={}", path.display()));
            let read = &report["lists"].as_array().unwrap().last().unwrap()["prefixes"];
            assert!(
                !expected.is_empty() && *read == expected.len(),
                "{}: {read} of {}",
                path.display(),
                expected.len()
            );
        }
    }
}

#[test]
fn a_dry_run_that_has_landed_in_the_last_rule_is_pointed_out() {
    let sandbox = Sandbox::default();
    sandbox.configure("[[rule]]\nname = 'a'\npath = '/a'\naction = 'refuse'\n\ndry-run = true");
    assert!(sandbox.cli("config check").success().contains("only inside these rules: a."));
    assert!(!sandbox.cli("config check --dry-run").success().contains("only inside"));
}

#[test]
fn no_output_shows_the_webhooks_secret() {
    let sandbox = Sandbox::default();
    for (line, is_valid) in [
        ("notify = 'https://hooks.example/s3cret'", true),
        ("notify = https://hooks.example/s3cret", false),
        ("notify = 'hooks.example/s3cret'", false),
        ("notify = ['https://hooks.example/s3cret']", false),
        ("notfy = 'https://hooks.example/s3cret'", false),
        ("[policy]\nnotify = 'https://hooks.example/s3cret'", false),
        ("notify-file = 'https://hooks.example/s3cret'", false),
    ] {
        sandbox.configure(line);
        assert_eq!(sandbox.cli("config check").code == 0, is_valid, "{line}");
        for command in ["config check", "config show", "config show --json"] {
            let outcome = sandbox.cli(command);
            assert!(!format!("{outcome:?}").contains("s3cret"), "{line}: {outcome:?}");
        }
    }
}

#[test]
fn the_short_help_has_a_dozen_options_and_the_long_one_has_all() {
    let options = |flag: &str| {
        let help = Sandbox::default().cli(&format!("run {flag}")).success();
        let own = help.split("\nGlobal:").next().unwrap();
        own.lines().filter(|line| line.starts_with("      --")).count()
    };
    assert_eq!(options("-h"), 12);
    assert!(options("--help") >= 49);
}

#[test]
fn a_webhooks_file_that_others_can_read_is_pointed_out() {
    let sandbox = Sandbox::default();
    let file = sandbox.write("webhook.url", "https://hooks.example/s3cret");
    for (mode, is_warned) in [("644", true), ("600", false)] {
        lab::sh(&format!("chmod {mode} {}", file.display()));
        let checked = sandbox.cli("config check --notify-file webhook.url").success();
        assert_eq!(checked.contains("chmod 600"), is_warned, "{checked}");
    }
}
