//! One crawler of the catalog.

use serde::Serialize;

use crate::{identity::names, keyword::keyword, list::Location};

keyword! {
    pub enum Category { Search, Ads, Preview, AiTraining, AiSearch, UserFetch, Seo, Monitoring, Other }
}

keyword! {
    /// Which groups of a robots.txt a crawler follows.
    pub enum Obedience { Obeys, NamedOnly, Ignores }
}

#[derive(Clone, Debug, Serialize)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent key of the catalog")]
pub struct Crawler {
    pub id: String,
    pub token: String,
    pub operator: String,
    pub category: Category,
    pub lists: Vec<String>,
    pub dns: Vec<String>,
    pub dns_ipv4_only: bool,
    pub never_ban: bool,
    /// Its operator does not document the methods, so a match verifies and a miss accuses nobody.
    pub verify_only: bool,
    pub robots: Obedience,
    pub robots_fallback: Option<String>,
    /// A name for robots.txt that no request carries.
    pub token_only: bool,
    pub aliases: Vec<String>,
    pub unless: Vec<String>,
    pub only_with: Vec<String>,
    /// The `Signature-Agent` values that name it.
    pub signature_agents: Vec<String>,
    /// Where its keys are, if not at each agent's well-known path.
    #[serde(serialize_with = "serde_with::As::<Option<serde_with::DisplayFromStr>>::serialize")]
    pub key_directory: Option<Location>,
    /// Anyone can have it sign a request, as with a hosted browser.
    pub shared: bool,
    /// Those of its lists and DNS patterns whose addresses anyone can rent.
    #[serde(skip)]
    pub shared_methods: Vec<String>,
}

impl Crawler {
    pub fn has_a_method(&self, uses_dns: bool) -> bool {
        let by_dns = uses_dns && !self.dns.is_empty();
        by_dns || !self.lists.is_empty() || !self.signature_agents.is_empty()
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.dns.iter().any(|pattern| names::matches(pattern, name))
    }
}
