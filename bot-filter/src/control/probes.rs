//! The requests that `doctor --url` sends through the operator's web server, and their answers.

use std::{net::IpAddr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::http::{MAX_PAGE_BYTES, Page, Stop, StopKind};

/// Every probe carries these, and the daemon reports which did not arrive. A CDN may pass on only
/// the cookies that it knows, so this one has the name of a pass.
pub const PROBE_HEADERS: [(&str, &str); 3] =
    [("Cookie", "bot-filter-pass=doctor"), ("Accept", "text/html"), ("Accept-Language", "en")];

/// There is a probe for each answer that the daemon can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProbeKind {
    Passed,
    Refused,
    Limited,
    Challenged,
    /// It is sent as the press of a page's button.
    Redirected,
}

impl ProbeKind {
    pub const ALL: [Self; 5] =
        [Self::Passed, Self::Refused, Self::Limited, Self::Challenged, Self::Redirected];

    /// It claims no crawler, so no log shows an impostor. The first is a visitor's, which shows
    /// whether the web server asks about everyone.
    pub fn user_agent(self, secret: &str) -> String {
        match self {
            Self::Passed => format!("Mozilla/5.0 ({secret})"),
            kind => format!("bot-filter-doctor ({kind:?} {secret})"),
        }
    }

    /// What the client should get.
    pub fn stop(self) -> Option<Stop> {
        let (kind, page) = match self {
            Self::Passed => return None,
            Self::Refused => (StopKind::Refused, None),
            Self::Limited => {
                (StopKind::Limited { retry_after: Duration::from_secs(1) }, Some(largest_page()))
            }
            Self::Challenged => {
                let challenge = Some("doctor; bits=0".into());
                (StopKind::Held { retry_after: Duration::ZERO, challenge }, Some(largest_page()))
            }
            Self::Redirected => {
                let cookie = Some("bot-filter-pass=doctor; Max-Age=0; Path=/".into());
                (StopKind::Redirected { location: "/?bot-filter-doctor".into(), cookie }, None)
            }
        };
        Some(Stop { kind, reason: "This is a test.".into(), page })
    }
}

/// Its characters mean something in one web server's configuration or another.
fn largest_page() -> Page {
    let page = r#"<!doctype html><p title="$uri %[src] {host} \n">This is a test. ¿Sí?"#;
    let html = format!("{page}{}", ".".repeat(MAX_PAGE_BYTES - page.len() - 1));
    Page { html, language: "en" }
}

/// What a web server told the daemon about a probe.
#[derive(Clone, Serialize, Deserialize)]
pub struct SeenProbe {
    pub kind: ProbeKind,
    pub forwarded_for: String,
    pub client: Option<IpAddr>,
    pub is_from_this_host: bool,
    /// Why the address says nothing of who sent the request, if it does not.
    pub hidden_because: Option<String>,
    /// The names of the [`PROBE_HEADERS`] that did not arrive.
    pub lost_headers: Vec<String>,
    /// Whether any rule needs the page, the button and the cookie to get through.
    pub has_challenges: bool,
    /// Why this web server's requests count for no ban or limit, if they do not.
    pub untrusted_because: Option<String>,
}
