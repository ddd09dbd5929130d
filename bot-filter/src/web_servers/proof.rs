//! Proves a web server's wiring, for `doctor --url` and `init`: sends a few requests through it, and
//! says what the daemon saw of them.

use anyhow::{Context as _, Result, bail, ensure};
use reqwest::{StatusCode, header, header::HeaderMap};
use url::Url;

use super::page::Page;
use crate::{
    checks::{Level, Report},
    control::{
        Call,
        probes::{PROBE_HEADERS, ProbeKind, SeenProbe},
    },
    policy::identity::passes::button,
};

/// Makes a call to the daemon.
pub type Ask<'a> = &'a dyn Fn(&Call) -> Result<serde_json::Value>;

/// One request, as its sender and the daemon saw it.
struct Probe {
    kind: ProbeKind,
    status: StatusCode,
    headers: HeaderMap,
    /// It is read only where the daemon should have written it.
    body: Vec<u8>,
    /// One for each time that the web server asked about it.
    seen: Vec<SeenProbe>,
}

pub fn examine(report: &mut Report, ask: Ask, page: &Page) {
    let url = &page.url;
    let [passed, refused, limited, challenged, redirected] = match send(ask, page) {
        Ok(probes) => probes,
        Err(error) => return report.add("site", Level::Problem, Err(error)),
    };
    let Some(seen) = passed.seen.first() else {
        return report.add("site", Level::Problem, Err(not_asked(url, &passed, &refused)));
    };
    report.add("site", Level::Problem, asked_once(page, &passed));
    if let Some(cause) = &seen.untrusted_because {
        let error = anyhow::anyhow!("this web server's requests can earn no ban: {cause}");
        report.add("caller", Level::Problem, Err(error));
    }
    let if_hidden = if seen.is_from_this_host { Level::Warning } else { Level::Problem };
    report.add("client address", if_hidden, client(seen));
    let if_needed = if seen.has_challenges { Level::Problem } else { Level::Warning };
    report.add("headers", if_needed, headers(seen));
    report.add("refusals", Level::Problem, delivered("a refusal", &refused));
    report.add("limits", Level::Problem, delivered("a limit", &limited));
    report.add("challenges", if_needed, delivered("a challenge", &challenged));
    report.add("redirects", if_needed, delivered("the answer to its button", &redirected));
}

fn send(ask: Ask, page: &Page) -> Result<[Probe; 5]> {
    let url = &page.url;
    ensure!(matches!(url.scheme(), "http" | "https"), "give --url an http or https URL");
    let secret: String = serde_json::from_value(ask(&Call::StartProbes)?)?;
    let client = page.client()?;
    let button = url.join(button::PATH)?;
    let get = async |kind: ProbeKind| {
        let request = match kind {
            ProbeKind::Redirected => client.post(button.clone()).header(header::CONTENT_LENGTH, 0),
            _ => client.get(url.clone()),
        };
        let mut request = request.header(header::USER_AGENT, kind.user_agent(&secret));
        for (name, value) in PROBE_HEADERS {
            request = request.header(name, value);
        }
        let response = request.send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let is_ours = kind.stop().is_some_and(|stop| stop.status() == status);
        let body = if is_ours { response.bytes().await?.into() } else { Vec::new() };
        Ok(Probe { kind, status, headers, body, seen: Vec::new() })
    };
    let probes = tokio::runtime::Runtime::new()?
        .block_on(async { futures_util::future::try_join_all(ProbeKind::ALL.map(get)).await });
    let seen: Vec<SeenProbe> = serde_json::from_value(ask(&Call::FinishProbes)?)?;
    let mut probes = probes
        .map_err(reqwest::Error::without_url)
        .with_context(|| format!("cannot fetch {url}; start the web server, correct --url, or have this host trust its certificate"))?;
    for probe in &mut probes {
        probe.seen = seen.iter().filter(|seen| seen.kind == probe.kind).cloned().collect();
    }
    probes.try_into().ok().context("each kind has one probe")
}

