//! The decisions, as tables and in a simulation. None of this needs root, a network or a clock.

mod bans;
mod challenges;
mod decisions;
mod dry_rules;
mod fixtures;
mod hosts;
mod passes;
mod protection;
mod recipes;
mod rules;
mod shared_limits;
mod simulation;
mod times;
mod verdicts;
