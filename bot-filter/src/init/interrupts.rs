//! Holds back Ctrl-C and its like, so that a run stops between two steps and puts everything back.

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use tokio::{
    runtime::Runtime,
    signal::unix::{Signal, SignalKind, signal},
};

/// From its creation on, those signals no longer end the process.
pub struct Interrupts {
    signals: Vec<Signal>,
    /// Its threads notice the signals.
    _runtime: Runtime,
}

impl Interrupts {
    pub fn hold() -> Result<Self> {
        let runtime = Runtime::new()?;
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let signals =
            runtime.block_on(async { kinds.into_iter().map(signal).collect::<Result<_, _>>() })?;
        Ok(Self { signals, _runtime: runtime })
    }

    /// Fails if one has come.
    pub fn check(&mut self) -> Result<()> {
        let has_come = self.signals.iter_mut().any(|signal| signal.recv().now_or_never().is_some());
        ensure!(!has_come, "init was interrupted");
        Ok(())
    }
}
