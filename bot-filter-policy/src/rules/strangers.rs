//! What `challenge` and `budget` do with a request that no other rule has stopped.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    outcome::MatchedRequest,
    rule::{Rule, RuleAction},
};
use crate::{
    address::subscriber,
    counters::{
        Applicant, BudgetOf, Counted, CounterKey, Denial, FIRST_TURN, Hit, fifth_of, most_of,
        tenth_of,
    },
    decision::{Cause, Decision, Form, RETRY_WHEN_IN_DOUBT},
    identity::verdict::Evidence,
    protection::census,
    request::resource,
    time::Rate,
};

/// What a request has used of one rule, in case a later one stops it.
enum Used<'r> {
    Count(CounterKey, Rate),
    Budget {
        budget: BudgetOf<'r>,
        /// `None` if it was served as just anyone.
        applicant: Option<Applicant>,
        /// The count of its address's tenth, if it went into that.
        tenth: Option<CounterKey>,
    },
}

fn cause(rule: &Rule) -> Cause {
    Cause::Rule { name: rule.name.clone(), ban: None }
}

impl MatchedRequest<'_> {
    /// Challenges come before budgets, so that a request which they stop is no budget's demand.
    pub fn admit<'r>(&self, rules: impl Iterator<Item = &'r Rule> + Clone) -> Decision {
        let is_a_budget = |rule: &&Rule| matches!(rule.action, RuleAction::Budget(_));
        let mut used = SmallVec::<[Used; 2]>::new();
        for rule in rules.clone().filter(|rule| !is_a_budget(rule)).chain(rules.filter(is_a_budget))
        {
            if let Some(pass) = self.facts.pass {
                self.meter.note_pass(&rule.name, pass);
            }
            let outcome = match rule.action {
                RuleAction::Challenge { after } => self.challenge(rule, after),
                RuleAction::Budget(rate) => self.budget(rule, rate),
                _ => Ok(None),
            };
            match outcome {
                Ok(more) => used.extend(more),
                Err(stop) => {
                    used.into_iter().for_each(|used| self.undo(&used));
                    return stop;
                }
            }
        }
        Decision::Pass
    }

    fn hit(&self) -> Hit {
        Hit { at: self.meter.now.wall, kind: None }
    }

    /// Counts the request, unless the period has had all that the rate permits.
    fn is_within(&self, key: CounterKey, rate: Rate) -> bool {
        self.meter.count(key, rate, rate.count.get().saturating_add(1), self.hit()).is_ok()
    }

    fn undo(&self, used: &Used) {
        match *used {
            Used::Count(key, rate) => self.meter.uncount(key, rate, self.hit()),
            Used::Budget { budget, applicant, tenth } => {
                self.meter.give_back_to(budget, applicant);
                if let Some(key) = tenth {
                    self.meter.uncount(key, tenth_of(budget.rate), self.hit());
                }
            }
        }
    }

    /// A crawler or a link preview would store the page. An agent that signs drives a real browser.
    fn form(&self) -> Form {
        let may_be_a_browser = self.facts.claims.is_empty()
            || matches!(self.facts.judgement.evidence, Evidence::Signed(_));
        if may_be_a_browser && resource::wants_a_page(self.request) {
            Form::Page
        } else {
            Form::Text
        }
    }

    fn ask_for_a_pass(&self, rule: &Rule, first_turn: Duration) -> Decision {
        Decision::Challenge { cause: cause(rule), form: self.form(), first_turn }
    }

    fn challenge<'r>(
        &self,
        rule: &Rule,
        after: Option<Rate>,
    ) -> Result<Option<Used<'r>>, Decision> {
        if self.facts.pass.is_some() || !self.facts.can_be_challenged || !self.request.only_reads()
        {
            return Ok(None);
        }
        if let Some(rate) = after {
            let key = self.limit_key(rule);
            if self.is_within(key, rate) {
                return Ok(Some(Used::Count(key, rate)));
            }
        }
        if self.facts.judgement.evidence.is_in_doubt() {
            return Err(Decision::Limit { cause: cause(rule), retry_after: RETRY_WHEN_IN_DOUBT });
        }
        Err(self.ask_for_a_pass(rule, Duration::ZERO))
    }

    fn budget<'r>(&self, rule: &'r Rule, rate: Rate) -> Result<Option<Used<'r>>, Decision> {
        let budget = BudgetOf { name: &rule.name, rate };
        let own = (rule.id, Counted::Prefix(subscriber(self.client.address)));
        let applicant = self.applicant(own, rate);
        let mut tenth = None;
        let count = || {
            tenth = self.is_within(own, tenth_of(rate)).then_some(own);
            tenth.is_some()
        };
        match self.meter.draw(budget, applicant, count) {
            Ok(as_itself) => {
                Ok(Some(Used::Budget { budget, applicant: as_itself.then_some(applicant), tenth }))
            }
            Err(Denial::NeedsAPass) => Err(self.ask_for_a_pass(rule, FIRST_TURN)),
            // Nobody has been made to wait in a dry run, so its waits would be guesses.
            Err(Denial::Wait(_)) if self.facts.is_dry_run => Ok(None),
            Err(Denial::Wait(retry_after)) => {
                Err(Decision::Wait { cause: cause(rule), form: self.form(), retry_after })
            }
            // A text browser that a swarm has crowded out can still press the button.
            Err(Denial::Crowded(_))
                if self.facts.can_be_challenged && self.form() == Form::Page =>
            {
                Err(self.ask_for_a_pass(rule, FIRST_TURN))
            }
            Err(Denial::Crowded(retry_after)) => {
                Err(Decision::Limit { cause: cause(rule), retry_after })
            }
        }
    }

    fn applicant(&self, own: CounterKey, rate: Rate) -> Applicant {
        let request = self.request;
        if !self.facts.can_be_challenged {
            Applicant::Unreachable(self.meter.add_demand(own, most_of(rate)))
        } else if let Some(pass) = self.facts.pass {
            Applicant::Holder(pass)
        } else if census::browser(&request.agent, self.facts.claims, 0).is_some()
            && resource::may_be_for_a_document(request)
        {
            Applicant::Browser
        } else {
            Applicant::Other(self.meter.add_demand(own, fifth_of(rate)))
        }
    }
}
