//! Reads the settings again, and puts them in force.

use anyhow::Result;
use tracing::{info, warn};

use super::{parts::Daemon, status};
use crate::{
    config::unit,
    system::{stalls, sync::locked},
};

impl Daemon {
    pub fn reload(&self) -> Result<()> {
        let _reloading = locked(&self.reloading);
        stalls::forget();
        let reloaded = self.invocation.settings().and_then(|settings| {
            let hidden = unit::look_from_inside(&settings);
            let replaced =
                settings.check_files().and_then(|()| self.current.replace_settings(settings));
            replaced.map_err(|error| unit::explain(error, &hidden))
        });
        *locked(&self.reload_error) = reloaded.as_ref().err().map(|error| format!("{error:#}"));
        match &reloaded {
            Ok(()) => {
                // A log that is new in the settings is followed from before the reload returns.
                // One that has stalled is logged, and the settings are in force all the same.
                let following = self.following.clone();
                _ = stalls::wait_for("a followed log".as_ref(), move |_| Ok(following.catch_up()));
                self.keys.follow_settings();
                info!("reloaded");
                self.log_warnings();
            }
            Err(error) => warn!("not reloaded, so the old configuration stays: {error:#}"),
        }
        reloaded
    }

    pub fn log_warnings(&self) {
        for warning in status::warnings(self) {
            warn!("{warning}");
        }
        if let Some(note) = self.current.view().settings.dry_rules_note() {
            info!("{note}");
        }
    }
}
