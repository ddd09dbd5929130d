//! `robots test` and `robots generate`.

use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use reqwest::StatusCode;
use serde::Serialize;
use tracing::warn;
use url::{Position, Url};

use super::{
    context::Context,
    output::{or_dash, table_of},
};
use crate::{
    config::options::Options,
    formats::page_rules::{MAX_PDF_BYTES, PageRules, Permissions},
    lists::download,
    policy::{
        identity::{catalog::Catalog, crawler::Obedience},
        request::{hosts::HostPattern, path},
        robots,
        robots::{Decision, Robots},
    },
    system::stalls,
};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Say whether a URL may be crawled, and which line decides. Exits 1 if it may not
    Test(Test),
    /// Print the robots.txt that matches the policy
    Generate(Box<Generate>),
}

#[derive(clap::Args)]
pub struct Generate {
    /// The host that the file is for, if it has a policy or traps of its own
    #[arg(long, value_name = "HOST")]
    host: Option<HostPattern>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Test {
    /// A robots.txt file, or its URL
    file: String,
    /// The URL or path to test
    url: String,
    /// Any product token [default: a table of the catalog]
    #[arg(long, value_name = "TOKEN")]
    crawler: Option<String>,
    /// Also say whether this page may be indexed, followed and quoted
    #[arg(long, value_name = "FILE|URL")]
    page: Option<String>,
    /// The value of an X-Robots-Tag header that the page is served with
    #[arg(long, value_name = "VALUE", requires = "page")]
    x_robots_tag: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    crawler: String,
    #[serde(flatten)]
    decision: Decision,
    ignores_robots: bool,
    page: Option<Permissions>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    chosen: Option<Row>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    crawlers: Vec<Row>,
    warnings: Vec<String>,
}

pub fn run(context: &Context, action: Action) -> Result<ExitCode> {
    match action {
        Action::Test(arguments) => test(context, &arguments),
        Action::Generate(arguments) => generate(context, *arguments),
    }
}

fn generate(context: &Context, Generate { host, options }: Generate) -> Result<ExitCode> {
    let (settings, host) = (context.settings(options)?, host.map(|host| host.to_string()));
    let text = robots::generate::robots_txt(&settings.catalog, &settings.policy, host.as_deref());
    let policies = &settings.policy.actions;
    let mut warnings = policies.on(host.as_deref().unwrap_or_default()).warnings(&settings.catalog);
    let is_the_hosts =
        |own: &HostPattern| host.as_ref().is_some_and(|host| own.matches(host.as_bytes()));
    if !policies.hosts().iter().any(|(own, _)| is_the_hosts(own)) {
        warnings.extend(policies.hosts().iter().map(|(own, _)| {
            format!("this file states [policy]; for the table of {own}, give --host '{own}'")
        }));
    }
    for warning in &warnings {
        warn!("{warning}");
    }
    context
        .output
        .report(&serde_json::json!({ "text": text, "warnings": warnings }), |_| text.clone())?;
    Ok(ExitCode::SUCCESS)
}

/// The status, the `X-Robots-Tag` headers, and the body up to just past `most` bytes.
fn fetch(source: &str, max_bytes: usize) -> Result<(StatusCode, Vec<String>, Vec<u8>)> {
    let Some(url) = Url::parse(source).ok().filter(|url| url.scheme().starts_with("http")) else {
        return Ok((StatusCode::OK, Vec::new(), stalls::read_up_to(source.as_ref(), max_bytes)?));
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut response = download::get(&url, &<_>::default()).await?;
        let headers = response
            .headers()
            .get_all("x-robots-tag")
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()).into())
            .collect();
        Ok((response.status(), headers, download::body_up_to(&mut response, max_bytes).await?))
    })
}

/// Encodes the URL as a crawler would before asking for it.
fn path(text: &str) -> Result<path::Path<'static>> {
    let whole = match text.split('/').next().unwrap_or_default() {
        start if start.ends_with(':') => text.into(),
        start if start.contains('.') && text.contains('/') => format!("http://{text}"),
        _ => format!("http://site/{}", text.strip_prefix('/').unwrap_or(text)),
    };
    let url = Url::parse(&whole).with_context(|| format!("{text:?} is not a URL or a path"))?;
    Ok(path::Path::new(&url[Position::BeforePath..Position::AfterQuery]).into_owned())
}

fn read_robots(source: &str, warnings: &mut Vec<String>) -> Result<(Robots, bool)> {
    let (status, _, file) = fetch(source, robots::MAX_BYTES)?;
    if !status.is_success() {
        let stops_crawling = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        warnings.push(format!(
            "robots.txt answered {status}, so crawlers fetch {}",
            if stops_crawling { "nothing" } else { "everything" }
        ));
        return Ok((Robots::default(), stops_crawling));
    }
    let robots = Robots::parse(&file)?;
    warnings.extend(
        robots
            .is_truncated
            .then(|| "robots.txt is over 500 KiB; the rest is ignored, as Google does".into()),
    );
    Ok((robots, false))
}

