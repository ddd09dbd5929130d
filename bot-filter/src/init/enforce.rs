//! `init --enforce`: ends the dry run.

use anyhow::{Result, anyhow, ensure};

use super::{
    additions,
    installation::{CONFIG, Installation, write_config},
    interrupts::Interrupts,
    record::{Change, Record},
    survey::Survey,
};
use crate::{
    control::{Call, Status},
    policy::address::shown,
};

/// Returns whether there was a dry run to end.
pub fn run(installation: &Installation, record: &mut Record, survey: &Survey) -> Result<bool> {
    let enforcing = additions::set_dry_run(survey.text(), false)?;
    if !installation.ask::<Status>(&Call::Status)?.dry_run && enforcing == survey.text() {
        return Ok(false);
    }
    // A new site's log may have been too short to show its load balancer when `init` ran.
    let at_risk: Vec<String> = survey.front()?.at_risk.into_iter().map(shown).collect();
    ensure!(
        at_risk.is_empty(),
        "{} seems to be your load balancer, and a limit on it would hit every visitor. Run `sudo \
         bot-filter init` again first. If it is not yours, add --direct",
        at_risk.join(", ")
    );

    if enforcing == survey.text() {
        // The file ends the dry run already, and only awaits a reload.
        return reload(installation).map(|()| true);
    }
    let _held = Interrupts::hold()?;
    ensure!(survey.is_current()?, "{CONFIG} has just changed; run this again");
    // A host that was set up by hand has nothing to undo.
    if !record.is_empty() && !record.finished.contains(&Change::Enforced) {
        record.finished.push(Change::Enforced);
        record.save()?;
    }
    write_config(&enforcing)?;
    if let Err(error) = reload(installation) {
        write_config(survey.text())?;
        return Err(anyhow!("{error:#}\nThe dry run goes on, and {CONFIG} is as it was."));
    }
    Ok(true)
}

fn reload(installation: &Installation) -> Result<()> {
    installation.ask::<()>(&Call::Reload)?;
    ensure!(
        !installation.ask::<Status>(&Call::Status)?.dry_run,
        "the unit itself sets the dry run; `systemctl cat bot-filter` shows where"
    );
    Ok(())
}
