//! The running daemon: it starts the parts, and carries out the engine's effects.

mod bans;
mod callers;
mod commands;
mod current;
mod effects;
mod fleet;
mod follow;
mod gate;
mod history;
mod journal;
mod keys;
mod log_faults;
mod metrics;
mod networks;
mod notifier;
mod parts;
mod passes;
mod probes;
mod process;
mod refresh;
mod reload;
mod robots;
mod rule_counts;
mod signatures;
mod status;
mod stops;
mod supervisor;
mod tasks;
mod troubles;
mod unasked;
mod view;
mod why;

pub use process::run;
