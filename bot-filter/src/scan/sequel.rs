//! Replays the requests that have been judged in order of time, and exports them.

use anyhow::Result;

use super::{
    batch::Batch,
    export::Export,
    held::{Held, JudgedClaim, MAX_HELD},
    replay::Replay,
};
use crate::{
    evidence::verifier::Verifier,
    policy::{
        identity::{judge::Judge, verdict::Judgement},
        time::Now,
    },
    presentation::words::{count, counted},
};

static NO_CLAIM: JudgedClaim = JudgedClaim { judgement: Judgement::NO_CLAIM, breaks_robots: false };

/// What judging some batches has found.
pub struct Judged {
    /// What they were judged by, and when.
    pub verifier: Verifier,
    pub now: Now,
    /// One for each request that has claims, in order. It is empty if the sequel has no work.
    pub claims: Vec<JudgedClaim>,
}

pub struct Sequel<'n, 'e> {
    pub replay: Option<Replay<'n>>,
    pub export: Option<Export<'e>>,
    held: Held<'n>,
}

impl<'n, 'e> Sequel<'n, 'e> {
    pub fn new(replay: Option<Replay<'n>>, export: Option<Export<'e>>) -> Self {
        Self { replay, export, held: Held::default() }
    }

    pub fn has_work(&self) -> bool {
        self.replay.is_some() || self.export.is_some()
    }

    pub fn take(&mut self, batches: &[Batch<'_, 'n>], judged: &Judged) -> Result<()> {
        if !self.has_work() {
            return Ok(());
        }
        let (mut claims, judge) = (judged.claims.iter(), judged.verifier.judge(judged.now));
        for request in batches.iter().flat_map(|batch| &batch.requests) {
            let claim =
                request.claims.as_ref().map(|_| claims.next().expect("each claim has been judged"));
            if let (None, Some(export)) = (&self.replay, &mut self.export) {
                export.add(request, &claim.unwrap_or(&NO_CLAIM).judgement, None)?;
                continue;
            }
            if let Some(replay) = &mut self.replay {
                replay.foresee(request);
            }
            self.held.push(request, claim);
            while self.held.is_full() {
                self.replay_the_earliest(judge)?;
            }
        }
        Ok(())
    }

    /// Replays the requests that are still held.
    pub fn drain(&mut self, judge: Judge) -> Result<()> {
        while self.replay_the_earliest(judge)? {}
        Ok(())
    }

    /// Returns whether there was one.
    fn replay_the_earliest(&mut self, judge: Judge) -> Result<bool> {
        let (Some(replay), Some((turn, request, claim))) = (&mut self.replay, self.held.pop())
        else {
            return Ok(false);
        };
        let claim = claim.unwrap_or(&NO_CLAIM);
        let (outcome, cause) = replay.take(turn, &request, judge, claim);
        if let Some(export) = &mut self.export {
            export.add(&request, &claim.judgement, Some((outcome.into(), cause.as_deref())))?;
        }
        Ok(true)
    }

    pub fn disorder_warning(&self) -> Option<String> {
        (self.held.late() > 0).then(|| {
            format!(
                "time goes back too far to put {} in order, since the replay looks only {} lines ahead. \
                 They are replayed apart from the rest, so some bans and limits may be missing. If a \
                 log joins several, name each apart, and the replay will merge them",
                counted(self.held.late(), "line"),
                count(MAX_HELD as u64)
            )
        })
    }
}
