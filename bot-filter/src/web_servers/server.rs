//! An nginx or an Apache that systemd runs, which is what `init` can wire.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    apache, configuration::Configuration, nginx, running::Running, snippets::program::Program,
};
use crate::system::systemd;

/// A worker that holds a download or a WebSocket stays for longer, but takes no new request.
const WORKERS_CHANGE_WITHIN: Duration = Duration::from_secs(15);

/// It is a part of `init`'s stored record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub program: Program,
    pub unit: String,
}

impl Server {
    /// `None` unless a reload of its unit reaches this very process.
    pub fn of(running: &Running) -> Option<Self> {
        let unit = running.unit().filter(|_| running.is_roots())?;
        let is_the_units = systemd::show(&unit).ok()?.main_process == Some(running.process);
        is_the_units.then_some(Self { program: running.program, unit })
    }

    /// Reloads it gracefully if it runs, and waits until new workers have taken over.
    pub fn reload(&self) -> Result<()> {
        let Some(process) = systemd::show(&self.unit)?.main_process else { return Ok(()) };
        let running = Running { program: self.program, process };
        let old = running.workers();
        systemd::act("reload", &self.unit)?;
        let deadline = Instant::now() + WORKERS_CHANGE_WITHIN;
        while Instant::now() < deadline {
            let workers = running.workers();
            if !workers.is_empty() && workers.is_disjoint(&old) {
                break;
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

/// Has nginx or Apache test its configuration, and reads it. `None` for any other server, and for
/// one whose program is not in the path.
pub fn tested_configuration(program: Program) -> Result<Option<Configuration>> {
    match program {
        Program::Nginx => nginx::dump::configuration(),
        Program::Apache => apache::configuration(),
        _ => Ok(None),
    }
}