fn not_asked(url: &Url, visitor: &Probe, crawler: &Probe) -> anyhow::Error {
    let status = visitor.status;
    let fix = if !crawler.seen.is_empty() {
        "it was asked about a crawler, so the snippet is from an earlier version. Replace it as the \
         changelog says"
    } else if status.is_redirection() {
        "give --url the address that it redirects to"
    } else if status.is_server_error() {
        "read the web server's error log, and check that every part of the snippet is in place"
    } else if status == StatusCode::UNAUTHORIZED {
        "add the snippet as the manual's guide to your web server shows, and reload it. Caddy asks \
         for a password first unless that is in a handle block, and so does nginx --without-lua"
    } else {
        "add every part of the snippet as the manual's guide to your web server shows, for HTTPS \
         too, and reload it. If they are there, read the server's error log, and check that the \
         snippet holds the daemon's address. If a CDN has cached the page, choose another"
    };
    anyhow::anyhow!("{url} answered a visitor with {status}, and /check was not asked; {fix}")
}

fn asked_once(Page { url, usual_status, .. }: &Page, passed: &Probe) -> Result<String> {
    ensure!(
        passed.seen.len() == 1,
        "/check was asked {} times about one request to {url}, so limits and strikes count too \
         fast; keep only one snippet on the request's way",
        passed.seen.len()
    );
    if let Some(usual) = usual_status {
        ensure!(
            passed.status == *usual || passed.status.is_success(),
            "{url} answered {usual} before, and now answers {}; read the web server's error log",
            passed.status
        );
    } else {
        ensure!(
            !passed.status.is_server_error() && ![403, 429].contains(&passed.status.as_u16()),
            "/check let a visitor through, but {url} answered {}; that comes from the site itself",
            passed.status
        );
    }
    Ok(format!("/check was asked about a visitor, and {url} answered {}", passed.status))
}

fn client(seen: &SeenProbe) -> Result<String> {
    let Some(address) = seen.client else {
        bail!("/check was given no address; use the configuration that `bot-filter snippet` prints")
    };
    let saw = format!("/check saw {address} (X-Forwarded-For: {})", seen.forwarded_for);
    match &seen.hidden_because {
        None => Ok(saw),
        Some(_) if seen.is_from_this_host => bail!(
            "{saw}. That is right for a request that never left this host. To test the way that \
             visitors come, give --url the site's public address"
        ),
        Some(cause) => bail!("{saw}, and could verify no crawler that comes this way: {cause}"),
    }
}

fn headers(seen: &SeenProbe) -> Result<String> {
    ensure!(
        seen.lost_headers.is_empty(),
        "/check did not get {}; replace a snippet from an earlier version, or have any CDN in front of \
         the site pass that on. A pass is the cookie bot-filter-pass",
        seen.lost_headers.join(", ")
    );
    Ok(format!("/check gets {}", PROBE_HEADERS.map(|(name, _)| name).join(", ")))
}

fn delivered(what: &str, probe: &Probe) -> Result<String> {
    const FIX: &str =
        "see the manual's guide to your web server, and what any CDN in front changes";
    let stop = probe.kind.stop().context("this probe is not stopped")?;
    let (status, wanted) = (probe.status, stop.status());
    ensure!(status == wanted, "{what} reached the client as {status}, not {wanted}; {FIX}");
    // Nobody reads a redirect's body, and nginx without Lua writes its own.
    let has_a_page = !wanted.is_redirection();
    for (name, value) in stop.headers() {
        // A site may add to a header, as with a charset or a cookie of its own.
        let is_ours = |own: &header::HeaderValue| own.as_bytes().starts_with(value.as_bytes());
        let is_needed = has_a_page || name != "Content-Type";
        ensure!(
            !is_needed || probe.headers.get_all(name).iter().any(is_ours),
            "{what} reached the client without its {name} header; {FIX}"
        );
    }
    ensure!(
        !has_a_page || probe.body.starts_with(stop.into_line().as_bytes()),
        "{what} reached the client with another page; {FIX}"
    );
    Ok(format!("{what} reaches the client whole, as {}", wanted.as_u16()))
}
