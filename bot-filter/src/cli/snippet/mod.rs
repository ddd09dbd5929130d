//! `snippet`: configuration to paste into a web server or nftables.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;

use super::Context;
use crate::{
    config::options::Options,
    daemon::api::{Client, Request, Site},
    http::Endpoint,
    policy::keyword::keyword,
};

keyword! {
    pub enum Program { Nginx, Caddy, Traefik, Haproxy, Nftables }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(ignore_case = true)]
    program: Program,
    /// Visitors connect straight to this server, with no proxy or CDN in front
    #[arg(long)]
    direct: bool,
    /// Ask about every request, not only those that name a crawler; for bans behind a CDN
    #[arg(long)]
    check_all: bool,
    /// Print only this part, to save it as a file
    #[arg(long, value_name = "NAME")]
    part: Option<String>,
    /// For nftables: the port that crawlers connect to
    #[arg(long, value_name = "PORT", default_value_t = 443)]
    from_port: u16,
    /// For nftables: the port that verified crawlers are sent to
    #[arg(long, value_name = "PORT", default_value_t = 8443)]
    to_port: u16,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct Report {
    parts: Vec<Part>,
}

#[derive(Serialize)]
struct Part {
    name: String,
    text: String,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<()> {
    let mut site = Site::from(&context.settings(arguments.options.clone())?);
    if arguments.options.listen.is_none()
        && let Ok(Some(daemon)) = Client::find(&context.paths.socket())
    {
        let running: Site = daemon.ask(&Request::Site)?;
        site = Site {
            listen: running.listen.or(site.listen),
            trusts_a_proxy: running.trusts_a_proxy || site.trusts_a_proxy,
            ..running
        };
    }
    let text = render(arguments, &site)?;
    let part = |text: &str| Part {
        name: text.split(':').next().unwrap_or_default().into(),
        text: format!("# Part {}", text.trim_end()),
    };
    let mut parts: Vec<Part> = text.split("# Part ").skip(1).map(part).collect();
    let names = parts.iter().map(|part| &*part.name).collect::<Vec<_>>().join(", ");
    parts.retain(|part| {
        arguments.part.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&part.name))
    });
    ensure!(!parts.is_empty(), "give --part one of: {names}");
    context.output.report(&Report { parts }, |report| {
        report.parts.iter().map(|part| &*part.text).collect::<Vec<_>>().join("\n\n")
    })
}

fn render(arguments: &Arguments, site: &Site) -> Result<String> {
    let template = match arguments.program {
        Program::Nginx => include_str!("nginx.conf"),
        Program::Caddy => include_str!("Caddyfile"),
        Program::Traefik => include_str!("traefik.yml"),
        Program::Haproxy => include_str!("haproxy.cfg"),
        Program::Nftables => {
            let (mask, verified) =
                site.marks.context("--no-tag is set, so nftables has no mark to match")?;
            let ports = [("FROM", arguments.from_port), ("TO", arguments.to_port)]
                .map(|(name, port)| (name, port.to_string()));
            let marks = [("MASK", mask), ("VERIFIED", verified)]
                .map(|(name, bits)| (name, format!("{bits:#x}")));
            return Ok(fill(include_str!("nftables.nft"), ports.into_iter().chain(marks)));
        }
    };
    let listen = site
        .listen
        .as_ref()
        .context("the daemon has no listener; give it and this command --listen 127.0.0.1:9811")?;
    ensure!(
        arguments.direct != site.trusts_a_proxy,
        "say where requests come from: either --direct, if visitors connect straight to this \
         server, or --trusted-proxy on the daemon, for a CDN or load balancer. Behind a proxy \
         that is not named, real crawlers look like impostors"
    );
    let address = match (listen, arguments.program) {
        (Endpoint::Tcp(address), _) if address.ip().is_unspecified() => {
            format!("127.0.0.1:{}", address.port())
        }
        (Endpoint::Tcp(address), _) => address.to_string(),
        (Endpoint::Unix(_), Program::Traefik) => {
            anyhow::bail!("Traefik cannot ask a Unix socket; use --listen 127.0.0.1:9811")
        }
        (Endpoint::Unix(path), program) => {
            let path = std::path::absolute(path)?.display().to_string();
            let is_plain =
                path.chars().all(|each| each.is_ascii_alphanumeric() || "/._-".contains(each));
            ensure!(
                is_plain,
                "for a snippet, the socket's path may hold only letters, digits and / . _ -"
            );
            let scheme = if program == Program::Nginx {
                "unix:"
            } else if program == Program::Caddy {
                "unix/"
            } else {
                "unix@"
            };
            format!("{scheme}{path}")
        }
    };
    let (mode, pattern) =
        (if arguments.check_all { "#ALL " } else { "#SOME " }, pattern(&site.tokens));
    let lines = template
        .lines()
        .map(|line| line.replacen(mode, "", 1))
        .filter(|line| !line.contains("#ALL ") && !line.contains("#SOME "));
    let text = lines.collect::<Vec<_>>().join("\n");
    Ok(fill(
        &text,
        [
            ("ADDRESS", address),
            ("PATTERN", pattern),
            ("BEHIND_PROXY", site.trusts_a_proxy.to_string()),
        ],
    ))
}

fn fill<'a>(template: &str, values: impl IntoIterator<Item = (&'a str, String)>) -> String {
    values
        .into_iter()
        .fold(template.into(), |text, (name, value)| text.replace(&format!("@{name}@"), &value))
}

/// A regular expression that finds every token. It may find more, so it can be short, and quick.
fn pattern(tokens: &[String]) -> String {
    const SHARED: [&str; 7] = ["bot", "google", "pider", "preview", "-user", "meta-", "pingdom"];
    // A search stops at each letter that starts a word, so the words start with what browsers rarely send.
    const RARE_IN_BROWSERS: &str = "-qjuvybgpdfhcmrxzkwtsnaloie";
    let shorten = |token: &String| {
        let word = token
            .split(|each: char| !each.is_ascii_alphanumeric() && each != '-')
            .max_by_key(|word| word.len())
            .unwrap_or_default();
        let word = SHARED.into_iter().find(|shared| token.contains(shared)).unwrap_or(word);
        let endings = (0..=word.len().saturating_sub(5)).map(|start| &word[start..]);
        endings
            .min_by_key(|ending| {
                RARE_IN_BROWSERS.find(|rare| ending.starts_with(rare)).unwrap_or(usize::MAX)
            })
            .unwrap_or(word)
            .to_owned()
    };
    Vec::from_iter(tokens.iter().map(shorten).collect::<BTreeSet<_>>()).join("|")
}
