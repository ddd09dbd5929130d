//! What a web server need not ask about again. This makes visitors nearly free for nginx and Apache.

use std::{sync::Arc, time::Duration};

use crate::{
    identity::crawler::Crawler,
    keyword::keyword,
    request::Request,
    rules::{Rules, hinting::Hinting},
};

/// A snippet forgets a hint after this time, so a reload or a ban takes no longer to reach it.
pub const HINT_LIFETIME: Duration = Duration::from_secs(4);

keyword! {
    pub enum Hint {
        /// No request with this User-Agent can be stopped.
        Agent,
        /// Neither the catalog nor a rule for a whole site names this User-Agent, and no rule can
        /// match this host and target for any such User-Agent.
        Target,
    }
}

impl Hint {
    /// Returns `None` if the request could be stopped or counted for what it asks or claims.
    ///
    /// It looks at no address, so it holds only while no ban or blocklist depends on HTTP.
    pub fn of(request: &Request, claims: &[Arc<Crawler>], rules: &Rules) -> Option<Self> {
        if !claims.is_empty() {
            return None;
        }
        let Hinting { checked, by_target, withholding } = &rules.hinting;
        let for_this_agent = rules.agents.narrow(checked.clone(), &request.agent);
        if for_this_agent.is_empty() {
            return Some(Self::Agent);
        }
        if !for_this_agent.and(withholding).is_empty() {
            return None;
        }
        // The target's hint goes for every address, every method and every such User-Agent.
        let mut fitting = rules.fitting_host_and_path(request, true, |all| all.and(by_target));
        fitting.next().is_none().then_some(Self::Target)
    }
}
