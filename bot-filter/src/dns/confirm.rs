//! Finds an address's PTR names, and asks whether those of crawlers resolve back to it.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use hickory_resolver::proto::rr::{RData, RecordType};

use super::{MAX_MATCHING_NAMES, client::Client};
use crate::policy::identity::{
    catalog::Catalog,
    names::{Forward, Names},
};

/// Names that are no crawler's are kept only to be shown.
const MAX_OTHER_NAMES: usize = 2;
const FAILURE_TTL: Duration = Duration::from_secs(10);

/// The address's names, and when the first of the answers behind them expires.
pub async fn look_up(client: &Client, catalog: &Catalog, address: IpAddr) -> (Names, Instant) {
    let reverse = match client.query(address.into(), RecordType::PTR).await {
        Ok(answer) => answer,
        Err(cause) => return (Names::NoAnswer(cause), Instant::now() + FAILURE_TTL),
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
            valid_until = valid_until.min(Instant::now() + FAILURE_TTL);
        }
    }
    names.extend(
        others.into_iter().take(MAX_OTHER_NAMES).map(|(text, _)| (text, Forward::NotAsked)),
    );
    (Names::Found(names), valid_until)
}
