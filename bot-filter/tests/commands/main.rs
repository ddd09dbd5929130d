//! The commands that need neither root nor a network.

mod check;
mod config;
mod robots;
mod scan;
mod user_agents;
