//! The running state, for Prometheus. No label ever holds an address or a User-Agent.

use std::sync::Arc;

use anyhow::{Result, bail};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{
    Daemon,
    api::{Stats, Status},
    blocking,
};
use crate::{http::Monitor, text::printable};

type Labels = Vec<(&'static str, String)>;

impl Monitor for Arc<Daemon> {
    async fn metrics(&self) -> Result<String> {
        blocking(self, |daemon| render(&daemon.status(), &daemon.stats()?)).await
    }

    async fn health(&self) -> Result<()> {
        for interface in blocking(self, |daemon| Ok(daemon.status())).await?.interfaces {
            if let Some(error) = interface.error {
                bail!("{} is not filtered: {error}", interface.name);
            }
        }
        Ok(())
    }
}

struct Page(Registry);

impl Page {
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

fn render(status: &Status, counts: &Stats) -> Result<String> {
    let mut page = Page(Registry::with_prefix("bot_filter"));
    let packets = counts
        .counters
        .iter()
        .map(|count| (labels([("source", &count.source), ("action", &count.action)]), count));
    page.counter(
        "packets",
        "Packets to guarded ports",
        packets.clone().map(|(labels, count)| (labels, count.packets)),
    );
    page.counter(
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
    page.counter("requests", "Requests that web servers asked about", requests);

    let violations = counts
        .robots_violations
        .iter()
        .map(|count| (labels([("crawler", &count.crawler)]), count.requests));
    page.counter("robots_violations", "Verified requests that robots.txt disallows", violations);
    let attached = status
        .interfaces
        .iter()
        .map(|interface| (labels([("interface", &interface.name)]), interface.error.is_none()));
    page.gauge("attached", "Whether the filter is on the interface", attached);
    let lists = status.lists.iter().map(|list| {
        (labels([("list", &list.name), ("standing", &list.standing.to_string())]), list)
    });
    page.gauge(
        "list_prefixes",
        "Entries in the list",
        lists.clone().map(|(labels, list)| (labels, list.prefixes)),
    );
    page.gauge(
        "list_fresh",
        "Whether the list is fresh",
        lists.clone().map(|(labels, list)| (labels, list.fresh)),
    );
    let fetched = lists.filter_map(|(labels, list)| Some((labels, list.fetched_at?.as_second())));
    page.gauge("list_fetched_timestamp_seconds", "When the list was last downloaded", fetched);

    page.gauge("bans", "Bans in force", one(status.bans.in_force));
    page.gauge("bans_capacity", "The most bans that fit", one(status.bans.capacity));
    page.counter(
        "ban_overflows",
        "Bans evicted or turned down for want of room",
        one(status.bans.overflows),
    );
    page.gauge(
        "breaker_tripped",
        "Whether automatic bans have stopped",
        one(status.bans.breaker.is_some()),
    );
    page.gauge("dry_run", "Whether nothing is really dropped or refused", one(status.dry_run));

    if let Some(fleet) = &status.fleet {
        page.gauge("fleet_connected", "Whether Redis answers", one(fleet.connected));
        page.gauge("fleet_pending", "Changes that wait to be sent", one(fleet.pending));
        let lag = Gauge::<f64, std::sync::atomic::AtomicU64>::default();
        lag.set(fleet.lag_seconds);
        page.0.register(
            "fleet_lag_seconds",
            "Time since this host was last in step with the fleet",
            lag,
        );
    }
    let mut text = String::new();
    encode(&mut text, &page.0)?;
    Ok(text)
}
