//! `check`: the verdict on one address, with its evidence.

use std::{net::IpAddr, process::ExitCode};

use anyhow::Result;

use super::{Context, inquiry::Inquiry};
use crate::{
    config::options::Options,
    daemon::api::Finding,
    policy::{
        address::parse_address,
        verdict::{Evidence, Verdict},
    },
};

#[derive(clap::Args)]
pub struct Arguments {
    /// As it appears in a log; brackets and a port are fine
    #[arg(value_name = "IP", value_parser = parse_address)]
    address: IpAddr,
    /// The claim to judge; without it, every crawler is tried
    #[arg(long, value_name = "UA", allow_hyphen_values = true)]
    user_agent: Option<std::ffi::OsString>,
    #[command(flatten)]
    options: Options,
}

pub fn run(
    context: &Context,
    Arguments { address, user_agent, options }: Arguments,
) -> Result<ExitCode> {
    let mut inquiry = Inquiry::new(context.settings(options)?)?;
    let catalog = inquiry.settings.catalog.clone();
    let claims = user_agent.map(|agent| catalog.claims.find(agent.as_encoded_bytes()));
    let candidates = claims.as_ref().unwrap_or(&catalog.crawlers);
    if !candidates.is_empty() {
        inquiry
            .fetch(|spec| candidates.iter().any(|crawler| crawler.lists.contains(&spec.name)))?;
    }
    let judge = inquiry.judge();
    let ask = |names| judge.inquire(&catalog, claims.as_deref(), address, names);
    let awaits_dns = ask(None).evidence == Evidence::AwaitsDns;
    let names = awaits_dns.then(|| inquiry.runtime.block_on(inquiry.resolver.names(address)));
    let finding = Finding::new(address, &ask(names.as_deref()));
    context.output.report(&finding, ToString::to_string)?;
    Ok(ExitCode::from(match finding.verdict {
        Verdict::Impostor => 1,
        Verdict::None if claims.is_none() => 1,
        Verdict::Unknown => 3,
        _ => 0,
    }))
}
