//! The only code that touches aya: loads the programs, attaches and swaps them, and reads their maps.

mod attachment;
mod bans;
mod counters;
mod drop_log;
mod hook;
pub mod host;
pub mod interface;
mod lookup;
mod maps;
pub mod pins;
pub mod privileges;
mod program;
mod sys;
mod tables;

use std::{collections::BTreeMap, os::fd::AsFd};

use anyhow::Result;
pub use bans::BanMaps;
pub use counters::Count;
use serde::{Deserialize, Serialize};
use tracing::warn;

use self::{attachment::Attachment, hook::Place, maps::Maps, pins::Pins, program::Program};
use crate::{
    files,
    policy::packets::{Attach, Ruleset},
};

/// How the filter is installed, which holds for as long as the daemon runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Installation {
    pub mode: Attach,
    pub persist: bool,
    pub max_bans: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InterfaceStatus {
    pub name: String,
    /// `native`, `generic`, `tc`, or `detached` while the interface is gone.
    pub mode: String,
    pub program_id: Option<u32>,
    pub tagger_id: Option<u32>,
    pub error: Option<String>,
}

pub struct Filter {
    installation: Installation,
    program: Program,
    pins: Option<Pins>,
    /// Each interface's attachment, or why it has none.
    interfaces: BTreeMap<String, Result<Attachment, String>>,
}

impl Filter {
    /// Builds the tables, and attaches nothing yet.
    pub fn load(ruleset: Ruleset, installation: Installation) -> Result<Self> {
        privileges::require()?;
        let pins = if installation.persist {
            Some(Pins::create()?)
        } else {
            Pins::existing().unwrap_or_default()
        };
        let kept = pins
            .as_ref()
            .map_or_else(|| Ok(Maps::default()), |pins| pins.maps(installation.max_bans))?;
        let program = Program::new(ruleset, &kept, None, installation.max_bans)?;
        Ok(Self { installation, program, pins, interfaces: BTreeMap::new() })
    }

    /// Filters on exactly these interfaces. A new one that cannot be used changes nothing.
    pub fn attach(&mut self, names: &[String]) -> Result<()> {
        let present = interface::all()?;
        let new = names.iter().filter(|name| !self.interfaces.contains_key(*name));
        let new: Vec<_> =
            new.map(|name| interface::usable(&present, name)).collect::<Result<_>>()?;
        let mut made = Vec::new();
        for interface in new {
            match Attachment::new(
                &mut self.program,
                interface,
                self.installation.mode,
                self.pins.as_ref(),
            ) {
                Ok(attachment) => made.push(attachment),
                Err(error) => {
                    for attachment in made.into_iter().filter(|attachment| !attachment.was_adopted)
                    {
                        attachment.detach(self.pins.as_ref())?;
                    }
                    return Err(error);
                }
            }
        }
        self.interfaces.extend(
            made.into_iter().map(|attachment| (attachment.interface.name.clone(), Ok(attachment))),
        );
        for (_, unwanted) in self.interfaces.extract_if(.., |name, _| !names.contains(name)) {
            unwanted.map_or(Ok(()), |attachment| attachment.detach(self.pins.as_ref()))?;
        }
        self.settle_pins()
    }

    /// Leaves pinned exactly what is running under `--persist`, and nothing without it.
    fn settle_pins(&mut self) -> Result<()> {
        let Some(pins) = &self.pins else { return Ok(()) };
        attachment::remove_unclaimed_classic()?;
        if !self.installation.persist {
            return self.pins.take().map_or(Ok(()), Pins::remove);
        }
        let running: Vec<String> =
            self.attachments().flat_map(Attachment::hooks).map(hook::Hook::pin_name).collect();
        for (name, _) in pins.links()?.iter().filter(|(name, _)| !running.contains(name)) {
            files::remove(&pins.path(name))?;
        }
        maps::pinned().try_for_each(|name| {
            self.program.maps.get(name).map_or(Ok(()), |map| pins.pin(name, map))
        })
    }

    fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.interfaces.values().flatten()
    }

    /// Swaps in a program built from `ruleset`. If it cannot be built, the old one keeps running.
    pub fn apply(&mut self, ruleset: Ruleset) -> Result<()> {
        if ruleset == self.program.ruleset {
            return Ok(());
        }
        let mut program = Program::new(
            ruleset,
            &self.program.maps,
            Some(&self.program),
            self.installation.max_bans,
        )?;
        self.attachments().try_for_each(|attachment| attachment.prepare(&mut program))?;
        for slot in self.interfaces.values_mut() {
            if let Ok(attachment) = slot
                && let Err(error) = attachment.swap(&mut program, self.pins.as_ref())
            {
                *slot = Err(format!("{error:#}"));
            }
        }
        std::mem::replace(&mut self.program, program).flush_log();
        Ok(())
    }

    /// Reads the drop log, and attaches again to any interface that went away and came back.
    pub fn tend(&mut self) -> Result<()> {
        self.program.flush_log();
        let present = interface::all()?;
        for (name, slot) in &mut self.interfaces {
            let interface = interface::usable(&present, name);
            if let (Ok(attachment), Ok(interface)) = (&slot, &interface)
                && attachment.interface.index == interface.index
                && attachment.hooks().all(hook::Hook::is_live)
            {
                continue;
            }
            let known_error = std::mem::replace(slot, Err(String::new())).err();
            let attach = |interface| {
                Attachment::new(
                    &mut self.program,
                    interface,
                    self.installation.mode,
                    self.pins.as_ref(),
                )
            };
            *slot = interface.and_then(attach).map_err(|error| format!("{error:#}"));
            if let (Err(error), None) = (&slot, known_error) {
                warn!(interface = name, "not filtering: {error}");
            }
        }
        Ok(())
    }

    pub fn ruleset(&self) -> &Ruleset {
        &self.program.ruleset
    }

    pub fn ban_maps(&self) -> Result<BanMaps> {
        BanMaps::open(&self.program.maps)
    }

    pub fn listing(&self, address: std::net::IpAddr) -> Result<lookup::Listing> {
        lookup::listing(&self.program, address)
    }

    pub fn counts(&self) -> Result<Vec<Count>> {
        self.program.sources.counts(&self.program.maps)
    }

    pub fn status(&self) -> Vec<InterfaceStatus> {
        let describe = |(name, slot): (&String, &Result<Attachment, String>)| {
            let places: Vec<Place> =
                slot.iter().flat_map(Attachment::hooks).map(|hook| hook.place).collect();
            let id = |nth: usize| self.program.id(places.get(nth)?.entry()).ok();
            InterfaceStatus {
                name: name.clone(),
                mode: places.first().map_or("detached".into(), Place::to_string),
                program_id: id(0),
                tagger_id: id(1),
                error: slot.as_ref().err().cloned(),
            }
        };
        self.interfaces.iter().map(describe).collect()
    }

    pub fn detach(&mut self) -> Result<()> {
        self.installation.persist = false;
        self.attach(&[])
    }
}

fn unpin(pins: Pins) -> Result<usize> {
    let links = pins.links()?;
    links.iter().try_for_each(|(_, link)| sys::detach_link(link.as_fd()))?;
    pins.remove().map(|()| links.len())
}

/// For a daemon with no interface: an earlier one's pinned filter would go on with nobody to explain or change it.
pub fn detach_orphans() -> Result<usize> {
    let Some(pins) = Pins::existing().unwrap_or_default() else { return Ok(0) };
    Ok(unpin(pins)? + attachment::remove_unclaimed_classic()?)
}

/// Removes what a daemon that is no longer running left attached, and returns how many programs that was.
pub fn detach_leftovers() -> Result<usize> {
    privileges::require()?;
    let links = Pins::existing()?.map_or(Ok(0), unpin)?;
    Ok(links + interface::all()?.iter().map(hook::remove_all_classic).sum::<usize>())
}
