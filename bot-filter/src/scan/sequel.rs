//! Replays and exports the requests that have been judged, in the log's order.

use anyhow::Result;

use super::{batch::Batch, export::Export, replay::Replay};
use crate::{
    evidence::verifier::Verifier,
    policy::{identity::verdict::Judgement, time::Now},
};

pub struct JudgedClaim {
    pub judgement: Judgement,
    pub breaks_robots: bool,
}

/// What judging some batches has found.
pub struct Judged {
    /// What they were judged by, and when.
    pub verifier: Verifier,
    pub now: Now,
    /// One for each request that has claims, in order. It is empty if the sequel has no work.
    pub claims: Vec<JudgedClaim>,
}

pub struct Sequel<'a, 'e> {
    pub replay: Option<Replay<'a>>,
    pub export: Option<Export<'e>>,
}

impl Sequel<'_, '_> {
    pub fn has_work(&self) -> bool {
        self.replay.is_some() || self.export.is_some()
    }

    pub fn take(&mut self, batches: &[Batch], judged: &Judged) -> Result<()> {
        if !self.has_work() {
            return Ok(());
        }
        let no_claim = JudgedClaim { judgement: Judgement::NO_CLAIM, breaks_robots: false };
        let (mut claims, judge) = (judged.claims.iter(), judged.verifier.judge(judged.now));
        for request in batches.iter().flat_map(|batch| &batch.requests) {
            let JudgedClaim { judgement, breaks_robots } = match request.claims {
                Some(_) => claims.next().expect("each claim has been judged"),
                None => &no_claim,
            };
            let replayed = self
                .replay
                .as_mut()
                .map(|replay| replay.take(request, judge, judgement, *breaks_robots));
            if let Some(export) = &mut self.export {
                let outcome =
                    replayed.as_ref().map(|(outcome, cause)| (outcome.into(), cause.as_deref()));
                export.add(request, judgement, outcome)?;
            }
        }
        Ok(())
    }
}
