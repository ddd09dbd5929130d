//! The log report: reads access logs, judges every request in them, and adds it all up.

mod batch;
mod errors;
mod export;
mod files;
mod filter;
mod findings;
mod fittings;
mod held;
mod intent;
mod leaders;
mod merge;
mod next_steps;
mod order;
mod overview;
mod page;
mod pipeline;
mod replay;
mod replay_words;
mod report;
mod sections;
mod sequel;
mod source;
mod swarm;
mod tally;
mod text;

use std::{collections::HashSet, net::IpAddr, path::PathBuf};

use anyhow::{Result, bail, ensure};
pub use export::{Export, Kind as ExportKind};
pub use filter::Filter;
pub use next_steps::next_steps;
pub use page::page;
pub use replay::{ClientRow, ReplayReport};
pub use report::Report;
pub use tally::Top;
pub use text::{Layout, describe};

use self::{
    batch::{Batch, Preparer, Request, add_hidden},
    files::Files,
    held::JudgedClaim,
    merge::Merged,
    replay::Replay,
    report::Sources,
    sequel::{Judged, Sequel},
    source::{InOrder, Source},
    swarm::Sample,
    tally::{AddressKind, Tally},
};
use crate::{
    config::Settings,
    evidence::standalone::Standalone,
    formats::logs::Part,
    policy::{
        engine::{Engine, Visit},
        identity::{
            judge::Judge,
            verdict::{Evidence, Judgement, Verdict},
        },
        list::{List, Role, Standing},
        list_set::ListSet,
        protection::census,
        request::{
            Seen,
            log_faults::{Masking, ends_in_zero},
            path::Path,
        },
        robots::Robots,
        time::Now,
    },
    presentation::words::part_of,
    system::clock,
    terminal::text::printable,
};

/// Requests that wait for DNS are set aside until there are this many, so that look-ups overlap.
const MAX_WAITING: usize = 8192;

pub struct Job<'a> {
    pub logs: &'a [PathBuf],
    pub filter: &'a Filter,
    pub top: Top,
    pub replays: bool,
    pub show_skipped: bool,
    pub robots: Option<Robots>,
}

struct Scan<'a, 'n> {
    job: Job<'a>,
    /// A replay or an export goes by the log's order, so no request can be set aside.
    has_sequel: bool,
    settings: &'a Settings,
    standalone: Standalone,
    /// It only identifies. A replay has its own, which runs on the log's clock.
    engine: Engine,
    started: Now,
    files: Files,
    /// For each file.
    masking: Vec<Masking>,
    /// The crawlers whose lists have been fetched.
    claimed: HashSet<String>,
    waiting: Vec<Request<'static, 'n>>,
    hidden: Vec<(Evidence, u64)>,
    tally: Tally,
    sample: Sample,
}

pub fn run(job: Job, export: Option<Export>, settings: &Settings) -> Result<Report> {
    let mut standalone = Standalone::open(settings, |spec| {
        job.replays || !matches!(spec.role, Role::Block | Role::Rule)
    })?;
    // The daemon would have every list, and a verified one spares addresses that claim nothing.
    standalone.fetch(|spec| {
        job.replays && (spec.role != Role::Crawler || spec.standing != Standing::Unverified)
    })?;
    let (networks, started) = (standalone.networks.clone(), clock::now());
    let is_of_proxies = |list: &&List| list.spec.is_proxy();
    let lists: Vec<List> =
        standalone.verifier.lists().iter().filter(is_of_proxies).cloned().collect();
    let lists = ListSet::from(lists);
    let proxies = Judge { lists: &lists, uses_dns: false, refetches: false, now: started };
    let replayed_rules = job.replays.then_some(&settings.policy.rules);
    let preparer = Preparer::new(&settings.catalog, &networks, proxies, job.filter, replayed_rules);
    let mut source: Box<dyn Source> = if job.replays && job.logs.len() > 1 {
        Box::new(Merged::new(job.logs, &settings.logs))
    } else {
        Box::new(InOrder::new(job.logs, &settings.logs))
    };
    let mut sequel = Sequel::new(job.replays.then(|| Replay::new(settings, &networks)), export);
    let mut scan = Scan {
        files: Files::new(job.logs),
        masking: vec![Masking::default(); job.logs.len()],
        job,
        has_sequel: sequel.has_work(),
        settings,
        standalone,
        engine: Engine::default(),
        started,
        claimed: HashSet::new(),
        waiting: Vec::new(),
        hidden: Vec::new(),
        tally: Tally::default(),
        sample: Sample::default(),
    };
    pipeline::run(&mut *source, &preparer, |batches| scan.take(batches), &mut sequel)?;
    scan.take_waiting();
    sequel.drain(scan.standalone.verifier.judge(started))?;
    for (file, error) in source.failures() {
        // The files are sound, and a replay of only some would understate every rate.
        ensure!(
            error.raw_os_error() != Some(libc::EMFILE),
            "more of these logs cover the same time than may be open at once; raise `ulimit -Hn`"
        );
        scan.files.fail(file, error);
    }
    scan.finish(sequel)
}

