//! Sums up in one word how an address stands.

use crate::{
    history::{CauseKind, Stop},
    outcomes::Outcome,
};

#[derive(Clone, Copy)]
pub enum State {
    Blocked,
    Limited,
    Challenged,
    WouldBeChallenged,
    DryRun,
    WouldHaveBeenStopped,
    ClaimWasRefused,
    RuleStoppedARequest,
    NotBlocked,
}

/// What is known to stand in an address's way.
pub struct Obstacles<'a> {
    /// Whether the whole daemon is in a dry run.
    pub is_dry_run: bool,
    /// The kernel drops its packets, or would but for that dry run.
    pub is_dropped: bool,
    pub would_be_banned: bool,
    /// What would stop a request now.
    pub now: Option<&'a Stop>,
    /// What stopped its latest request for what that asked or claimed.
    pub earlier: Option<&'a Stop>,
}

impl Obstacles<'_> {
    pub fn state(&self) -> State {
        let is_real = |stop: &&Stop| !stop.dry_run && !self.is_dry_run;
        if self.is_dropped {
            return if self.is_dry_run { State::DryRun } else { State::Blocked };
        }
        // What really happens comes before what a rule's dry run would add.
        match (self.now.filter(is_real), self.earlier.filter(is_real)) {
            (Some(stop), _) | (None, Some(stop)) if stop.outcome.is_a_challenge() => {
                State::Challenged
            }
            (Some(Stop { outcome: Outcome::Limit, .. }), _) => State::Limited,
            (Some(_), _) => State::Blocked,
            (None, Some(Stop { cause: CauseKind::Rule, .. })) => State::RuleStoppedARequest,
            (None, Some(_)) => State::ClaimWasRefused,
            (None, None) if self.would_be_banned => State::DryRun,
            (None, None) => match (self.now, self.earlier) {
                (Some(stop), _) | (None, Some(stop)) if stop.outcome.is_a_challenge() => {
                    State::WouldBeChallenged
                }
                (Some(_), _) => State::DryRun,
                (None, Some(_)) => State::WouldHaveBeenStopped,
                (None, None) => State::NotBlocked,
            },
        }
    }
}
