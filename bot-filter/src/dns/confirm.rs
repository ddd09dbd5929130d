//! Finds an address's PTR names, and asks whether those of crawlers resolve back to it.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use hickory_resolver::proto::rr::{RData, RecordType};

use super::client::{Client, MAX_MATCHING_NAMES};
use crate::policy::identity::{
    catalog::Catalog,
    name_cache::DnsAnswer,
    names::{Forward, Names},
};

/// Names that are no crawler's are kept only to be shown.
const MAX_OTHER_NAMES: usize = 2;

pub async fn look_up(client: &Client, catalog: &Catalog, address: IpAddr) -> DnsAnswer {
    let reverse = match client.query(address.into(), RecordType::PTR).await {
        Ok(answer) => answer,
        Err(cause) => {
            return DnsAnswer { address, names: Names::NoAnswer(cause), ttl: Duration::MAX };
        }
    };
    let pointers = reverse.records.into_iter().filter_map(|record| match record {
        RData::PTR(name) => {
            Some((name.0.to_ascii().trim_end_matches('.').to_ascii_lowercase(), name.0))
        }
        _ => None,
    });
    let (matching, others): (Vec<_>, Vec<_>) = pointers
        .partition(|(text, _)| catalog.crawlers.iter().any(|crawler| crawler.is_named(text)));
    let kind = if address.is_ipv4() { RecordType::A } else { RecordType::AAAA };
    let asked =
        matching.iter().take(MAX_MATCHING_NAMES).map(|(_, name)| client.query(name.clone(), kind));
    let mut answers = join_all(asked).await.into_iter();

    let mut names = Vec::new();
    let mut valid_until = reverse.valid_until;
    // One name past the limit is listed with no answer, since it might have confirmed.
    for (text, _) in matching.into_iter().take(MAX_MATCHING_NAMES + 1) {
        if let Some(Ok(answer)) = answers.next() {
            let confirms = answer.records.iter().any(|record| record.ip_addr() == Some(address));
            names.push((text, if confirms { Forward::Confirms } else { Forward::Denies }));
            valid_until = valid_until.min(answer.valid_until);
        } else {
            names.push((text, Forward::NoAnswer));
        }
    }
    names.extend(
        others.into_iter().take(MAX_OTHER_NAMES).map(|(text, _)| (text, Forward::NotAsked)),
    );
    let ttl = valid_until.saturating_duration_since(Instant::now());
    DnsAnswer { address, names: Names::Found(names), ttl }
}
