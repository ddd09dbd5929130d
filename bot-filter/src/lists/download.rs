//! Fetches a body from a URL or a file, within the limits on size and time.

use std::{path::Path, sync::OnceLock, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Client, ClientBuilder, Response, StatusCode, header, redirect};
use url::Url;

use crate::{
    formats::lists::MAX_BYTES,
    policy::{
        identity::signatures::keys::{KeySet, MAX_DIRECTORY_BYTES},
        list::Validators,
    },
    system::stalls,
};

const TOO_LARGE: &str = "it is larger than the limit of 128 MiB";
const TIME_LIMIT: Duration = Duration::from_mins(1);

pub fn client_builder(redirects: redirect::Policy) -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("bot-filter/", env!("CARGO_PKG_VERSION")))
        .redirect(redirects)
}

/// Built on first use, since reading the system's certificates takes time and memory.
fn client(cell: &'static OnceLock<Client>, redirects: redirect::Policy) -> Result<&'static Client> {
    if let Some(client) = cell.get() {
        return Ok(client);
    }
    let client = client_builder(redirects)
        .timeout(TIME_LIMIT)
        .pool_max_idle_per_host(0)
        .build()
        .context("cannot set up TLS; install the ca-certificates package")?;
    Ok(cell.get_or_init(|| client))
}

fn refusal(previous: &[Url], next: &Url) -> Option<&'static str> {
    if next.scheme() != "https" && previous.iter().any(|url| url.scheme() == "https") {
        return Some("it redirects from https to http");
    }
    (previous.len() > 10).then_some("it redirects more than 10 times")
}

fn explain(error: reqwest::Error) -> anyhow::Error {
    if error.is_timeout() {
        return anyhow!("it timed out: the limit is {} s", TIME_LIMIT.as_secs());
    }
    error.without_url().into()
}

pub async fn get(url: &Url, known: &Validators) -> Result<Response> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    let redirects =
        redirect::Policy::custom(|attempt| match refusal(attempt.previous(), attempt.url()) {
            Some(reason) => attempt.error(reason),
            None => attempt.follow(),
        });
    send(client(&CLIENT, redirects)?, url, known).await
}

pub async fn get_without_redirects(url: &Url, known: &Validators) -> Result<Response> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    send(client(&CLIENT, redirect::Policy::none())?, url, known).await
}

async fn send(client: &Client, url: &Url, known: &Validators) -> Result<Response> {
    let mut request = client.get(url.clone());
    for (name, value) in
        [(header::IF_NONE_MATCH, &known.etag), (header::IF_MODIFIED_SINCE, &known.last_modified)]
    {
        if let Some(value) = value {
            request = request.header(name, value);
        }
    }
    request.send().await.map_err(explain)
}

pub fn validators(response: &Response) -> Validators {
    let text = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    Validators { etag: text(header::ETAG), last_modified: text(header::LAST_MODIFIED) }
}

/// Reads until the body ends or is longer than `max_bytes` bytes.
pub async fn body_up_to(response: &mut Response, max_bytes: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= max_bytes
        && let Some(chunk) = response.chunk().await.map_err(explain)?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// `None` means that the copy which `known` describes is still current.
pub async fn list(url: &Url, known: &Validators) -> Result<Option<(Vec<u8>, Validators)>> {
    let mut response = get(url, known).await?;
    let status = response.status();
    if status == StatusCode::NOT_MODIFIED {
        return Ok(None);
    }
    ensure!(status == StatusCode::OK, "the server answered {status}");
    ensure!(response.content_length().unwrap_or(0) <= MAX_BYTES as u64, TOO_LARGE);
    let body = body_up_to(&mut response, MAX_BYTES).await?;
    ensure!(body.len() <= MAX_BYTES, TOO_LARGE);
    Ok(Some((body, validators(&response))))
}

pub fn list_file(path: &Path) -> Result<Vec<u8>> {
    let body = stalls::read_up_to(path, MAX_BYTES)?;
    ensure!(body.len() <= MAX_BYTES, TOO_LARGE);
    Ok(body)
}

pub fn key_file(path: &Path) -> Result<KeySet> {
    KeySet::parse(&stalls::read_up_to(path, MAX_DIRECTORY_BYTES)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_never_leaves_https() {
        let [plain, secure] = ["http://a.test/", "https://a.test/"].map(|u| Url::parse(u).unwrap());
        assert_eq!(refusal(std::slice::from_ref(&plain), &secure), None);
        assert!(refusal(&[plain.clone(), secure], &plain).is_some());
    }
}
