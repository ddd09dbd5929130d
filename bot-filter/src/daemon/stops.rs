//! What a client is told when its request is stopped.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    challenge_page::{self, Challenge, Contact},
    http::{Stop, StopKind},
    policy::{
        actions::{Action, PolicyEntry, PolicyKey},
        decision::{Cause, Decision, Form},
        engine::Answer,
        identity::{
            passes::{
                button::{self, Redirect},
                cookie,
                keys::PassKeys,
                pass::{Pass, PassKind},
                token,
            },
            verdict::{Judgement, Verdict},
        },
        request::Request,
    },
};

/// Writes the stops for one request.
pub struct Stops<'a> {
    pub request: &'a Request<'a>,
    /// Whether the client is the web server's own peer.
    pub is_direct: bool,
    pub keys: &'a PassKeys,
    pub contact: Option<&'a Contact>,
    pub now: Timestamp,
}

impl Stops<'_> {
    /// Returns `None` if the request passes.
    pub fn stop_for(&self, answer: &Answer) -> Option<Stop> {
        let plain = |kind, cause| Stop {
            reason: reason(cause, &kind, &answer.judgement).into(),
            kind,
            page: None,
        };
        match answer.decision {
            _ if answer.outcome.is_of_a_dry_run() => None,
            Decision::Pass => answer.is_for_the_button.then(|| self.answer_the_button()),
            Decision::Refuse(ref cause) => Some(plain(StopKind::Refused, cause)),
            Decision::Limit { ref cause, retry_after } => {
                Some(plain(StopKind::Limited { retry_after }, cause))
            }
            Decision::Challenge { form, first_turn, .. } => Some(self.challenge(form, first_turn)),
            Decision::Wait { form, retry_after, .. } => Some(Stop {
                kind: StopKind::Held { retry_after, challenge: None },
                reason: "This site is busy, and your turn has not come; try again later.".into(),
                page: (form == Form::Page)
                    .then(|| challenge_page::wait(self.request, retry_after, self.contact)),
            }),
        }
    }

    fn challenge(&self, form: Form, first_turn: Duration) -> Stop {
        // The signature keeps a token from being forged, so its id only has to differ from others'.
        let pass = Pass { id: fastrand::u64(..), issued: self.now, kind: PassKind::Solved };
        let token = &token::sign(self.keys, pass, self.request);
        let page = (form == Form::Page).then(|| {
            let action = &button::action(self.keys, token, &self.request.target);
            let challenge = Challenge { token, action, first_turn };
            challenge_page::challenge(self.request, &challenge, self.contact)
        });
        let challenge = Some(format!("{token}; bits={}", cookie::BITS));
        Stop {
            kind: StopKind::Held { retry_after: first_turn, challenge },
            reason: "This site asks for a short check here; open the page in a browser.".into(),
            page,
        }
    }

    fn answer_the_button(&self) -> Stop {
        let (kind, reason) = match button::press(self.keys, self.request, self.is_direct, self.now)
        {
            Some(Redirect { location, cookie }) => (
                StopKind::Redirected { location, cookie },
                "Go back to the page that you asked for.",
            ),
            None => (
                StopKind::Refused,
                "This button is not valid for your browser; go back, and reload the page.",
            ),
        };
        Stop { kind, reason: reason.into(), page: None }
    }
}

fn reason(cause: &Cause, kind: &StopKind, judgement: &Judgement) -> String {
    let is_a_limit = matches!(kind, StopKind::Limited { .. });
    let token = judgement.crawler.as_ref().map_or("this crawler", |crawler| &crawler.token);
    match cause {
        Cause::Banned | Cause::Blocklist(_) if is_a_limit => {
            format!("This site cannot verify {token} at the moment; try again later.")
        }
        Cause::Banned | Cause::Blocklist(_) => "This site has blocked your address.".into(),
        Cause::Rule { .. } if is_a_limit => {
            "This site limits such requests; try again later.".into()
        }
        Cause::Rule { ban: Some(_), .. } => {
            "This site has blocked your address for a while.".into()
        }
        Cause::Rule { .. } => "This site does not permit this request.".into(),
        Cause::Robots => format!("This site's robots.txt does not permit {token} here."),
        Cause::Policy(PolicyEntry { action: Action::Limit(_), .. }) => {
            format!("This site limits the requests of {token}; try again later.")
        }
        Cause::Policy(PolicyEntry { key: PolicyKey::Verdict(Verdict::Impostor), .. }) => format!(
            "Your User-Agent says {token}, but your address does not belong to that crawler. If a \
             browser extension changes your User-Agent, turn it off."
        ),
        Cause::Policy(_) => format!("This site does not permit {token}."),
    }
}
