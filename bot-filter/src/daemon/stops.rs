//! What a client is told when its request is stopped.

use crate::{
    http::{Stop, StopKind},
    policy::{
        actions::{Action, PolicyKey},
        decision::{Cause, Decision},
        identity::verdict::{Judgement, Verdict},
    },
};

/// Returns `None` if the request passes.
pub fn stop_for(decision: &Decision, judgement: &Judgement) -> Option<Stop> {
    let retry_after = match decision {
        Decision::Limit { retry_after, .. } => Some(*retry_after),
        _ => None,
    };
    let token = judgement.crawler.as_ref().map_or("this crawler", |crawler| &crawler.token);
    let reason = match decision.cause()? {
        Cause::Banned | Cause::Blocklist(_) if retry_after.is_some() => {
            format!("This site cannot verify {token} at the moment; try again later.")
        }
        Cause::Banned | Cause::Blocklist(_) => "This site has blocked your address.".into(),
        Cause::Rule { .. } if retry_after.is_some() => {
            "This site limits such requests; try again later.".into()
        }
        Cause::Rule { ban: Some(_), .. } => {
            "This site has blocked your address for a while.".into()
        }
        Cause::Rule { .. } => "This site does not permit this request.".into(),
        Cause::Robots => format!("This site's robots.txt does not permit {token} here."),
        Cause::Policy { action: Action::Limit(_), .. } => {
            format!("This site limits the requests of {token}; try again later.")
        }
        Cause::Policy { key: PolicyKey::Verdict(Verdict::Impostor), .. } => format!(
            "Your User-Agent says {token}, but your address does not belong to that crawler. If a \
             browser extension changes your User-Agent, turn it off."
        ),
        Cause::Policy { .. } => format!("This site does not permit {token}."),
    };
    let kind =
        retry_after.map_or(StopKind::Refused, |retry_after| StopKind::Limited { retry_after });
    Some(Stop { kind, reason, page: None })
}
