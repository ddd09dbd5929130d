//! `snippet`: configuration to paste into a web server or nftables.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;

use super::context::Context;
use crate::{
    config::{options::Options, values::keywords},
    control::{Call, ControlClient, SnippetSettings},
    web_servers::{
        nginx::survey::Survey,
        snippets::{files, program::Program, render},
    },
};

#[derive(clap::Args)]
pub struct Arguments {
    /// What to print it for
    #[arg(ignore_case = true, value_parser = keywords::<Program>())]
    program: Program,
    /// Visitors connect straight to this server, with no proxy or CDN in front
    #[arg(long)]
    direct: bool,
    /// For nginx and Apache: ask about every request, even where the daemon hints that it need not
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    check_all: Option<bool>,
    /// For an nginx that lacks the Lua module: check only chosen locations, through `auth_request`
    #[arg(long)]
    without_lua: bool,
    /// Print only this part, to save it as a file
    #[arg(long, value_name = "NAME")]
    part: Option<String>,
    /// Write each part to a file of its own in this folder, to include from there
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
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
    /// What to change in the web server's own configuration.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<String>,
}

#[derive(Serialize)]
struct Part {
    name: String,
    text: String,
    /// Where `--output` wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<PathBuf>,
    /// Where `--output` kept what the file held before.
    #[serde(skip_serializing_if = "Option::is_none")]
    backup: Option<PathBuf>,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<()> {
    let mut site = SnippetSettings::from(&context.settings(arguments.options.clone())?);
    if arguments.options.listen.is_none()
        && let Ok(Some(daemon)) = ControlClient::find(&context.paths.socket())
    {
        let running: SnippetSettings = daemon.ask(&Call::Site)?;
        site = SnippetSettings {
            listen: running.listen.or(site.listen),
            trusts_a_proxy: running.trusts_a_proxy || site.trusts_a_proxy,
            ..running
        };
    }
    let mut parts = render(arguments, &site)?;
    let names = parts.iter().map(|part| &*part.name).collect::<Vec<_>>().join(", ");
    parts.retain(|part| {
        arguments.part.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&part.name))
    });
    ensure!(!parts.is_empty(), "give --part one of: {names}");
    let findings =
        if arguments.program == Program::Nginx { examine_nginx(arguments)? } else { Vec::new() };
    let mut report = Report { parts: Vec::new(), findings };
    for render::Part { name, text } in parts {
        let file = arguments.output.as_ref().map(|dir| files::path(dir, arguments.program, &name));
        let backup = file.as_ref().map(|file| files::save(file, &text)).transpose()?.flatten();
        if name == "lua" {
            report.findings.extend(file.as_deref().and_then(files::why_unreadable));
        }
        report.parts.push(Part { name, text, file, backup });
    }
    if arguments.output.is_some() {
        return context.output.report(&report, describe_files);
    }
    // Standard output is often saved as configuration, so it holds nothing else.
    for finding in &report.findings {
        tracing::warn!("{finding}");
    }
    context.output.report(&report, |report| {
        report.parts.iter().map(|part| &*part.text).collect::<Vec<_>>().join("\n\n")
    })
}

fn render(arguments: &Arguments, site: &SnippetSettings) -> Result<Vec<render::Part>> {
    ensure!(
        !arguments.without_lua || arguments.program == Program::Nginx,
        "leave out --without-lua, which is only for nginx"
    );
    if arguments.program == Program::Nftables {
        let marks = site.marks.context("--no-tag is set, so nftables has no mark to match")?;
        return Ok(render::nftables(marks, arguments.from_port, arguments.to_port));
    }
    let listen = site
        .listen
        .as_ref()
        .context("the daemon has no listener; give it and this command --listen 127.0.0.1:9811")?;
    ensure!(
        !(arguments.direct && site.trusts_a_proxy),
        "leave out --direct, since the settings name a --trusted-proxy"
    );
    ensure!(
        arguments.direct || site.trusts_a_proxy,
        "say where requests come from: either --direct, if visitors connect straight to this \
         server, or --trusted-proxy on the daemon, for a CDN or load balancer. Behind a proxy \
         that is not named, real crawlers look like impostors"
    );
    render::web_server(&render::Choices {
        program: arguments.program,
        without_lua: arguments.without_lua,
        uses_hints: arguments.check_all != Some(true),
        listen,
        folder: arguments.output.as_deref(),
    })
}

/// Returns what to change in the installed nginx. It fails where the snippet could open the site.
fn examine_nginx(arguments: &Arguments) -> Result<Vec<String>> {
    let survey = Survey::take();
    if !arguments.without_lua {
        return Ok(match survey {
            Ok(Some(survey)) => [survey.outdated(), survey.obstacles_with_lua()].concat(),
            Ok(None) => Vec::new(),
            Err(error) => vec![error.to_string()],
        });
    }
    let Some(survey) = survey.context("cannot make sure that nginx has no `satisfy any`")? else {
        return Ok(vec![
            "nginx is not installed here, so its configuration was not read. Do not use this \
             snippet if that holds `satisfy any`"
                .into(),
        ]);
    };
    let obstacles = survey.obstacles_without_lua();
    ensure!(obstacles.is_empty(), "{}", obstacles.join("\n"));
    Ok(survey.outdated())
}

fn describe_files(report: &Report) -> String {
    let mut lines = Vec::new();
    for part in &report.parts {
        let comment = part.text.lines().next().unwrap_or_default();
        let heading = comment.trim_start_matches(['#', '-', ' ']);
        lines.extend(part.file.iter().map(|file| format!("{}\n  {heading}", file.display())));
        if let Some(backup) = &part.backup {
            lines.push(format!("  It changed; the earlier file is {}.", backup.display()));
        }
    }
    lines.extend(report.findings.iter().map(|finding| format!("warning: {finding}")));
    lines.join("\n")
}
