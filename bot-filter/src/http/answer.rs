//! What a web server is told about a request. HTTP and SPOP carry the same headers and body.

use std::{borrow::Cow, sync::Arc, time::Duration};

use http::StatusCode;

use crate::policy::{
    identity::{crawler::Crawler, verdict::Verdict},
    request::{Request, callers::Caller},
    rules::hints::Hint,
};

/// Every snippet delivers a body of this size. HAProxy's must fit one buffer with its headers.
pub const MAX_PAGE_BYTES: usize = 8 << 10;

/// The headers that a snippet gives the application.
pub const VERDICT_HEADERS: [&str; 3] = ["X-Bot-Verdict", "X-Bot-Name", "X-Bot-Category"];

/// The headers that a snippet gives a client whose request is stopped.
///
/// A snippet is printed once, so this also holds those that only some pages need.
pub const STOP_HEADERS: [&str; 9] = [
    "X-Bot-Reason",
    "Content-Type",
    "Cache-Control",
    "Retry-After",
    "Location",
    "Set-Cookie",
    "Content-Language",
    "X-Robots-Tag",
    "X-Bot-Challenge",
];

pub struct Answer {
    pub verdict: Verdict,
    pub crawler: Option<Arc<Crawler>>,
    /// `None` lets the request pass.
    pub stop: Option<Stop>,
    pub hint: Option<Hint>,
}

/// The response that the client gets in place of the site's.
pub struct Stop {
    pub kind: StopKind,
    /// One line for the client to read. It holds nothing that the client or its DNS wrote.
    pub reason: Cow<'static, str>,
    /// To show in place of the reason.
    pub page: Option<Page>,
}

pub struct Page {
    /// One line, which with a line break after it has at most [`MAX_PAGE_BYTES`].
    pub html: String,
    pub language: &'static str,
}

pub enum StopKind {
    Refused,
    Limited {
        retry_after: Duration,
    },
    /// A challenge, with the value of its header, or else a pass holder's wait.
    Held {
        retry_after: Duration,
        challenge: Option<String>,
    },
    Redirected {
        location: String,
        cookie: Option<String>,
    },
}

impl Stop {
    pub fn status(&self) -> StatusCode {
        match self.kind {
            StopKind::Refused => StatusCode::FORBIDDEN,
            StopKind::Limited { .. } | StopKind::Held { .. } => StatusCode::TOO_MANY_REQUESTS,
            StopKind::Redirected { .. } => StatusCode::SEE_OTHER,
        }
    }

    /// Each is one of [`STOP_HEADERS`].
    pub fn headers(&self) -> Vec<(&'static str, Cow<'static, str>)> {
        let media_type =
            if self.page.is_some() { "text/html; charset=utf-8" } else { "text/plain" };
        let mut headers = Vec::with_capacity(STOP_HEADERS.len());
        headers.extend([
            ("X-Bot-Reason", self.reason.clone()),
            ("Content-Type", media_type.into()),
            ("Cache-Control", "no-store".into()),
        ]);
        match &self.kind {
            StopKind::Refused => {}
            StopKind::Limited { retry_after } => headers.push(retry_header(*retry_after)),
            StopKind::Held { retry_after, challenge } => {
                headers.extend([retry_header(*retry_after), ("X-Robots-Tag", "noindex".into())]);
                headers.extend(challenge.clone().map(|value| ("X-Bot-Challenge", value.into())));
            }
            StopKind::Redirected { location, cookie } => {
                headers.push(("Location", location.clone().into()));
                headers.extend(cookie.clone().map(|value| ("Set-Cookie", value.into())));
            }
        }
        headers.extend(self.page.as_ref().map(|page| ("Content-Language", page.language.into())));
        headers
    }

    /// The body without its final line break. It is one line, because HAProxy escapes a line break
    /// in a variable, and nginx without Lua gets the body in a header.
    pub fn into_line(self) -> String {
        self.page.map_or_else(|| self.reason.into(), |page| page.html)
    }
}

fn retry_header(wait: Duration) -> (&'static str, Cow<'static, str>) {
    let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
    ("Retry-After", seconds.max(1).to_string().into())
}

/// Who asks, and through what.
#[derive(Clone, Copy)]
pub struct Asker {
    pub caller: Caller,
    /// An earlier version printed its snippet, which can deliver no page.
    pub is_outdated: bool,
}

pub trait Gate: Clone + Send + Sync + 'static {
    fn check(&self, request: Request, asker: Asker) -> impl Future<Output = Answer> + Send;
}
