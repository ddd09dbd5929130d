//! `init`: sets this host up, ends its dry run, or takes it all back.

mod words;

use std::{
    cell::RefCell,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{context::Context, output::print};
use crate::{
    init::{
        apply, enforce,
        installation::Installation,
        plan::{Facts, Plan},
        record::Record,
        survey::{Answers, Survey},
        undo::{self, Scope},
    },
    policy::keyword::keyword,
    scan,
};

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Arguments {
    /// Carry the plan out without asking
    #[arg(long, short)]
    yes: bool,
    /// End the dry run
    #[arg(long, conflicts_with_all = ["undo", "trusted_proxy", "url"])]
    enforce: bool,
    /// Remove what init has added, and stop the daemon that it started
    #[arg(long, conflicts_with_all = ["trusted_proxy", "direct", "url"])]
    undo: bool,
    /// The CDN or load balancer in front: a prefix, or cloudflare, cloudfront or fastly
    #[arg(long, value_name = "SOURCE", value_delimiter = ',')]
    trusted_proxy: Vec<String>,
    /// Visitors connect straight to this server, whatever the log suggests
    #[arg(long, conflicts_with = "trusted_proxy")]
    direct: bool,
    /// Prove the wiring at this page of your site [default: its front page, from this host]
    #[arg(long)]
    url: Option<url::Url>,
    /// For the packages' removal scripts: keep the state folder, and the packages that init installed
    #[arg(long, requires = "undo", hide = true)]
    for_removal: bool,
}

keyword! {
    pub enum Outcome { Planned, Declined, SetUp, Enforced, Undone, Unchanged }
}

/// The fields are the keys of `init --json`.
#[derive(Default, Serialize)]
struct Report {
    outcome: Option<Outcome>,
    found: Option<Facts>,
    plan: Option<Plan>,
    scan: Option<scan::Report>,
    /// What was done, in words.
    steps: Vec<String>,
    warnings: Vec<String>,
}

struct Session<'a> {
    context: &'a Context,
    arguments: &'a Arguments,
    installation: Installation,
    steps: RefCell<Vec<String>>,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<ExitCode> {
    let installation = Installation::lock(&context.paths)?;
    let session = Session { context, arguments, installation, steps: <_>::default() };
    let answers = Answers {
        trusted_proxies: arguments.trusted_proxy.clone(),
        is_direct: arguments.direct,
        url: arguments.url.clone(),
    };
    let (mut record, mut report) = (Record::load()?, Report::default());
    let outcome = if arguments.undo {
        session.undo(&mut record)?
    } else if arguments.enforce {
        session.enforce(&mut record, &answers, &mut report)?
    } else {
        session.set_up(&mut record, &answers, &mut report)?
    };
    if context.output.json {
        let report = Report { outcome: Some(outcome), steps: session.steps.take(), ..report };
        context.output.report(&report, |_| String::new())?;
    }
    Ok(u8::from(outcome == Outcome::Declined).into())
}

impl Session<'_> {
    /// A terminal that has gone must not stop a run halfway, so a failure to print is ignored.
    fn say(&self, text: &str) {
        if !self.context.output.json {
            drop(print(text));
        }
    }

    fn step(&self, text: &str) {
        self.say(&format!("  {text}"));
        self.steps.borrow_mut().push(text.into());
    }

    fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && !self.context.output.json
    }

    fn set_up(
        &self,
        record: &mut Record,
        answers: &Answers,
        report: &mut Report,
    ) -> Result<Outcome> {
        if !record.unfinished.is_empty() {
            ensure!(self.arguments.yes || self.can_ask(), words::CUT_SHORT);
            self.say("An earlier init was cut short, so its changes are taken back first.");
            undo::unfinished(record, Scope::Everything, &|text| self.step(text))?;
        }
        let survey = Survey::new(&self.installation, answers)?;
        let state = survey.state(record)?;
        if state.is_enforcing() {
            ensure!(answers.trusted_proxies.is_empty(), words::LEFT_ALONE);
            self.say(words::LEFT_ALONE);
            return Ok(Outcome::Unchanged);
        }
        self.say("Looking at this host and its logs...");
        let (facts, logs) = survey.facts(&state)?;
        let plan = Plan::new(&state, &facts, &answers.trusted_proxies)?;
        let trusts_a_proxy = survey.settings(&plan.additions)?.trusts_a_proxy();
        self.say(&words::found(&state, &facts, trusts_a_proxy));
        if !plan.is_empty() {
            report.scan = survey.replay(&logs, &plan.additions)?;
            self.say(&words::replay(report.scan.as_ref(), &facts));
            self.say(&words::plan(&plan, &facts));
        }
        let left_to_do = words::left_to_do(&facts, trusts_a_proxy);
        let outcome = self.decide(&plan, &left_to_do)?;
        if matches!(outcome, Outcome::SetUp | Outcome::Unchanged) {
            self.say("");
            let work = (&plan, &facts.web_server);
            apply::run(&self.installation, record, work, &survey, &|text| self.step(text))?;
            self.warn(report)?;
            self.say(&format!("{left_to_do}\n{}", words::next(&plan)));
        }
        (report.found, report.plan) = (Some(facts), Some(plan));
        Ok(outcome)
    }

    fn decide(&self, plan: &Plan, left_to_do: &str) -> Result<Outcome> {
        if plan.is_empty() {
            return Ok(Outcome::Unchanged);
        }
        if self.arguments.yes {
            return Ok(Outcome::SetUp);
        }
        self.say(left_to_do);
        if !self.can_ask() {
            self.say("Nothing was changed. To carry this plan out:\n  sudo bot-filter init --yes");
            return Ok(Outcome::Planned);
        }
        // It is on standard error, so that it shows also when the plan is piped to a file.
        write!(io::stderr(), "Go ahead? [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if ["y", "yes"].contains(&&*answer.trim().to_ascii_lowercase()) {
            return Ok(Outcome::SetUp);
        }
        self.say("Nothing was changed.");
        Ok(Outcome::Declined)
    }

    fn enforce(
        &self,
        record: &mut Record,
        answers: &Answers,
        report: &mut Report,
    ) -> Result<Outcome> {
        ensure!(record.unfinished.is_empty(), words::CUT_SHORT);
        let survey = Survey::new(&self.installation, answers)?;
        if !enforce::run(&self.installation, record, &survey)? {
            self.say("bot-filter enforces its settings already.");
            return Ok(Outcome::Unchanged);
        }
        self.say(words::ENFORCED);
        self.warn(report)?;
        Ok(Outcome::Enforced)
    }

    fn undo(&self, record: &mut Record) -> Result<Outcome> {
        let for_removal = self.arguments.for_removal;
        if record.is_empty() {
            if !for_removal {
                self.say("init has added nothing to this host.");
            }
            return Ok(Outcome::Unchanged);
        }
        self.say("Removing what `bot-filter init` added.");
        let scope = if for_removal { Scope::KeepingPackagesAndState } else { Scope::Everything };
        undo::all(record, scope, &|text| self.step(text))?;
        Ok(Outcome::Undone)
    }

    /// Shows the running daemon's own warnings.
    fn warn(&self, report: &mut Report) -> Result<()> {
        report.warnings =
            self.installation.status()?.map(|status| status.warnings).unwrap_or_default();
        for warning in &report.warnings {
            self.say(&format!("  Warning: {warning}"));
        }
        Ok(())
    }
}
