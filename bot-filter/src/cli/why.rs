//! `why`: what happens to an address now, the evidence, and the command that undoes it.

use std::net::IpAddr;

use anyhow::Result;

use super::Context;
use crate::{
    daemon::api::{Explanation, Request},
    policy::address::parse_address,
    text::printable,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "IP", value_parser = parse_address)]
    address: IpAddr,
    /// Also explain what a request with this User-Agent gets
    #[arg(long, value_name = "UA", allow_hyphen_values = true)]
    user_agent: Option<String>,
}

pub fn run(context: &Context, Arguments { address, user_agent }: Arguments) -> Result<()> {
    context.output.report(
        &context.ask(&Request::Why { address, user_agent })?,
        |why: &Explanation| {
            let identity =
                why.finding.to_string().split_once(": ").map(|(_, identity)| identity.to_owned());
            let rows = [
                ("Packets", why.packets.clone()),
                ("Requests", why.requests.clone()),
                ("Verdict", identity),
            ]
            .into_iter();
            let rows = rows
                .chain(why.evidence.iter().map(|line| ("Record", Some(line.clone()))))
                .chain([("To undo", why.undo.clone())]);
            let rows = rows
                .filter_map(|(label, text)| Some(format!("\n  {label:<9} {}", printable(&text?))));
            why.summary.clone() + &rows.collect::<String>()
        },
    )
}
