//! A request, and what can be told from it alone.

pub mod asked;
pub mod callers;
pub mod client;
pub mod forwarded;
pub mod hosts;
pub mod log_faults;
pub mod made_at;
pub mod open_paths;
pub mod path;
pub mod resource;

use std::borrow::Cow;

use self::made_at::MadeAt;

/// A request, as a web server describes it.
///
/// It has no `Debug`, so that its cookie cannot end up in a log.
#[derive(Clone, Default)]
pub struct Request<'a> {
    pub agent: Cow<'a, [u8]>,
    /// Ends with the web server's TCP peer.
    pub forwarded_for: Cow<'a, str>,
    /// Ends with the web server's own scheme.
    pub forwarded_proto: Cow<'a, str>,
    pub host: Cow<'a, str>,
    /// Empty if the web server or the log does not give it.
    pub method: Cow<'a, str>,
    /// The path and the query.
    pub target: Cow<'a, str>,
    /// The `Sec-Fetch-Mode`, `Sec-Fetch-Site`, `Sec-Fetch-Dest` and `Sec-Purpose` headers.
    pub fetch_mode: Cow<'a, str>,
    pub fetch_site: Cow<'a, str>,
    pub fetch_dest: Cow<'a, str>,
    pub purpose: Cow<'a, str>,
    pub referer: Cow<'a, str>,
    pub accept: Cow<'a, [u8]>,
    pub accept_language: Cow<'a, [u8]>,
    /// It holds the site's own secrets, so it is never logged or stored.
    pub cookie: Cow<'a, [u8]>,
    /// `None` unless the request has a `Signature-Agent`.
    pub signed: Option<Box<SignedParts>>,
    pub seen: Seen,
    /// The site's answer. Only a log knows it, and otherwise it is zero.
    pub status: u16,
    pub made_at: MadeAt,
    /// Its log has set the end of the address to zero, so the sender is not known.
    pub is_masked: bool,
    /// It comes from a replay, so the kernel has not had its turn.
    pub is_replayed: bool,
}

impl Request<'_> {
    /// A request whose method is not known counts as a GET.
    pub fn is_get(&self) -> bool {
        self.method.is_empty() || self.method.eq_ignore_ascii_case("GET")
    }

    /// Whether its browser says that another site's page has caused it.
    pub fn is_cross_site(&self) -> bool {
        self.fetch_site.trim().eq_ignore_ascii_case("cross-site")
    }

    /// Whether it is a GET or a HEAD, which carries nothing that a person has typed.
    pub fn only_reads(&self) -> bool {
        self.is_get() || self.method.eq_ignore_ascii_case("HEAD")
    }
}

/// Where a request was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Seen {
    #[default]
    AtCheck,
    /// It has been answered, so only a ban can follow.
    InLog,
    /// `/check` has had its turn, or would have found nothing to count.
    InLogAndAtCheck,
}

/// What only a signed request needs, as the web server passed it on.
#[derive(Clone, Default)]
pub struct SignedParts {
    /// The one that the client used, once trusted proxies are looked through. Only `http` and `https` count.
    pub scheme: String,
    /// Each name is in lower case, and comes once.
    pub headers: Vec<(String, String)>,
}

impl SignedParts {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }
}

/// Others' bytes as text. Checking first is several times as fast for text that is sound, as nearly
/// all is.
#[inline]
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
