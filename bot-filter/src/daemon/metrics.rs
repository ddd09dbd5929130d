//! The running state, for Prometheus. No label ever holds an address or a User-Agent.

use std::sync::Arc;

use anyhow::{Result, bail};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{parts::Daemon, status, supervisor::off_thread};
use crate::{
    control::{Stats, Status},
    history::EventKind,
    http::Monitor,
    policy::identity::{
        catalog::Catalog,
        crawler::{Category, Crawler},
        verdict::Verdict,
    },
    terminal::{logging, text::printable},
};

type Labels = Vec<(&'static str, String)>;

impl Monitor for Arc<Daemon> {
    async fn metrics(&self) -> Result<String> {
        let daemon = self.clone();
        off_thread(move || render(&daemon)).await
    }

    async fn health(&self) -> Result<()> {
        let current = self.current.clone();
        for interface in off_thread(move || current.interfaces()).await {
            if let Some(error) = interface.error {
                bail!("{} is not filtered: {error}", interface.name);
            }
        }
        Ok(())
    }
}

struct Metrics(Registry);

impl Metrics {
    fn counter(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        let family = Family::<Labels, Counter>::default();
        samples
            .into_iter()
            .for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
        self.0.register(name, help, family);
    }

    fn gauge<N: TryInto<i64>>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, N)>,
    ) {
        let family = Family::<Labels, Gauge>::default();
        samples.into_iter().for_each(|(labels, value)| {
            _ = family.get_or_create(&labels).set(value.try_into().unwrap_or(i64::MAX));
        });
        self.0.register(name, help, family);
    }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    // An interface's name may hold anything.
    pairs.map(|(name, value)| (name, printable(value).replace(['"', '\\'], "_"))).into()
}

fn one<N>(value: N) -> [(Labels, N); 1] {
    [(Vec::new(), value)]
}

/// Every series is there from the start, since Prometheus misses the step that creates one.
fn search_refusals(catalog: &Catalog, counts: &Stats) -> Vec<(Labels, u64)> {
    let mut samples = Vec::new();
    let searches =
        |crawler: &&Arc<Crawler>| crawler.category == Category::Search && !crawler.token_only;
    for crawler in catalog.crawlers.iter().filter(searches) {
        for action in ["refuse", "limit"] {
            let counted = counts.requests.iter().find(|count| {
                (&count.crawler, count.verdict, &*count.action)
                    == (&crawler.id, Verdict::Verified, action)
            });
            let labels = labels([("crawler", &crawler.id), ("action", action)]);
            samples.push((labels, counted.map_or(0, |count| count.requests)));
        }
    }
    samples
}

fn add_bans(metrics: &mut Metrics, status: &Status) {
    metrics.gauge("bans", "Bans in force", one(status.bans.in_force));
    metrics.gauge("bans_capacity", "The most bans that fit", one(status.bans.capacity));
    metrics.counter(
        "ban_overflows",
        "Bans evicted or turned down for want of room",
        one(status.bans.overflows),
    );
    metrics.gauge(
        "breaker_tripped",
        "Whether automatic bans have stopped",
        one(status.bans.breaker.is_some()),
    );
}

fn add_rules(metrics: &mut Metrics, status: &Status, counts: &Stats) {
    let actions = counts
        .rules
        .iter()
        .map(|each| (labels([("rule", &each.rule), ("action", &each.action)]), each.count));
    metrics.counter("rule_actions", "Requests that a rule stopped, and bans that it made", actions);
    let breakers =
        status.rules.iter().map(|rule| (labels([("rule", &rule.name)]), rule.breaker.is_some()));
    metrics.gauge("rule_breaker_tripped", "Whether a rule's bans have stopped", breakers);
    let budgets = status
        .rules
        .iter()
        .filter_map(|rule| Some((labels([("rule", &rule.name)]), rule.over_budget?)));
    metrics.gauge("rule_over_budget", "Whether demand is over a rule's budget", budgets);
    metrics.counter(
        "rule_skips",
        "Requests that showed only a CDN's address",
        one(status.rules_skipped),
    );
}

