//! `/check`, which nginx, Apache, Caddy and Traefik ask over HTTP.

use http::StatusCode;

use super::{
    answer::{Answer, Asker, Gate, Stop, VERDICT_HEADERS},
    question::Question,
    reply::Reply,
    server::Responder,
};
use crate::policy::request::{callers::Caller, forwarded};

/// nginx's `auth_request` cannot read a body, so an answer at this path also has it in a header.
pub const PAGE_IN_A_HEADER: &str = "/check/page-in-a-header";
/// The snippets of version 0.2 ask below this path.
const OUTDATED: &str = "/check/snippet/";

/// Answers one caller's questions.
pub struct Checks<G> {
    pub caller: Caller,
    pub gate: G,
}

impl<G: Gate> Responder for Checks<G> {
    async fn respond(&self, question: &Question<'_>, reply: Reply<'_>) {
        let Question { path, ref headers, .. } = *question;
        if path == "/ping" {
            return reply.status(StatusCode::OK).finish("");
        }
        if path != "/check" && !path.starts_with("/check/") {
            return reply.status(StatusCode::NOT_FOUND).finish("Ask /check.");
        }
        let asker = Asker { caller: self.caller, is_outdated: path.starts_with(OUTDATED) };
        let request = forwarded::read(|| headers.iter().map(|line| (line.name, line.value)));
        write(self.gate.check(request, asker).await, path == PAGE_IN_A_HEADER, reply);
    }
}

fn write(Answer { verdict, crawler, stop, hint }: Answer, has_page_header: bool, reply: Reply) {
    let mut headers = reply.status(stop.as_ref().map_or(StatusCode::OK, Stop::status));
    let (name, category) =
        crawler.as_ref().map_or(("", ""), |crawler| (&crawler.id, crawler.category.into()));
    for (header, value) in VERDICT_HEADERS.into_iter().zip([verdict.into(), name, category]) {
        headers.add(header, value);
    }
    if let Some(hint) = hint {
        headers.add("X-Bot-Hint", hint.into());
    }
    let Some(stop) = stop else { return headers.finish("") };
    for (name, value) in stop.headers() {
        headers.add(name, &value);
    }
    let line = stop.into_line();
    if has_page_header {
        headers.add("X-Bot-Page", &line);
    }
    headers.finish(&line);
}
