//! The settings that take a restart.

use std::path::PathBuf;

use super::values::LogFormat;
use crate::{fleet::Server, http::Endpoint, kernel::Installation};

/// What a reload cannot change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub state_dir: PathBuf,
    pub socket: PathBuf,
    pub installation: Installation,
    pub log_format: LogFormat,
    pub listen: Option<Endpoint>,
    pub metrics: Option<Endpoint>,
    pub fleet: Option<Server>,
    /// This host's name, which its bans carry.
    pub host: String,
}
