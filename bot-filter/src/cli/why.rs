//! `why`: what happens to an address now, the evidence, and the command that undoes it.

use std::net::IpAddr;

use anyhow::Result;

use super::context::Context;
use crate::{
    control::{Call, Explanation, NetworkReport},
    policy::{address::parse_address, request::hosts::HostPattern},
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
    /// The host that the request is for [default: that of its latest stopped request]
    #[arg(long, value_name = "HOST")]
    host: Option<HostPattern>,
}

pub fn run(context: &Context, Arguments { address, user_agent, host }: Arguments) -> Result<()> {
    let host = host.map(|host| host.to_string());
    let mut why: Explanation = context.ask(&Call::Why { address, user_agent, host })?;
    if why.judgement.network.is_none() {
        why.judgement.network = NetworkReport::new(context.cached_networks().find(address));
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
