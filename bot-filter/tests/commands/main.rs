//! The commands that need neither root nor a network.

mod answers;
mod check;
mod config;
mod history;
mod hosts;
mod init;
mod lists;
mod logs;
mod manual;
mod networks;
mod replay;
mod replay_harm;
mod replay_order;
mod report;
mod robots;
mod scan;
mod signatures;
mod spared;
mod swarm;
mod user_agents;
