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
        ("mark-mask = '0x1'", "two bits"),
        ("[catalog.crawlers.Mine]\nlists = ['mine']", "[catalog.lists.mine]"),
    ] {
        sandbox.configure(toml);
        sandbox.cli("config check").fails_with(cause);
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
