//! The running filter: one generation of the programs, kept on every configured interface.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{
    allows::PinnedAllows,
    attachment::Attachment,
    bans::{BanMaps, HostMaps},
    counters::Count,
    hook::{Hook, Position},
    interface,
    interface::Interface,
    leftovers::{Inheritance, unattended_interfaces},
    lookup,
    maps::{self, Maps},
    privileges,
    program::Program,
};
use crate::policy::packets::{Attach, Ruleset};

/// How the filter is installed, which holds for as long as the daemon runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Installation {
    pub mode: Attach,
    pub persist: bool,
    pub max_bans: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InterfaceStatus {
    /// As it is configured.
    pub name: String,
    /// `native`, `generic`, `tc`, or `detached` while the interface is gone.
    pub mode: String,
    pub program_id: Option<u32>,
    pub tagger_id: Option<u32>,
    /// Why packets may get past the filter.
    pub error: Option<String>,
    /// What needs attention, although the filter is in force.
    pub warning: Option<String>,
}

/// What a configured name stands for.
#[derive(Default)]
struct Target {
    /// The device that has the name, or that had it last.
    index: Option<u32>,
    error: Option<String>,
    warning: Option<String>,
}

pub struct Filter {
    installation: Installation,
    program: Program,
    inheritance: Inheritance,
    targets: BTreeMap<String, Target>,
    /// By interface index, since a device can be renamed and can have several names.
    attachments: BTreeMap<u32, Attachment>,
}

impl Filter {
    /// Builds the tables, and attaches nothing yet.
    pub fn load(
        ruleset: Ruleset,
        installation: Installation,
        state_dir: &Path,
        names: &[String],
    ) -> Result<Self> {
        privileges::require()?;
        let present = interface::all()?;
        let wanted = names.iter().map(|name| interface::usable(&present, name));
        let wanted: Vec<_> = wanted.collect::<Result<_>>().map_err(mention_unattended)?;
        let inheritance = Inheritance::take(state_dir, installation.persist, &wanted)?;
        let kept = inheritance.pins.maps(installation.max_bans)?;
        let program = Program::new(ruleset, &kept, None, installation.max_bans)?;
        let (targets, attachments) = (BTreeMap::new(), BTreeMap::new());
        Ok(Self { installation, program, inheritance, targets, attachments })
    }

    /// Filters on exactly these interfaces. A new one that cannot be used changes nothing.
    pub fn attach(&mut self, names: &[String]) -> Result<()> {
        let present = interface::all()?;
        let new = names.iter().filter(|name| !self.targets.contains_key(*name));
        let new: Vec<_> = new
            .map(|name| Ok((name, interface::usable(&present, name)?)))
            .collect::<Result<_>>()?;
        if let Err(error) = new.iter().try_for_each(|(_, interface)| self.attach_to(interface)) {
            // What an earlier daemon left in force stays in force.
            let mut made = self.take_unwanted().into_iter().filter(|made| !made.was_adopted);
            made.try_for_each(Attachment::detach)?;
            return Err(error);
        }
        self.targets.retain(|name, _| names.contains(name));
        for (name, interface) in new {
            let target = Target { index: Some(interface.index), ..Target::default() };
            self.targets.insert(name.clone(), target);
        }
        self.remove_unreachable_programs()?;
        self.inspect(&present);
        Ok(())
    }

    fn attach_to(&mut self, interface: &Interface) -> Result<()> {
        if !self.attachments.contains_key(&interface.index) {
            let Installation { mode, persist, .. } = self.installation;
            let (owner, pins) = (self.inheritance.pins.owner, &self.inheritance.pins);
            let pins = persist.then_some(pins);
            let attachment = Attachment::new(&mut self.program, interface, mode, owner, pins)?;
            self.attachments.insert(interface.index, attachment);
        }
        Ok(())
    }

    fn take_unwanted(&mut self) -> Vec<Attachment> {
        let is_wanted = |index| self.targets.values().any(|target| target.index == Some(index));
        let unwanted = self.attachments.extract_if(.., |index, _| !is_wanted(*index));
        unwanted.map(|(_, attachment)| attachment).collect()
    }

