//! `/check`, which nginx, Apache, Caddy and Traefik ask over HTTP.

use hyper::{
    Response, StatusCode,
    body::Incoming,
    header::{HeaderName, HeaderValue},
};

use super::{
    answer::{Answer, Asker, Gate, Stop},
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
    let answer = gate.check(forwarded::read(lines), asker).await;
    let mut response = render(&answer);
    if let Some(stop) = answer.stop.filter(|_| path == PAGE_IN_A_HEADER) {
        response.headers_mut().insert(&PAGE, header_value(&stop.line()));
    }
    response
}

fn header_value(text: &str) -> HeaderValue {
    HeaderValue::from_bytes(text.as_bytes()).unwrap_or(HeaderValue::from_static(""))
}

fn render(Answer { verdict, crawler, stop, hint }: &Answer) -> Response<String> {
    let mut response = match stop {
        Some(stop) => plain(stop.status(), stop.line() + "\n"),
        None => plain(StatusCode::OK, ""),
    };
    let headers = response.headers_mut();
    headers.insert(&VERDICT, HeaderValue::from_static(verdict.into()));
    headers.insert(&NAME, header_value(crawler.as_ref().map_or("", |crawler| &crawler.id)));
    headers.insert(
        &CATEGORY,
        HeaderValue::from_static(crawler.as_ref().map_or("", |crawler| crawler.category.into())),
    );
    if let Some(hint) = hint {
        headers.insert(&HINT, HeaderValue::from_static(hint.into()));
    }
    for (name, value) in stop.iter().flat_map(Stop::headers) {
        let name = HeaderName::try_from(name).expect("the names are constants");
        headers.insert(name, header_value(&value));
    }
    response
}
