//! What the commands and the daemon say to each other: a line of JSON each way.

mod client;
mod messages;
pub mod probes;

pub use client::ControlClient;
pub use messages::{
    BanStatus, Call, Challenges, ChangeReport, Configuration, Entries, Explanation, FleetStatus,
    JudgementReport, ListStatus, NetworkReport, NewEntries, RequestCount, RuleCount, RuleStatus,
    SavedHistory, SignatureCounts, Skipped, SnippetSettings, Stats, Status, ViolationCount,
};