impl<'n> Scan<'_, 'n> {
    /// Judges and counts the next batches.
    fn take(&mut self, batches: &mut [Batch<'_, 'n>]) -> Result<Judged> {
        for batch in &mut *batches {
            if self.job.show_skipped {
                self.files.describe_skipped(batch).for_each(|line| eprintln!("{line}"));
            }
            self.files.add(batch);
            let clients = batch.requests.iter().map(|request| request.client.address);
            if self.masking[batch.chunk.file].read(clients) {
                for request in &mut batch.requests {
                    request.is_masked = ends_in_zero(request.client.address);
                }
            }
            for address in &batch.browsers_left_out {
                self.tally.browsers.add(*address);
            }
            for (evidence, requests) in batch.hidden.drain(..) {
                add_hidden(&mut self.hidden, evidence, requests);
            }
        }
        let requests = || batches.iter().flat_map(|batch| &batch.requests);
        self.fetch_lists(requests())?;
        if self.has_sequel {
            self.look_up(requests());
        }
        let mut judged_claims = Vec::new();
        for request in requests() {
            if !request.is_masked {
                self.watch_for_a_proxy(request);
            }
            let Some(claims) = &request.claims else {
                self.count(request, &Judgement::NO_CLAIM);
                continue;
            };
            let judgement = self.identify(request);
            if self.has_sequel {
                let breaks_robots = self.count(request, &judgement);
                judged_claims.push(JudgedClaim { judgement, breaks_robots });
            } else if judgement.evidence == Evidence::AwaitsDns {
                let (record, claims) = (request.record.clone().into_owned(), Some(claims.clone()));
                let fitting = request.fitting.clone();
                self.waiting.push(Request { record, claims, fitting, ..*request });
            } else {
                self.count(request, &judgement);
            }
        }
        if self.waiting.len() >= MAX_WAITING {
            self.take_waiting();
        }
        Ok(Judged {
            verifier: self.standalone.verifier.clone(),
            now: self.started,
            claims: judged_claims,
        })
    }

    #[inline]
    fn watch_for_a_proxy(&self, Request { record, client, claims, .. }: &Request) {
        let claims = claims.as_deref().unwrap_or_default();
        let browser = census::browser(&record.agent, claims, record.status);
        self.engine.watch_for_a_proxy(
            self.standalone.verifier.lists(),
            *client,
            browser,
            self.started,
        );
    }

    fn identify(&self, logged @ Request { client, claims, .. }: &Request) -> Judgement {
        let request = logged.seen(Seen::InLog);
        let visit = Visit::new(&request, *client, claims.as_deref().unwrap_or_default());
        let judge = self.standalone.verifier.judge(self.started);
        self.engine.identify_by(judge, &visit, self.standalone.names(client.address))
    }

    /// Downloads a crawler's lists when it is first claimed.
    fn fetch_lists<'r, 'a: 'r, 'o: 'r>(
        &mut self,
        requests: impl Iterator<Item = &'r Request<'a, 'o>>,
    ) -> Result<()> {
        let mut wanted = Vec::new();
        for crawler in requests.filter_map(|request| request.claims.as_deref()).flatten() {
            if !self.claimed.contains(&crawler.id) {
                self.claimed.insert(crawler.id.clone());
                wanted.extend(&crawler.lists);
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        self.standalone.fetch(|spec| wanted.contains(&&spec.name))
    }

    fn look_up<'r, 'a: 'r, 'o: 'r>(&mut self, requests: impl Iterator<Item = &'r Request<'a, 'o>>) {
        let needs_dns = |request: &Request| {
            let (claims, address) = (request.claims.as_ref()?, request.client.address);
            let judge = self.standalone.verifier.judge(self.started);
            (judge.claims(claims, Some(address), None).evidence == Evidence::AwaitsDns)
                .then_some(address)
        };
        let addresses: HashSet<IpAddr> = requests.filter_map(needs_dns).collect();
        self.standalone.look_up(addresses);
    }

    fn take_waiting(&mut self) {
        let waiting = std::mem::take(&mut self.waiting);
        self.look_up(waiting.iter());
        for request in &waiting {
            let judgement = self.identify(request);
            self.count(request, &judgement);
        }
    }

    /// Returns whether the request breaks robots.txt.
    fn count(&mut self, request: &Request, judgement: &Judgement) -> bool {
        self.tally.add(request, judgement);
        if judgement.verdict != Verdict::Verified {
            self.sample.add(request);
        }
        let mut breaks_robots = false;
        if let (Some(robots), Verdict::Verified, Some(crawler)) =
            (&self.job.robots, judgement.verdict, &judgement.crawler)
        {
            let target = String::from_utf8_lossy(&request.record.target);
            let path = Path::new(&target);
            breaks_robots = robots.is_violated(&self.settings.catalog, crawler, &path);
            if breaks_robots {
                self.tally.crawlers.add_violation(crawler, &request.record);
            }
        }
        breaks_robots
    }

    fn warnings(&self, sequel: &Sequel) -> Vec<String> {
        let replay = sequel.replay.as_ref();
        let mut needs = self.job.filter.needs();
        if replay.is_some() {
            needs.extend(self.settings.log_needs(|_| true));
            needs.extend(self.settings.policy_log_needs());
            needs.push((Part::Time, "it cannot be replayed".into()));
        }
        for (part, loss) in [
            (Part::Status, "errors to real crawlers cannot be found"),
            (Part::Target, "paths cannot be shown"),
            (Part::Bytes, "bytes are not counted"),
            (Part::Time, "days and charts leave it out"),
        ] {
            if needs.iter().all(|(needed, _)| *needed != part) {
                needs.push((part, loss.into()));
            }
        }
        let mut warnings = self.files.warnings(&needs, &self.settings.logs.chosen_keys);
        let mut masked = self.job.logs.iter().zip(&self.masking);
        warnings.extend(masked.find_map(|(log, masking)| {
            Some(format!("{} {}.", printable(&log.display().to_string()), masking.warning()?))
        }));
        warnings.extend(sequel.disorder_warning());
        if self.files.read() > 0 && self.tally.total().requests == 0 {
            warnings.push("no request is left after --since, --until, --crawler and --host; leave them out to see what the log covers.".into());
        }
        let (read, hidden) =
            (self.files.read(), self.hidden.iter().map(|(_, count)| count).sum::<u64>());
        if let Some((cause, _)) = self.hidden.iter().max_by_key(|(_, count)| count)
            && hidden * 2 > read
        {
            let warning = format!(
                "the client is not shown for {}, so claims stay unknown: {cause}. The log must hold \
                 X-Forwarded-For or the client's own address.",
                part_of(hidden, read, "request")
            );
            warnings.insert(0, warning);
        }
        warnings.extend(self.standalone.dns_warning());
        let judge = self.standalone.verifier.judge(self.started);
        warnings.extend(judge.outdated_lists(&self.settings.catalog));
        warnings.extend(self.engine.protection(judge).warnings());
        if let Some(replay) = replay {
            let mut more = replay.warnings(judge);
            more.retain(|warning| !warnings.contains(warning));
            warnings.extend(more);
            warnings.extend(self.standalone.waiting_for_networks());
        }
        warnings
    }

    fn finish(self, sequel: Sequel) -> Result<Report> {
        let warnings = self.warnings(&sequel);
        let Sequel { replay, export, .. } = sequel;
        if self.files.are_all_unreadable() {
            bail!("{}", warnings.join("\n"));
        }
        if let Some(export) = export {
            export.finish()?;
        }
        let missing = self.standalone.missing_networks();
        let judge = self.standalone.verifier.judge(self.started);
        let is_masked = self.masking.iter().any(|masking| masking.warning().is_some());
        let sources = Sources {
            files: &self.files,
            filter: self.job.filter,
            networks: &self.standalone.networks,
            kind_of: &|address| kind_of(address, judge, &self.engine, is_masked),
            swarm: swarm::find(
                &self.sample,
                self.tally.total().requests,
                self.settings.policy.rules.all(),
            ),
        };
        let mut report = Report::new(self.tally, sources, self.job.top);
        for incident in report.turned_away.iter_mut().chain(&mut report.limited) {
            incident.intended = intent::is_intended(incident, self.settings);
        }
        Ok(Report {
            findings: findings::of(&report),
            warnings,
            replay: replay.map(|replay| replay.finish(self.job.top)),
            networks_missing: missing
                .map(|why| format!("Networks and countries are not shown: {why}.")),
            ..report
        })
    }
}

/// `is_masked` says whether any of the logs masks its addresses.
fn kind_of(address: IpAddr, judge: Judge, engine: &Engine, is_masked: bool) -> Option<AddressKind> {
    match judge.hides_the_client(address) {
        Some(Evidence::Local) => Some(AddressKind::Local),
        Some(_) => Some(AddressKind::Proxy),
        None if judge.allowed(Some(address)).is_some() => Some(AddressKind::Allowed),
        None if is_masked && ends_in_zero(address) => Some(AddressKind::Masked),
        None => engine.protection(judge).unnamed_proxy(address).map(|_| AddressKind::LikelyProxy),
    }
}
