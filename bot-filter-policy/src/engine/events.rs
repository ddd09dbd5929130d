//! What the engine is given, and what it gives back.

use std::{net::IpAddr, sync::Arc, time::Duration};

use ipnet::IpNet;

use crate::{
    bans::automatic::EarnedBan,
    decision::{Decision, Outcome},
    identity::{
        crawler::Crawler, judge::Judge, passes::pass::Pass, signatures::Proof, verdict::Judgement,
    },
    networks::Networks,
    policy::Policy,
    protection::learned::Lesson,
    request::{Request, client::Client},
    robots::history::Violation,
    rules::{Fitting, hints::Hint},
    time::Now,
};

/// The settings, the lists and the time, as they are when an event happens.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    /// It has a clock of its own, because a replay judges an old log by today's lists.
    pub judge: Judge<'a>,
    pub networks: &'a Networks,
    pub is_dry_run: bool,
    /// No proxy stands before the site, and every interface is filtered.
    pub kernel_sees_every_client: bool,
    pub now: Now,
}

impl Context<'_> {
    /// The context as it is for a rule with its own `dry-run`.
    pub(super) fn in_a_dry_run(self) -> Self {
        Self { is_dry_run: true, ..self }
    }
}

/// What a request may leave behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    InFull,
    /// Its caller is not trusted. It has limits apart, and nothing is held against its address.
    Apart,
    /// It was never made, as with `why`.
    Preview,
}

/// A request, with who sent it and whom it claims to be.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub request: &'a Request<'a>,
    /// `None` if the web server named no address.
    pub client: Option<Client>,
    pub claims: &'a [Arc<Crawler>],
    /// What its signatures show, if it has any.
    pub proof: Option<Proof<'a>>,
    /// The good pass that it carries.
    pub pass: Option<Pass>,
    /// Its web server can deliver the challenge's page.
    pub can_be_challenged: bool,
    /// What it could be told not to ask again, if nothing stands in the way. It takes a search of the
    /// rules, so it is worked out only for a request that passes.
    pub hint: &'a (dyn Fn() -> Option<Hint> + Sync),
    /// What [`Rules::fitting`] says of it, if the driver knows that already.
    ///
    /// [`Rules::fitting`]: crate::rules::Rules::fitting
    pub fitting: Option<&'a Fitting>,
    pub counting: Counting,
}

impl<'a> Visit<'a> {
    /// A request that counts, and has no signature and no pass.
    pub fn new(request: &'a Request<'a>, client: Client, claims: &'a [Arc<Crawler>]) -> Self {
        Self {
            request,
            client: Some(client),
            claims,
            proof: None,
            pass: None,
            can_be_challenged: true,
            hint: &|| None,
            fitting: None,
            counting: Counting::InFull,
        }
    }
}

/// A request cannot be judged before DNS has been asked about this address. A cached answer will do.
#[derive(Clone, Copy, Debug)]
pub struct LookUp(pub IpAddr);

/// What a request gets, and what follows from it.
pub struct Answer {
    pub judgement: Judgement,
    /// It is carried out unless `outcome` is of a dry run.
    pub decision: Decision,
    /// If a ban stops the request, the rule that made that ban.
    pub banned_by: Option<Arc<str>>,
    pub outcome: Outcome,
    pub hint: Option<Hint>,
    /// It is the press of a page's button, which [`button::press`] is to answer in the site's place.
    ///
    /// [`button::press`]: crate::identity::passes::button::press
    pub is_for_the_button: bool,
    pub violation: Option<Violation>,
    /// Whether it belongs in the counters, the log and the records that `why` reads.
    pub is_recorded: bool,
    pub effects: Vec<Effect>,
}

/// Something that the engine's driver is to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Ask DNS afresh, whatever is cached, and hand the names to `Engine::dns_answer`.
    LookUpAgain(IpAddr),
    /// Fetch each of these lists that is older than `max_age`, and then call `Engine::new_list`.
    Fetch {
        lists: Vec<String>,
        max_age: Duration,
    },
    /// Put what `automatic::entries` makes of it in the ledger, and then call `Engine::settle`.
    Ban(EarnedBan),
    /// Store it, and put what `automatic::take_back` makes of the bans around it in the ledger.
    Learn(Lesson),
    Report(Report),
}

/// Something that the operator should be able to read of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// It would be in force, but for the dry run.
    WouldBan(EarnedBan),
    /// A second look has cleared the client, or has had no answer.
    Spared {
        client: IpNet,
        crawler: String,
    },
    BreakerTripped,
    /// Demand has gone over a rule's budget, or has been under it again for a period.
    Surge {
        rule: Arc<str>,
        has_begun: bool,
    },
}