fn read_page(
    source: &str,
    more_headers: &[String],
    warnings: &mut Vec<String>,
) -> Result<PageRules> {
    let (status, headers, body) = fetch(source, MAX_PDF_BYTES)?;
    ensure!(status.is_success(), "the server answered {status}");
    let page = PageRules::read(&body, &[&headers, more_headers].concat());
    warnings.extend(page.exceeds.map(|limit| {
        format!("the page is over {} MB, and Googlebot reads only that much", limit / 1_000_000)
    }));
    Ok(page)
}

fn test(context: &Context, arguments: &Test) -> Result<ExitCode> {
    let (catalog, path) = (context.settings(<_>::default())?.catalog, path(&arguments.url)?);
    let mut warnings = Vec::new();
    let (robots, is_closed) =
        read_robots(&arguments.file, &mut warnings).with_context(|| arguments.file.clone())?;
    let page = (arguments.page.as_ref())
        .map(|page| {
            read_page(page, &arguments.x_robots_tag, &mut warnings).with_context(|| page.clone())
        })
        .transpose()?;
    let row = |token: String| {
        let decision = robots.decide(&catalog, &token, &path);
        Row {
            decision: Decision { allowed: decision.allowed && !is_closed, ..decision },
            ignores_robots: catalog
                .crawler(&token)
                .is_some_and(|crawler| crawler.robots == Obedience::Ignores),
            page: page.as_ref().map(|page| page.permissions(&robots::lineage(&catalog, &token))),
            crawler: token,
        }
    };
    let chosen = arguments.crawler.as_ref().map(|crawler| row(token(&catalog, crawler)));
    let crawlers: Vec<Row> = catalog
        .crawlers
        .iter()
        .filter(|_| chosen.is_none())
        .map(|crawler| row(crawler.id.clone()))
        .collect();
    if chosen
        .iter()
        .chain(&crawlers)
        .any(|row| !row.decision.allowed && row.page.as_ref().is_some_and(|page| !page.index))
    {
        warnings.push(
            "robots.txt hides the page's noindex from a crawler that it blocks, so the URL can \
             still be indexed; allow the crawl"
                .into(),
        );
    }
    let report = Report { chosen, crawlers, warnings };
    context.output.report(&report, describe)?;
    Ok(u8::from(report.chosen.is_some_and(|row| !row.decision.allowed)).into())
}

/// A whole User-Agent stands for the crawler that it claims.
fn token(catalog: &Catalog, text: &str) -> String {
    let claim = catalog.claims.find(text.as_bytes()).pop().filter(|_| text.contains(' '));
    claim.map_or_else(|| robots::token(text.trim().as_bytes()), |crawler| crawler.id.clone())
}

fn describe(report: &Report) -> String {
    let rows = report.chosen.iter().chain(&report.crawlers);
    let cells = |Row { crawler, decision, ignores_robots, page }: &Row| {
        let word = |yes| if yes { "yes" } else { "no" }.to_owned();
        let page = page.iter().flat_map(|page| {
            let length = page.max_snippet.map(|most| format!(", up to {most} characters"));
            let parts = (page.data_nosnippet > 0)
                .then(|| format!(", except {} data-nosnippet parts", page.data_nosnippet));
            [
                word(page.index),
                word(page.follow),
                word(page.snippet)
                    + &length.into_iter().chain(parts).filter(|_| page.snippet).collect::<String>(),
            ]
        });
        let rule = decision
            .line
            .zip(decision.rule.as_ref())
            .map_or("no rule matches".into(), |(line, rule)| format!("line {line}: {rule}"));
        let crawl = if decision.allowed { "allowed" } else { "disallowed" };
        let why = [
            or_dash(decision.group.as_ref()),
            rule + if *ignores_robots { " (it ignores robots.txt)" } else { "" },
        ];
        [crawler.clone(), crawl.into()].into_iter().chain(page).chain(why).collect()
    };
    let page_headings: &[&str] = if rows.clone().any(|row| row.page.is_some()) {
        &["INDEX", "FOLLOW", "QUOTE"]
    } else {
        &[]
    };
    let table = table_of(
        &[&["CRAWLER", "CRAWL"], page_headings, &["GROUP", "DECIDED BY"]].concat(),
        rows.map(cells),
    );
    report.warnings.iter().fold(table, |text, warning| text + "\nWarning: " + warning)
}