fn add_signatures(metrics: &mut Metrics, status: &Status, counts: &Stats) {
    let results = counts.signatures.results.iter();
    let results = results.map(|(result, requests)| (labels([("result", result)]), *requests));
    metrics.counter("signatures", "Signed requests, by what came of the signature", results);
    let directories = status.key_directories.iter();
    let directories = directories.map(|each| (labels([("directory", &each.source)]), each));
    let keys = directories.clone().map(|(labels, each)| (labels, each.keys));
    metrics.gauge("key_directory_keys", "Usable keys in the directory", keys);
    let fetched =
        directories.filter_map(|(labels, each)| Some((labels, each.fetched_at?.as_second())));
    metrics.gauge(
        "key_directory_fetched_timestamp_seconds",
        "When the directory was last read",
        fetched,
    );
}

fn render(daemon: &Daemon) -> Result<String> {
    let (status, counts) = (status::status(daemon), status::stats(daemon)?);
    let mut metrics = Metrics(Registry::with_prefix("bot_filter"));
    let packets = counts
        .counters
        .iter()
        .map(|count| (labels([("source", &count.source), ("action", &count.action)]), count));
    metrics.counter(
        "packets",
        "Packets to guarded ports",
        packets.clone().map(|(labels, count)| (labels, count.packets)),
    );
    metrics.counter(
        "bytes",
        "Bytes to guarded ports",
        packets.map(|(labels, count)| (labels, count.bytes)),
    );
    let requests = (counts.requests.iter()).map(|count| {
        (
            labels([
                ("crawler", &count.crawler),
                ("verdict", count.verdict.into()),
                ("action", &count.action),
            ]),
            count.requests,
        )
    });
    metrics.counter("requests", "Requests that web servers asked about", requests);
    metrics.counter(
        "search_refusals",
        "Requests of verified search crawlers that were refused or limited",
        search_refusals(&daemon.current.view().settings.catalog, &counts),
    );

    let violations = counts
        .robots_violations
        .iter()
        .map(|count| (labels([("crawler", &count.crawler)]), count.requests));
    metrics.counter("robots_violations", "Verified requests that robots.txt disallows", violations);
    let attached = status
        .interfaces
        .iter()
        .map(|interface| (labels([("interface", &interface.name)]), interface.error.is_none()));
    metrics.gauge("attached", "Whether the filter is on the interface", attached);
    let lists = status.lists.iter().map(|list| {
        (labels([("list", &list.name), ("standing", &list.standing.to_string())]), list)
    });
    metrics.gauge(
        "list_prefixes",
        "Entries in the list",
        lists.clone().map(|(labels, list)| (labels, list.prefixes)),
    );
    metrics.gauge(
        "list_fresh",
        "Whether the list is fresh",
        lists.clone().map(|(labels, list)| (labels, list.fresh)),
    );
    let fetched = lists.filter_map(|(labels, list)| Some((labels, list.fetched_at?.as_second())));
    metrics.gauge("list_fetched_timestamp_seconds", "When the list was last downloaded", fetched);

    add_bans(&mut metrics, &status);
    metrics.gauge("dry_run", "Whether nothing is really dropped or refused", one(status.dry_run));
    metrics.counter(
        "log_lines_dropped",
        "Log lines lost to a full pipe",
        one(logging::dropped_lines()),
    );
    metrics.counter(
        "connections_closed",
        "Idle connections closed to make room",
        one(daemon.connections.closed_for_room()),
    );

    metrics.gauge(
        "web_server_not_asking",
        "Whether the web server, or one of its sites, has stopped asking about requests",
        one(daemon.notifier.is_ongoing(EventKind::WebServerNotAsking)),
    );

    add_rules(&mut metrics, &status, &counts);
    add_signatures(&mut metrics, &status, &counts);
    metrics.counter(
        "followed_requests",
        "Requests read from followed logs",
        one(daemon.following.progress().requests),
    );

    if let Some(fleet) = &status.fleet {
        metrics.gauge("fleet_connected", "Whether Redis answers", one(fleet.connected));
        metrics.gauge("fleet_pending", "Changes that wait to be sent", one(fleet.pending));
        let lag = Gauge::<f64, std::sync::atomic::AtomicU64>::default();
        lag.set(fleet.lag_seconds);
        metrics.0.register(
            "fleet_lag_seconds",
            "Time since this host was last in step with the fleet",
            lag,
        );
    }
    let mut text = String::new();
    encode(&mut text, &metrics.0)?;
    Ok(text)
}
