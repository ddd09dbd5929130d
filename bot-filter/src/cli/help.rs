//! Arranges each command's help: which options it shows, in which groups, and its examples.

use clap::{Arg, Command};

use super::scan::REPLAY_FLAGS;
use crate::config::options::{self, Options};

/// The options of `run` that most sites use. `-h` shows only these.
const COMMON_FLAGS: [&str; 12] = [
    "iface",
    "listen",
    "follow",
    "recipe",
    "policy",
    "allow",
    "block",
    "trusted-proxy",
    "ban-impostors",
    "dry-run",
    "notify",
    "metrics",
];

/// Each example is in the help of every command that it starts with.
const EXAMPLES: &[&str] = &[
    "init",
    "init --enforce",
    "init --undo",
    "run --iface eth0 --follow /var/log/nginx/access.log --recipe rate-cap --dry-run",
    "run --iface eth0 --listen 127.0.0.1:9811 --ban-impostors",
    "scan /var/log/nginx/access.log",
    "scan /var/log/nginx/access.log --since 7d --html report.html",
    "scan /var/log/nginx/access.log --recipe rate-cap",
    "report",
    "report --since 7d --html report.html",
    "status",
    "stats --watch",
    "top",
    "lists --block scrapers.txt",
    "lists update google-common",
    "crawlers --json",
    "recipes git-forge",
    "check 66.249.66.1",
    "check 66.249.66.1 --user-agent Googlebot/2.1",
    "ban 203.0.113.0/24 --for 1h --note scraper",
    "unban 203.0.113.0/24",
    "allow 198.51.100.7 --for 7d --note office",
    "allow --remove 198.51.100.7",
    "bans --json",
    "why 203.0.113.9",
    "snippet nginx --direct --output /etc/nginx/snippets",
    "snippet caddy --trusted-proxy cloudflare",
    "doctor",
    "doctor --url https://example.com/",
    "robots test robots.txt /private/ --crawler Googlebot",
    "robots generate --policy ai-training=refuse",
    "robots generate --host git.example.org",
    "config check --config new.toml",
    "config show",
    "reload",
    "notify",
    "detach",
    "generate bash",
];

pub fn arrange(program: Command) -> Command {
    program.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        with_examples(with_groups(command), &name).mut_subcommands(|inner| {
            let path = format!("{name} {}", inner.get_name());
            with_examples(inner, &path)
        })
    })
}

fn with_groups(command: Command) -> Command {
    match command.get_name() {
        "run" => {
            let is_rare = |arg: &Arg| arg.get_help_heading() != Some("Common");
            group(Options::present(command, options::HEADINGS), &COMMON_FLAGS, "Common")
                .mut_args(|arg| if is_rare(&arg) { arg.hide_short_help(true) } else { arg })
        }
        "scan" => {
            let command = Options::present(command, &[options::LISTS, options::LOGS]);
            group(command, &REPLAY_FLAGS, "Replay")
        }
        "robots" => command.mut_subcommands(|inner| {
            group(Options::present(inner, &[]), &["policy", "recipe"], "Common")
        }),
        "doctor" => Options::present(command, &[options::PACKETS, options::LISTS]),
        "lists" => group(Options::present(command, &[options::LISTS]), &["block"], options::LISTS),
        "check" => Options::present(command, &[options::LISTS]),
        _ => Options::present(command, &[]).mut_subcommands(|inner| Options::present(inner, &[])),
    }
}

/// Shows these flags under one heading, in this order.
fn group(command: Command, flags: &[&str], heading: &'static str) -> Command {
    command.mut_args(|arg| match flags.iter().position(|flag| arg.get_long() == Some(flag)) {
        Some(place) => arg.hide(false).help_heading(heading).display_order(place),
        None => arg,
    })
}

fn with_examples(command: Command, path: &str) -> Command {
    let mut text = String::from("Examples:");
    for example in EXAMPLES {
        if *example == path || example.starts_with(&format!("{path} ")) {
            text += "\n  bot-filter ";
            text += example;
        }
    }
    let mut command = command.after_help(text.clone());
    if command.get_arguments().any(Arg::is_hide_short_help_set) {
        let more =
            format!("{text}\n\nThese are the common options. `{path} --help` shows them all.");
        command = command.after_long_help(text).after_help(more);
    }
    // A long list of options would push them out of sight.
    command.help_template("{about-with-newline}\n{usage-heading} {usage}{after-help}\n\n{all-args}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::definition;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let program = definition();
        let mut commands: Vec<&Command> = program.get_subcommands().collect();
        while let Some(command) = commands.pop() {
            commands.extend(command.get_subcommands());
            let help = command.clone().render_long_help().to_string();
            assert!(help.contains("Examples:\n  bot-filter "), "{help}");
        }
        for example in EXAMPLES {
            let words = ["bot-filter"].into_iter().chain(example.split(' '));
            assert!(program.clone().try_get_matches_from(words).is_ok(), "{example}");
        }
    }
}
