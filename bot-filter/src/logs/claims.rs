//! Remembers each User-Agent's claims. A log has few distinct ones, and finding them is slow.

use std::sync::Arc;

use foldhash::HashMap;

use crate::policy::identity::{catalog::Catalog, crawler::Crawler};

const MAX_AGENTS: usize = 8192;
const MAX_AGENT_BYTES: usize = 400;

/// The crawlers that a User-Agent names. `None` if it names none.
pub type Claims = Option<Arc<[Arc<Crawler>]>>;

/// It holds the claims of one catalog.
#[derive(Clone, Default)]
pub struct KnownClaims(HashMap<Box<[u8]>, Claims>);

impl KnownClaims {
    pub fn of(&mut self, agent: &[u8], catalog: &Catalog) -> Claims {
        if let Some(known) = self.0.get(agent) {
            return known.clone();
        }
        let found = catalog.claims.find(agent);
        let claims = (!found.is_empty()).then(|| found.into());
        if self.0.len() == MAX_AGENTS {
            self.0.clear();
        }
        if agent.len() <= MAX_AGENT_BYTES {
            self.0.insert(agent.into(), claims.clone());
        }
        claims
    }
}
