//! What `init` found, proposes and leaves to do, for people.

use std::{fmt::Display, path::PathBuf};

use crate::{
    init::{
        installation::CONFIG,
        plan::{Facts, Plan, State, WebServer},
    },
    policy::address::shown,
    presentation::words::shortened,
    scan::{ClientRow, ReplayReport, Report},
    terminal::{
        numbers::{bytes, count},
        table::table,
    },
    web_servers::snippets::program::Program,
};

const MANUAL: &str = "/usr/share/doc/bot-filter/docs";
const MAX_FINDINGS: usize = 4;
const MAX_AGENT_CHARACTERS: usize = 60;

pub const CUT_SHORT: &str = "an earlier init was cut short. `sudo bot-filter init --yes` starts again, \
    and `sudo bot-filter init --undo` takes everything back";
pub const LEFT_ALONE: &str = "This host's settings are past their dry run, so init changes nothing.\n\
    To have it add what is missing, set `dry-run = true` in /etc/bot-filter/config.toml,\n\
    run `sudo bot-filter reload`, and run init again.";
pub const ENFORCED: &str = "The dry run is over: bot-filter now stops what its rules say.
  sudo bot-filter report          What was stopped, and was anyone harmed?
  sudo bot-filter why ADDRESS     Why is this address blocked, and how is that undone?
  sudo bot-filter init --undo     Take everything back";

fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn paths(paths: &[PathBuf]) -> String {
    joined(paths.iter().map(|path| path.display()))
}

fn section(title: &str, lines: &[String]) -> String {
    let lines = lines.iter().flat_map(|text| text.lines());
    let indented = lines.map(|line| format!("  {line}").trim_end().to_owned());
    format!("\n{title}\n{}", indented.collect::<Vec<_>>().join("\n"))
}

pub fn found(state: &State, facts: &Facts, trusts_a_proxy: bool) -> String {
    let interfaces = match (state.written.get("iface"), &facts.unfiltered_because) {
        (Some(chosen), _) => {
            let names = chosen.as_array().map_or(std::slice::from_ref(chosen), Vec::as_slice);
            format!(
                "{}, from your configuration",
                joined(names.iter().filter_map(toml::Value::as_str))
            )
        }
        (None, Some(cause)) => format!("none, since {cause}; the web server will enforce the bans"),
        (None, None) => joined(facts.uplinks.iter().map(|uplink| &uplink.name)),
    };
    let web_server = match &facts.web_server {
        WebServer::None => "none is running".into(),
        WebServer::ByHand { program, .. } => format!("{program}, which init leaves to you"),
        WebServer::ByInit { server, .. } => server.program.to_string(),
    };
    let front = &facts.front;
    let visitors = if !front.unnamed.is_empty() {
        let addresses = joined(front.unnamed.iter().copied().map(shown));
        format!("come through {addresses}, which seems to be a load balancer")
    } else if !front.to_trust.is_empty() {
        format!("come through {}", joined(&front.to_trust))
    } else if trusts_a_proxy || front.has_an_unread_proxy {
        "come through a proxy".into()
    } else if !facts.has_requests {
        "no log shows whether they come through a CDN or load balancer".into()
    } else {
        "no sign of a CDN or load balancer".into()
    };
    let logs = if facts.logs.is_empty() { "none".into() } else { paths(&facts.logs) };
    let rows = [
        ("Interface", interfaces),
        ("Web server", web_server),
        ("Logs", logs),
        ("Visitors", visitors),
    ];
    section("This host", &rows.map(|(name, value)| format!("{name:<12}{value}")))
}

