//! The options of `cargo xtask bench`. xtask includes this file, to check them before it builds.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    Packets,
    Scale,
    Nftables,
    Throughput,
    Start,
    Bulk,
    Fleet,
    Flood,
    Requests,
    Servers,
    Scan,
    Tables,
    Rules,
    Signatures,
    Swarm,
    Challenges,
    History,
}

#[derive(Parser)]
pub struct Options {
    /// The parts to run [default: all]
    pub parts: Vec<Part>,
    /// A folder of real lists; without it, generated ones of the same size stand in
    #[arg(long, value_name = "DIR")]
    pub corpus: Option<PathBuf>,
    /// Write the `scale` part's chart here, as SVG
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
}
