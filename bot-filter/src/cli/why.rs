//! `why`: what happens to an address now, the evidence, and the command that undoes it.

use std::net::IpAddr;

use anyhow::Result;

use super::context::Context;
use crate::{
    config::options::Options,
    control::{Call, Explanation, NetworkReport},
    networks,
    policy::address::parse_address,
    terminal::text::printable,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The address to explain
    #[arg(value_name = "IP", value_parser = parse_address)]
    address: IpAddr,
    /// Also explain what a request with this User-Agent gets
    #[arg(long, value_name = "UA", allow_hyphen_values = true)]
    user_agent: Option<String>,
}

pub fn run(context: &Context, Arguments { address, user_agent }: Arguments) -> Result<()> {
    let mut why: Explanation = context.ask(&Call::Why { address, user_agent })?;
    if why.judgement.network.is_none() {
        why.judgement.network = cached_network(context, address);
    }
    context.output.report(&why, |why| {
        let identity =
            why.judgement.to_string().split_once(": ").map(|(_, identity)| identity.to_owned());
        let rows = [
            ("Packets", why.packets.clone()),
            ("Requests", why.requests.clone()),
            ("Verdict", identity),
            ("Network", why.judgement.network.as_ref().map(ToString::to_string)),
        ]
        .into_iter();
        let rows = rows
            .chain(why.evidence.iter().map(|line| ("Record", Some(line.clone()))))
            .chain(why.warnings.iter().map(|line| ("Warning", Some(line.clone()))))
            .chain([("To undo", why.undo.clone())]);
        let rows =
            rows.filter_map(|(label, text)| Some(format!("\n  {label:<9} {}", printable(&text?))));
        why.summary.clone() + &rows.collect::<String>()
    })
}

/// The daemon loads no table that it does not need, but `scan` or `check` may have cached one.
fn cached_network(context: &Context, address: IpAddr) -> Option<NetworkReport> {
    let settings = context.settings(Options::default()).ok()?;
    let sources = networks::open_all(&settings.networks, &settings.fixed.state_dir).ok()?;
    NetworkReport::new(networks::combine(&sources, false).find(address))
}