pub fn replay(scanned: Option<&Report>, facts: &Facts) -> String {
    const TITLE: &str = "What the rules would have done";
    let Some(scanned @ Report { replay: Some(replay), .. }) = scanned else {
        return section(TITLE, &["There is no logged request to try them on.".into()]);
    };
    let mut text = String::new();
    if !scanned.findings.is_empty() {
        let findings = scanned.findings.iter().take(MAX_FINDINGS);
        let findings: Vec<String> = findings.map(|finding| format!("- {finding}")).collect();
        text = section("What the logs show", &findings) + "\n";
    }
    let mut lines = harm(replay);
    lines.push(format!(
        "- Saved: {} of {} requests, and {} of {}. Bans: {}.",
        count(replay.requests_saved),
        count(scanned.total.requests),
        bytes(replay.bytes_saved),
        bytes(scanned.total.bytes),
        count(replay.bans_total)
    ));
    if !replay.clients.is_empty() {
        lines.push(format!("- Most stopped:{}", clients(&replay.clients)));
    }
    if !matches!(facts.web_server, WebServer::ByInit { .. }) {
        lines.push("- All but the bans need the web server to ask.".into());
    }
    let causes = replay.rules.iter().chain(&replay.other_causes);
    let rows: Vec<[String; 4]> = causes
        .filter(|row| row.stopped.total() + row.bans > 0)
        .map(|row| {
            [row.rule.to_string(), count(row.stopped.total()), count(row.bans), count(row.people)]
        })
        .collect();
    if !rows.is_empty() {
        lines.push(format!("\n{}", table(["RULE", "STOPPED>", "BANS>", "PEOPLE>"], rows)));
    }
    text + &section(TITLE, &lines)
}

fn clients(clients: &[ClientRow]) -> String {
    let line = |ClientRow { address, rule, user_agent, .. }: &ClientRow| {
        format!("\n    {address} ({rule}) {}", shortened(user_agent, MAX_AGENT_CHARACTERS))
    };
    clients.iter().map(line).collect()
}

fn harm(replay: &ReplayReport) -> Vec<String> {
    let mut lines = Vec::new();
    let verified: Vec<_> = replay.crawlers.iter().map(|row| &row.crawler).collect();
    let unverified = replay.unverified_crawlers.iter().map(|row| &row.crawler).collect();
    for (kind, crawlers) in
        [("Verified crawlers", verified), ("Crawlers that may be real", unverified)]
    {
        if !crawlers.is_empty() {
            lines.push(format!("- {kind} hit: {}.", joined(crawlers)));
        }
    }
    for (kind, total, examples) in [
        ("Clients that look like people", replay.people_hit, &replay.people),
        ("Clients that look useful", replay.useful_clients_hit, &replay.useful_clients),
    ] {
        if total > 0 {
            lines.push(format!("- {kind} hit: {}, such as:{}", count(total), clients(examples)));
        }
    }
    if lines.is_empty() {
        lines.push("- No real crawler was hit, and nobody who looks like a person.".into());
    }
    lines
}

pub fn plan(plan: &Plan, facts: &Facts) -> String {
    let mut steps = Vec::new();
    if !plan.additions.is_empty() {
        let settings = plan.additions.iter().flat_map(|addition| addition.text.lines());
        let settings: Vec<String> = settings.map(|line| format!("     {line}")).collect();
        steps.push(format!("Add to {CONFIG}:\n{}", settings.join("\n")));
    }
    if let WebServer::ByInit { server, wiring, .. } = &facts.web_server {
        if !wiring.packages.is_empty() {
            steps.push(format!("Install with apt: {}.", joined(&wiring.packages)));
        }
        if plan.wires {
            let links = wiring.module.iter().chain(&wiring.include).map(|link| &link.path);
            let files = wiring.files.iter().map(|file| &file.path).chain(links);
            let files: Vec<String> = files.map(|path| format!("     {}", path.display())).collect();
            let program = server.program;
            steps.push(format!(
                "Add these files to {program}, and edit none:\n{}",
                files.join("\n")
            ));
            steps.push(format!("Test {program}'s configuration, and reload it gracefully."));
        }
    }
    if plan.starts || plan.restarts {
        let verb = if plan.starts { "Start" } else { "Restart" };
        steps.push(format!("{verb} bot-filter in a dry run, which stops nobody."));
    }
    if let WebServer::ByInit { page, .. } = &facts.web_server {
        steps.push(format!("Prove the wiring with five requests to {}.", page.url));
    }
    if plan.enables {
        steps.push("Have bot-filter start at boot.".into());
    }
    let numbered = steps.iter().zip(1..).map(|(step, number)| format!("{number}. {step}"));
    let mut lines: Vec<String> = numbered.collect();
    lines.push("If a step fails, everything is put back.".into());
    section("The plan", &lines)
}

