//! `crawlers`: the catalog.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::{context::Context, output::table};
use crate::policy::identity::crawler::Crawler;

#[derive(Serialize)]
struct Report {
    crawlers: Vec<Arc<Crawler>>,
}

pub fn run(context: &Context) -> Result<()> {
    let mut crawlers = context.settings(<_>::default())?.catalog.crawlers.clone();
    crawlers.sort_by_key(|crawler| crawler.operator.to_ascii_lowercase());
    context.output.report(&Report { crawlers }, |report| {
        let rows = report.crawlers.iter().map(|crawler| {
            let signature = match &crawler.signature_agents[..] {
                [] => Vec::new(),
                [agent] => vec![format!("signature of {agent}")],
                agents => vec![format!("signature of {} hosts", agents.len())],
            };
            let methods = match [&crawler.lists[..], &crawler.dns, &signature].concat() {
                _ if crawler.token_only => "(a robots.txt token only)".into(),
                methods if methods.is_empty() => "(nothing)".into(),
                methods => methods.join(", "),
            };
            [crawler.id.clone(), crawler.operator.clone(), crawler.category.to_string(), methods]
        });
        table(["CRAWLER", "OPERATOR", "CATEGORY", "VERIFIED BY"], rows)
    })
}
