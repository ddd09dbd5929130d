//! Measures bot-filter beside its peers. Every target is a ratio within one run.

mod bulk;
mod empty_handler;
mod fleet;
mod flood;
mod history;
mod nftables;
mod options;
mod packets;
mod requests;
mod results;
mod rig;
mod rules;
mod samples;
mod scale;
mod scan;
mod servers;
mod signatures;
mod start;
mod swarm;
mod throughput;

use std::path::Path;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use options::{Options, Part};

fn main() -> Result<()> {
    let options = &Options::parse();
    let corpus = options.corpus.as_deref().map(Path::canonicalize).transpose()?;
    let lists = samples::Lists { corpus };
    let chosen = |part: &&Part| options.parts.is_empty() || options.parts.contains(part);
    for part in Part::value_variants().iter().filter(chosen) {
        // A lab takes over its thread.
        std::thread::scope(|scope| {
            scope.spawn(|| measure(*part, &lists, options)).join().expect("the part failed")
        })?;
    }
    Ok(())
}

fn measure(part: Part, lists: &samples::Lists, options: &Options) -> Result<()> {
    let lab = &lab::Lab::enter();
    match part {
        Part::Packets => packets::run(lab, lists)?,
        Part::Throughput => throughput::run(lab)?,
        Part::Start => start::run(lab, lists),
        Part::Bulk => bulk::run(lab),
        Part::Requests => requests::run(lab),
        Part::Servers => servers::run(lab),
        Part::Scale => scale::run(lab, lists, options.chart.as_deref())?,
        Part::Nftables => nftables::run(lab)?,
        Part::Flood => flood::run(lab),
        Part::Fleet => fleet::run(lab),
        Part::Scan => scan::run(lab, lists),
        Part::Rules => rules::run(lab, lists),
        Part::Signatures => signatures::run(lab),
        Part::Swarm => swarm::run(lab),
        Part::Challenges => swarm::cost::run(lab),
        Part::History => history::run(lab),
        Part::Tables => scan::tables(lab),
    }
    Ok(())
}