/// What `init` cannot do for the operator. Empty if there is nothing.
pub fn left_to_do(facts: &Facts, trusts_a_proxy: bool) -> String {
    let mut lines = Vec::new();
    if !facts.front.unnamed.is_empty() {
        let addresses: Vec<String> = facts.front.unnamed.iter().copied().map(shown).collect();
        lines.push(format!(
            "- The load balancer is never stopped, and so neither is anyone behind it.\n  \
             If it is yours, and adds each visitor's address to X-Forwarded-For, name it:\n    \
             sudo bot-filter init --trusted-proxy {}",
            addresses.join(",")
        ));
    }
    if facts.front.has_an_unread_proxy {
        lines.push(
            "- The web server believes a proxy that bot-filter cannot, so no rule applies behind it.\n  \
             Have that proxy add to X-Forwarded-For, and name it with `init --trusted-proxy`."
                .into(),
        );
    }
    if !facts.unreadable_logs.is_empty() {
        lines.push(format!(
            "- The format of {} is not known.\n  Set `format` and `follow`, as {MANUAL}/logs.md shows.",
            paths(&facts.unreadable_logs)
        ));
    }
    if !facts.unfollowed_logs.is_empty() {
        lines.push(format!(
            "- `follow` leaves out {}.\n  To have the rules read that too, add it in {CONFIG}, and reload.",
            paths(&facts.unfollowed_logs)
        ));
    }
    match &facts.web_server {
        WebServer::None => lines.push(format!(
            "- No rule applies until a web server asks bot-filter. Start yours, and run init again.\n  \
             For one in a container, see {MANUAL}/tasks/containers.md."
        )),
        WebServer::ByHand { program, because } => {
            lines.push(by_hand(*program, because.as_deref(), trusts_a_proxy));
        }
        WebServer::ByInit { .. } => {}
    }
    if lines.is_empty() { String::new() } else { section("Left for you", &lines) + "\n" }
}

fn by_hand(program: Program, because: Option<&str>, trusts_a_proxy: bool) -> String {
    let (options, then) = match program {
        Program::Caddy => {
            ("--output /etc/caddy", "Import it in each site's block, and reload Caddy")
        }
        Program::Haproxy => {
            ("--output /etc/haproxy", "Paste its parts into haproxy.cfg, and reload HAProxy")
        }
        Program::Traefik => (
            "--part dynamic --output /etc/traefik/dynamic",
            "Merge `--part static` into traefik.yml, and restart Traefik",
        ),
        Program::Nginx => {
            ("--output DIR", "Include it in http { }, or use --without-lua, and reload nginx")
        }
        Program::Apache | Program::Nftables => ("--output DIR", "Include it, and reload Apache"),
    };
    let (direct, doubt) = if trusts_a_proxy {
        ("", "")
    } else {
        (
            " --direct",
            "\n  Behind a CDN or load balancer, run `init --trusted-proxy` first, and leave out --direct.",
        )
    };
    let because =
        because.map(|cause| format!("\n  init cannot, since {cause}.")).unwrap_or_default();
    format!(
        "- Have {program} ask bot-filter, as {MANUAL}/proxies/{program}.md shows.{because}\n    \
         1. sudo bot-filter snippet {program}{direct} {options}\n    \
         2. {then}.\n    \
         3. sudo bot-filter doctor --url https://YOUR-SITE/{doubt}"
    )
}

pub fn next(plan: &Plan) -> String {
    let state = if plan.is_empty() { "was set up already" } else { "is set up" };
    format!(
        "bot-filter {state}, in a dry run: it stops nobody yet.
  sudo bot-filter report            Tomorrow: whom would it have stopped?
  sudo bot-filter init --enforce    Then, if that looks right: end the dry run
  sudo bot-filter init --undo       At any time: take everything back"
    )
}
