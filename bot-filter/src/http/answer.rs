//! What a web server is told about a request. HTTP and SPOP carry the same headers and body.

use std::{sync::Arc, time::Duration};

use hyper::StatusCode;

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
    /// For the client to read. It holds nothing that the client or its DNS wrote.
    pub reason: String,
    /// HTML to show in place of the reason, of at most [`MAX_PAGE_BYTES`].
    pub page: Option<String>,
}

pub enum StopKind {
    Refused,
    Limited { retry_after: Duration },
    Redirected { location: String, cookie: String },
}

impl Stop {
    pub fn status(&self) -> StatusCode {
        match self.kind {
            StopKind::Refused => StatusCode::FORBIDDEN,
            StopKind::Limited { .. } => StatusCode::TOO_MANY_REQUESTS,
            StopKind::Redirected { .. } => StatusCode::SEE_OTHER,
        }
    }

    /// Each is one of [`STOP_HEADERS`].
    pub fn headers(&self) -> Vec<(&'static str, String)> {
        let media_type =
            if self.page.is_some() { "text/html; charset=utf-8" } else { "text/plain" };
        let mut headers = vec![
            ("X-Bot-Reason", self.reason.clone()),
            ("Content-Type", media_type.into()),
            ("Cache-Control", "no-store".into()),
        ];
        match &self.kind {
            StopKind::Refused => {}
            StopKind::Limited { retry_after } => {
                let seconds = retry_after.as_secs() + u64::from(retry_after.subsec_nanos() > 0);
                headers.push(("Retry-After", seconds.to_string()));
            }
            StopKind::Redirected { location, cookie } => {
                headers.extend([("Location", location.clone()), ("Set-Cookie", cookie.clone())]);
            }
        }
        headers
    }

    /// The body without its final line break. It is one line, because HAProxy escapes a line break
    /// in a variable, and nginx without Lua gets the body in a header.
    pub fn line(&self) -> String {
        self.page.as_ref().unwrap_or(&self.reason).trim_end().replace('\n', " ")
    }
}

pub trait Gate: Clone + Send + Sync + 'static {
    fn check(&self, request: Request, caller: Caller) -> impl Future<Output = Answer> + Send;

    /// A snippet that an earlier version printed is asking.
    fn note_outdated_snippet(&self);
}
