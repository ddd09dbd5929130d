//! Signs that a site wants a client. They only sort a report, and spare nobody.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use memchr::memmem::Finder;

use crate::{
    formats::logs::{Part, Record},
    policy::{
        keyword::keyword,
        request::{Request, path::before_query, resource::FileType},
    },
};

/// Crawlers put this before the address of their own page.
static ABOUT_LINK: LazyLock<Finder> = LazyLock::new(|| Finder::new("+http"));
/// Below these, a forge shows a repository's files as content, and scrapers follow the links to them.
static REPOSITORY_VIEWS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let views = [
        "/tree/",
        "/plain/",
        "/blob/",
        "/raw/",
        "/blame/",
        "/log/",
        "/diff/",
        "/commit/",
        "/commits/",
        "/src/branch/",
        "/src/tag/",
    ];
    AhoCorasick::new(views).expect("the words are few and short")
});
const FEED_ENDS: [&str; 8] =
    ["/feed", "/feed/", "/rss", "/atom/", ".rss", ".atom", "/feed.xml", "/atom.xml"];
const AGENT_WORDS: [(Sign, &[&str]); 3] = [
    (Sign::Git, &["git/", "git-lfs/", "libgit2"]),
    (Sign::FeedReader, &["feed", "rss", "newsboat", "miniflux", "newsblur", "inoreader"]),
    (
        Sign::Monitor,
        &["monitor", "uptime", "check_http", "blackbox", "healthcheck", "gatus", "zabbix"],
    ),
];

keyword! {
    /// The strongest comes first.
    pub enum Sign { Person, SignedIn, Git, FeedReader, Monitor }
}

impl Sign {
    pub fn strongest(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).min()
    }

    /// Only what the site served counts, since a scanner asks for everything.
    pub fn in_request(record: &Record) -> Option<Self> {
        let was_served = matches!(record.status, 200..300 | 304) || !record.parts.has(Part::Status);
        let path = record.path();
        let names_a_page = !record.referer.is_empty() || !record.parts.has(Part::Referer);
        if !was_served {
            None
        } else if is_a_browser_loading_a_page(path, &record.agent, names_a_page) {
            Some(Self::Person)
        } else if record.has_user {
            Some(Self::SignedIn)
        } else if path.ends_with(b"/git-upload-pack") {
            Some(Self::Git)
        } else {
            FEED_ENDS.iter().any(|end| path.ends_with(end.as_bytes())).then_some(Self::FeedReader)
        }
    }

    /// `/check` does not know whether the site will serve a request, so it must come from a page.
    pub fn at_check(request: &Request) -> Option<Self> {
        let path = before_query(&request.target).as_bytes();
        (!request.referer.is_empty() && is_a_browser_loading_a_page(path, &request.agent, true))
            .then_some(Self::Person)
    }

    pub fn in_agent(agent: &str) -> Option<Self> {
        let agent = agent.to_ascii_lowercase();
        let named =
            AGENT_WORDS.iter().find(|(_, words)| words.iter().any(|word| agent.contains(word)));
        named.map(|(sign, _)| *sign)
    }
}

/// Scrapers rarely fetch styles or scripts. They do fetch images, but a browser says for which page.
fn is_a_browser_loading_a_page(path: &[u8], agent: &[u8], names_a_page: bool) -> bool {
    let is_for_a_page = match FileType::of(path) {
        None => false,
        Some(FileType::PagePart) => true,
        Some(FileType::Image) => names_a_page,
    };
    is_for_a_page
        && agent.starts_with(b"Mozilla/")
        && ABOUT_LINK.find(agent).is_none()
        && !REPOSITORY_VIEWS.is_match(path)
}
