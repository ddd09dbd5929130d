//! `/check`, which nginx, Apache, Caddy and Traefik ask over HTTP.

use std::{borrow::Cow, sync::LazyLock};

use hyper::{
    Response, StatusCode,
    body::{Bytes, Incoming},
    header::{HeaderMap, HeaderName, HeaderValue},
};

use super::{
    answer::{Answer, Asker, Gate, STOP_HEADERS, Stop, VERDICT_HEADERS},
    server::plain,
};
use crate::policy::request::{callers::Caller, forwarded};

/// nginx's `auth_request` cannot read a body, so an answer at this path also has it in a header.
pub const PAGE_IN_A_HEADER: &str = "/check/page-in-a-header";
/// The snippets of version 0.2 ask below this path.
const OUTDATED: &str = "/check/snippet/";

static VERDICT: HeaderName = HeaderName::from_static("x-bot-verdict");
static NAME: HeaderName = HeaderName::from_static("x-bot-name");
static CATEGORY: HeaderName = HeaderName::from_static("x-bot-category");
static HINT: HeaderName = HeaderName::from_static("x-bot-hint");
static PAGE: HeaderName = HeaderName::from_static("x-bot-page");
static STOP_NAMES: LazyLock<[HeaderName; STOP_HEADERS.len()]> =
    LazyLock::new(|| STOP_HEADERS.map(|name| name.parse().expect("the names are constants")));

pub async fn respond(
    question: hyper::Request<Incoming>,
    caller: Caller,
    gate: impl Gate,
) -> Response<String> {
    let path = question.uri().path();
    if !path.strip_prefix("/check").is_some_and(|below| below.is_empty() || below.starts_with('/'))
    {
        return if path == "/ping" {
            plain(StatusCode::OK, "")
        } else {
            plain(StatusCode::NOT_FOUND, "Ask /check.\n")
        };
    }
    let asker = Asker { caller, is_outdated: path.starts_with(OUTDATED) };
    let lines = || question.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    render(gate.check(forwarded::read(lines), asker).await, path == PAGE_IN_A_HEADER)
}

fn header_value(text: Cow<'static, str>) -> HeaderValue {
    let bytes = match text {
        Cow::Borrowed(text) => Bytes::from(text),
        Cow::Owned(text) => Bytes::from(text),
    };
    HeaderValue::from_maybe_shared(bytes).unwrap_or(HeaderValue::from_static(""))
}

fn render(
    Answer { verdict, crawler, stop, hint }: Answer,
    has_page_header: bool,
) -> Response<String> {
    let mut response =
        stop.map_or_else(|| plain(StatusCode::OK, ""), |stop| stopped(stop, has_page_header));
    let headers = response.headers_mut();
    let (name, category) = match crawler {
        Some(crawler) => (crawler.id.clone().into(), crawler.category.into()),
        None => ("".into(), ""),
    };
    headers.insert(&VERDICT, HeaderValue::from_static(verdict.into()));
    headers.insert(&NAME, header_value(name));
    headers.insert(&CATEGORY, HeaderValue::from_static(category));
    if let Some(hint) = hint {
        headers.insert(&HINT, HeaderValue::from_static(hint.into()));
    }
    response
}

fn stopped(stop: Stop, has_page_header: bool) -> Response<String> {
    let mut headers = HeaderMap::with_capacity(STOP_HEADERS.len() + VERDICT_HEADERS.len());
    for (name, value) in stop.headers() {
        let index = STOP_HEADERS.iter().position(|known| *known == name);
        headers.insert(&STOP_NAMES[index.expect("the table has them all")], header_value(value));
    }
    let (status, line) = (stop.status(), stop.into_line());
    if has_page_header {
        headers.insert(&PAGE, header_value(line.clone().into()));
    }
    let mut response = plain(status, line + "\n");
    *response.headers_mut() = headers;
    response
}
