//! The commands take a host's own policy into account.

use lab::{Sandbox, traffic::Hit};

use crate::{replay::log, scan::SCAN};

const POLICY: &str = "
lists.openai-gptbot = '198.51.100.9'
[policy.'git.example.org']
ai-training = 'refuse'

[[rule]]
name = 'trap'
host = 'blog.example.org'
path = '/hidden/'
action = 'ban 1h'
";

#[test]
fn each_host_gets_its_own_robots_txt() {
    let sandbox = Sandbox::default();
    sandbox.configure(POLICY);
    let states = |host: &str| {
        let outcome = sandbox.cli(&format!("robots generate {host}"));
        let [refusal, trap] = ["GPTBot", "/hidden/"].map(|text| outcome.stdout.contains(text));
        (refusal, trap, outcome.stderr.contains("--host 'git.example.org'"))
    };
    assert_eq!(states("--host Git.example.org"), (true, false, false));
    assert_eq!(states("--host blog.example.org"), (false, true, true));
    assert_eq!(states(""), (false, true, true));
}

#[test]
fn a_replay_goes_by_each_lines_host_and_says_when_a_log_has_none() {
    let sandbox = Sandbox::default();
    sandbox.configure(POLICY);
    let line = log([Hit::new(0, "198.51.100.9", "/", "GPTBot/1.2")]);
    sandbox.write("both", format!("git.example.org:443 {line}blog.example.org:443 {line}"));
    sandbox.write("bare", line);
    let replay = |arguments: &str| {
        let report = sandbox.json(&format!("{SCAN} --replay {arguments}"));
        let is_warned = report["warnings"].to_string().contains("with --log-host");
        (report["replay"]["outcomes"]["refuse"].as_u64().unwrap(), is_warned)
    };
    assert_eq!(replay("both"), (1, false));
    assert_eq!(replay("bare"), (0, true));
    assert_eq!(replay("bare --log-host git.example.org"), (1, false));
    assert_eq!(replay("both --log-host git.example.org"), (1, false));
}

#[test]
fn a_warning_names_the_host_whose_table_earns_it() {
    let sandbox = Sandbox::default();
    sandbox.configure("[policy.'*.example.org']\ngooglebot = 'refuse'");
    let checked = sandbox.cli("config check").success();
    assert!(checked.contains("on *.example.org, refusing googlebot"), "{checked}");
}

#[test]
fn a_table_for_a_host_outside_the_site_may_be_misspelt() {
    let sandbox = Sandbox::default();
    for (site, is_warned) in [("git.example.org", true), ("*.example.org", false)] {
        sandbox
            .configure(&format!("site = ['{site}']\n[policy.'gti.example.org']\nseo = 'refuse'"));
        assert_eq!(sandbox.cli("config check").success().contains("is it misspelt?"), is_warned);
    }
}