    /// Leaves no program of this installation that changes would not reach. What is running stays
    /// pinned under `--persist`, and nothing does without it.
    fn remove_unreachable_programs(&mut self) -> Result<()> {
        self.take_unwanted().into_iter().try_for_each(Attachment::detach)?;
        self.remove_strays()?;
        let pins = &self.inheritance.pins;
        if !self.installation.persist {
            let mut hooks = self.attachments.values_mut().flat_map(Attachment::hooks_mut);
            hooks.try_for_each(Hook::unpin)?;
            return pins.remove();
        }
        // The first release pinned its own flat tables. Nothing updates those, so nothing may reuse them.
        crate::system::files::remove(&pins.path(maps::BAN_FRONT))?;
        self.pin_maps()
    }

    fn pin_maps(&self) -> Result<()> {
        let pins = &self.inheritance.pins;
        maps::pinned().try_for_each(|name| {
            self.program.maps.get(name).map_or(Ok(()), |map| pins.pin(name, map))
        })
    }

    fn remove_strays(&self) -> Result<()> {
        let kept: Vec<u32> = self.attachments.keys().copied().collect();
        self.inheritance.remove_except(&kept).map(drop)
    }

    /// Swaps in a program built from `ruleset`. If it cannot be built, the old one keeps running.
    pub fn apply(&mut self, ruleset: Ruleset) -> Result<()> {
        if ruleset == self.program.ruleset {
            return Ok(());
        }
        self.swap(ruleset)
    }

    /// Swaps in a program whose maps can hold `--max-bans` hosts, and returns those maps. No ban
    /// may change meanwhile.
    pub fn enlarge_ban_maps(&mut self) -> Result<HostMaps> {
        let Installation { max_bans, persist, .. } = self.installation;
        let small = HostMaps::open(&self.program.maps)?;
        let maps = small.enlarged_in(self.program.maps.try_clone()?, max_bans)?;
        let large = HostMaps::open(&maps)?;
        self.swap_keeping(self.program.ruleset.clone(), &maps)?;
        // The programs read the large maps by now, so the caller must get them whatever happens.
        // The next start fills the small ones from the database.
        if persist
            && !self.attachments.is_empty()
            && let Err(error) = self.pin_maps()
        {
            warn!("{error:#}");
        }
        Ok(large)
    }

    fn swap(&mut self, ruleset: Ruleset) -> Result<()> {
        self.swap_keeping(ruleset, &self.program.maps.try_clone()?)
    }

    fn swap_keeping(&mut self, ruleset: Ruleset, kept: &Maps) -> Result<()> {
        let Installation { max_bans, persist, .. } = self.installation;
        let mut program = Program::new(ruleset, kept, Some(&self.program), max_bans)?;
        self.attachments.values().try_for_each(|attachment| attachment.prepare(&mut program))?;
        let pins = persist.then_some(&self.inheritance.pins);
        self.attachments.retain(|index, attachment| {
            let Err(error) = attachment.swap(&mut program, pins) else { return true };
            // The next call of `maintain` attaches afresh.
            for target in self.targets.values_mut().filter(|target| target.index == Some(*index)) {
                target.error = Some(format!("{error:#}"));
            }
            false
        });
        std::mem::replace(&mut self.program, program).flush_log();
        Ok(())
    }

    /// Reads the drop log, follows interfaces as they come, go and are renamed, and puts back any
    /// program that was removed or overtaken.
    pub fn maintain(&mut self) -> Result<()> {
        self.program.flush_log();
        let present = interface::all()?;
        let mut has_moved = false;
        for (name, target) in &mut self.targets {
            let renamed = || present.iter().find(|each| Some(each.index) == target.index);
            let index = interface::usable(&present, name).ok().or_else(renamed).map(|it| it.index);
            has_moved |= std::mem::replace(&mut target.index, index) != index;
        }
        let removed = if has_moved { self.remove_unreachable_programs() } else { Ok(()) };
        let restored = self.restore();
        self.inspect(&present);
        // Where attaching again has failed, an outdated program must not go on dropping.
        let mut indexes = self.targets.values().filter_map(|target| target.index);
        if indexes.any(|index| !self.attachments.contains_key(&index)) {
            self.remove_strays()?;
        }
        removed.and(restored)
    }

