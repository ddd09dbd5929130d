//! Takes down what happens, in memory. Nothing here waits for the disk, so requests may call it.

use std::sync::Mutex;

use ipnet::IpNet;

use super::{
    clients::Clients,
    tally::{AnsweredRequest, Tally},
};
use crate::{
    formats::logs::Record,
    history::{Ban, BanCount, CauseKind, Event, OTHER_BANS, Stop, Totals},
    outcomes::{IMPOSTOR, Outcome, Sign},
    policy::{
        bans::cause::BanCause,
        engine::{Answer, Visit},
        time::Now,
    },
    system::{clock, sync::locked},
};

#[derive(Default)]
pub struct Recorder {
    tally: Mutex<Tally>,
    /// The bans and the events.
    rest: Mutex<Totals>,
    pub clients: Clients,
}

impl Recorder {
    /// `follows` says whether a followed log may show the same request.
    pub fn note_check(&self, visit: &Visit, answer: &Answer, follows: bool, now: Now) {
        let (request, stop) = (visit.request, Stop::of(answer));
        let counted = AnsweredRequest { request, judgement: &answer.judgement, stop };
        if follows {
            let direct = visit.client.filter(|client| client.is_direct);
            locked(&self.tally).add_and_expect_its_line(counted, direct.map(|own| own.address));
        } else {
            locked(&self.tally).add(counted, 0);
        }
        if let Some((client, sign)) = visit.client.zip(Sign::at_check(request)) {
            self.clients.note_sign(client.address, sign);
        }
        if stop.is_some() {
            self.clients.note_stop(visit, answer, 1, now);
        }
    }

    pub fn note_line(&self, record: &Record, visit: &Visit, answer: &Answer, now: Now) {
        let (Some(client), request) = (visit.client, visit.request) else { return };
        if let Some(sign) = Sign::in_request(record) {
            self.clients.note_sign(client.address, sign);
        }
        // The request has been answered. Only a ban or a blocklist would have kept it out.
        let mut stop =
            Stop::of(answer).filter(|stop| stop.dry_run && stop.outcome == Outcome::Drop);
        let mut tally = locked(&self.tally);
        if tally.add_line_of_a_counted(request, client.address, record.bytes) {
            stop = None;
        } else {
            tally
                .add(AnsweredRequest { request, judgement: &answer.judgement, stop }, record.bytes);
        }
        drop(tally);
        if stop.is_some() || answer.decision.ban().is_some() {
            self.clients.note_stop(visit, answer, stop.is_some().into(), now);
        }
    }

    /// For a ban that a rule or an impostor's strikes have earned.
    pub fn note_ban(&self, prefix: IpNet, cause: &BanCause, reason: &str, dry_run: bool) {
        let (kind, rule) = match cause.rule() {
            Some(rule) => (CauseKind::RuleBan, rule.to_string()),
            None => (CauseKind::Policy, IMPOSTOR.into()),
        };
        self.count_bans(BanCount { cause: kind, name: rule.clone(), dry_run, bans: 1 });
        self.clients.note_ban(Ban {
            at: clock::now().wall,
            prefix,
            address: cause.client().unwrap_or(prefix.addr()),
            rule,
            reason: reason.into(),
            dry_run,
        });
    }

    /// For the `ban` command, whose addresses the ledger keeps.
    pub fn note_commanded_bans(&self, bans: u64) {
        let name = OTHER_BANS.into();
        self.count_bans(BanCount { cause: CauseKind::Ban, name, dry_run: false, bans });
    }

    fn count_bans(&self, count: BanCount) {
        locked(&self.rest).add(Totals { bans: vec![count], ..Totals::default() });
    }

    pub fn note_events(&self, events: Vec<Event>) {
        locked(&self.rest).add(Totals { events, ..Totals::default() });
    }

    /// Returns what has been counted since the last call.
    pub fn take_totals(&self) -> Totals {
        let mut totals = std::mem::take(&mut *locked(&self.rest));
        let counted = locked(&self.tally).take();
        totals.add(counted);
        totals
    }
}