    fn restore(&mut self) -> Result<()> {
        let mut is_needed = false;
        for attachment in self.attachments.values() {
            attachment.claim.drain();
            if attachment.hooks().any(|hook| matches!(hook.position(), Ok(Position::Displaced))) {
                let interface = &attachment.interface.name;
                warn!(interface, "a program was removed or overtaken; attaching it again");
                is_needed = true;
            }
        }
        if is_needed { self.swap(self.program.ruleset.clone()) } else { Ok(()) }
    }

    /// Attaches where that is due, and records how each interface stands.
    fn inspect(&mut self, present: &[Interface]) {
        let mut targets = std::mem::take(&mut self.targets);
        for (name, target) in &mut targets {
            let device = present.iter().find(|each| Some(each.index) == target.index);
            let device = device.map_or_else(|| interface::usable(present, name), Ok);
            let (error, warning) = match device.and_then(|device| self.examine(name, device)) {
                Ok(warning) => (None, warning),
                Err(error) => (Some(format!("{error:#}")), None),
            };
            if let (Some(error), None) = (&error, &target.error) {
                warn!(interface = name, "not filtering: {error}");
            }
            if let (Some(warning), None) = (&warning, &target.warning) {
                warn!(interface = name, "{warning}");
            }
            (target.error, target.warning) = (error, warning);
        }
        self.targets = targets;
    }

    /// Fails if packets may get past the filter. Otherwise returns any warning.
    fn examine(&mut self, name: &str, device: &Interface) -> Result<Option<String>> {
        self.attach_to(device)?;
        let attachment = &self.attachments[&device.index];
        let behind = |kind: String, harm: &str| {
            format!(
                "another tc filter ({kind}) runs first at priority 1, so {harm}; move it to a \
                 later priority (see `tc filter show dev {} ingress`)",
                device.name
            )
        };
        match attachment.filter.position()? {
            Position::First => {}
            Position::Displaced => bail!("the program was removed or overtaken"),
            Position::Behind(kind) => {
                bail!(behind(kind, "packets that it accepts are not filtered"));
            }
        }
        if let Some(tagger) = &attachment.tagger
            && let Position::Behind(kind) = tagger.position()?
        {
            return Ok(Some(behind(kind, "packets that it accepts are not tagged")));
        }
        Ok((!device.is_called(name)).then(|| {
            format!("renamed to {} and still filtered; change --iface to match", device.name)
        }))
    }

    pub fn ruleset(&self) -> &Ruleset {
        &self.program.ruleset
    }

    pub fn ban_maps(&self) -> Result<BanMaps> {
        BanMaps::open(&self.program.maps)
    }

    pub fn pinned_allows(&self) -> PinnedAllows {
        PinnedAllows::new(&self.inheritance.pins, self.installation.persist)
    }

    pub fn listing(&self, address: std::net::IpAddr) -> Result<lookup::Listing> {
        lookup::listing(&self.program, address)
    }

    pub fn counts(&self) -> Result<Vec<Count>> {
        self.program.sources.counts(&self.program.maps)
    }

    pub fn status(&self) -> Vec<InterfaceStatus> {
        let describe = |(name, target): (&String, &Target)| {
            let attachment = target.index.and_then(|index| self.attachments.get(&index));
            let id = |hook: &Hook| self.program.id(hook.place.entry()).ok();
            InterfaceStatus {
                name: name.clone(),
                mode: attachment.map_or("detached".into(), |it| it.filter.place.to_string()),
                program_id: attachment.and_then(|it| id(&it.filter)),
                tagger_id: attachment.and_then(|it| id(it.tagger.as_ref()?)),
                error: target.error.clone(),
                warning: target.warning.clone(),
            }
        };
        self.targets.iter().map(describe).collect()
    }

    pub fn detach(&mut self) -> Result<()> {
        self.installation.persist = false;
        self.attach(&[])
    }
}

/// An interface may have been renamed while the daemon was stopped, with the filter still on it.
fn mention_unattended(error: anyhow::Error) -> anyhow::Error {
    let names = unattended_interfaces();
    if names.is_empty() {
        return error;
    }
    anyhow!(
        "{error:#}. An earlier filter is still in force on {}; `bot-filter detach` removes it",
        names.join(", ")
    )
}
