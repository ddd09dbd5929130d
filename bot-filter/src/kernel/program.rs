//! Loads one generation of the programs, with its immutable tables and settings.

use std::{
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Arc,
};

use anyhow::{Context, Result};
use aya::{
    Ebpf, EbpfLoader,
    programs::{self, SchedClassifier},
};
use aya_log::EbpfLogger;
use bot_filter_common::{
    bans::BanFront, blocks::Layout, counters::Source, front::Front, sieve::Sieve,
};

use super::{
    block_table,
    counters::Sources,
    drop_log::DropLog,
    maps::{self, Maps, Tries},
    privileges::explain,
    sys,
    tables::{self, Layers},
};
use crate::policy::{
    packets::{Layer, Ruleset, Unverified},
    prefixes::PrefixSet,
};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/filter.o");
const LIMITED_SOURCES: u32 = 65_536;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Xdp,
    Tc,
    Tagger,
}

impl Entry {
    pub fn name(self) -> &'static str {
        match self {
            Self::Xdp => "bot_filter_xdp",
            Self::Tc => "bot_filter_tc",
            Self::Tagger => "bot_filter_tag",
        }
    }
}

pub struct Program {
    pub ruleset: Ruleset,
    pub maps: Maps,
    pub sources: Sources,
    object: Ebpf,
    /// The small and the large table of blocklists.
    pub tiers: [Arc<Tier>; 2],
    log: Option<EbpfLogger<DropLog>>,
}

/// What a later generation needs of a table of blocklists that it keeps.
pub struct Tier {
    pub layout: Layout,
    sieve: Box<Sieve>,
    map: OwnedFd,
}

impl Tier {
    fn new(layers: &Layers) -> Result<Self> {
        let table = block_table::build(layers, &mut fastrand::Rng::new());
        let map = maps::create_filled_global(&table.bytes).map_err(explain)?;
        Ok(Self { layout: table.layout, sieve: table.sieve, map })
    }
}

impl Program {
    /// Takes the mutable maps from `kept`, and from `previous` each table that has not changed.
    pub fn new(
        ruleset: Ruleset,
        kept: &Maps,
        previous: Option<&Self>,
        max_bans: u32,
    ) -> Result<Self> {
        let mut sources = Sources::stored(kept)?;
        let all = || ruleset.blocked.iter().flatten().chain(&ruleset.trusted);
        let in_use: Vec<&str> = all().map(|layer| &*layer.source).collect();
        let trusted_layers = numbered(&ruleset.trusted, &mut sources, &in_use)?;
        let mut tier = |index: usize| match previous {
            Some(old) if old.ruleset.blocked[index] == ruleset.blocked[index] => {
                Ok(old.tiers[index].clone())
            }
            _ => {
                Tier::new(&numbered(&ruleset.blocked[index], &mut sources, &in_use)?).map(Arc::new)
            }
        };
        let tiers = [tier(0)?, tier(1)?];

        let mut front: Box<Front> = bytemuck::zeroed_box();
        let mut trusted = None;
        if let Some(old) = previous.filter(|old| old.ruleset.trusted == ruleset.trusted) {
            let old_front = old.maps.view(maps::FRONT, size_of::<Front>())?;
            bytemuck::bytes_of_mut(&mut *front).copy_from_slice(&old_front);
            bytemuck::write_zeroes(&mut front.blocked);
        } else {
            trusted = Some(tables::trusted(&trusted_layers, &mut front));
        }
        tables::guard(&ruleset.policy.ports, &mut front);
        for tier in &tiers {
            front.blocked.merge(&tier.sieve);
        }

        let limits = ruleset.policy.unverified == Unverified::Limit;
        let mut new_maps: Vec<(&str, u32)> = Vec::new();
        if let Some(entries) = &trusted {
            let size = u32::try_from(entries.len())?.max(1);
            new_maps.extend(maps::TRUSTED.map(|name| (name, size)));
        }
        let growing = (maps::BAN_HOSTS.map(|name| (name, maps::first_host_capacity(max_bans))))
            .into_iter()
            .chain(maps::BAN_RANGES.map(|name| (name, max_bans)))
            .chain(limits.then_some((maps::LIMITS, LIMITED_SOURCES)));
        new_maps.extend(growing.filter(|(name, _)| kept.get(name).is_none()));

        let layouts = tiers.each_ref().map(|tier| tier.layout);
        let mut object = create_maps(&ruleset, layouts, &new_maps).map_err(explain)?;
        let mut maps = Maps::default();
        let ban_front = match kept.get(maps::BAN_FRONT) {
            Some(kept) => kept.try_clone_to_owned()?,
            None => {
                sys::create_global(size_of::<BanFront>()).map_err(|error| explain(error.into()))?
            }
        };
        let front = maps::create_filled_global(bytemuck::bytes_of(&*front)).map_err(explain)?;
        let blocks = maps::BLOCKS.into_iter().zip(tiers.iter().map(|tier| &tier.map));
        for (name, real) in blocks.chain([(maps::FRONT, &front), (maps::BAN_FRONT, &ban_front)]) {
            sys::substitute(maps::descriptor(&object, name)?, real.as_fd())?;
            maps.insert(name, real.as_fd())?;
        }
        for name in maps::pinned().chain(maps::TRUSTED).chain(limits.then_some(maps::LIMITS)) {
            let placeholder = maps::descriptor(&object, name)?;
            if let Some(real) =
                kept.get(name).filter(|_| new_maps.iter().all(|(new, _)| *new != name))
            {
                sys::substitute(placeholder, real)?;
            }
            maps.insert(name, placeholder)?;
        }
        let mut tries = Tries::open(&maps, maps::TRUSTED)?;
        for (prefix, source) in trusted.unwrap_or_default() {
            tries.insert(prefix, source.0).map_err(|error| explain(error.into()))?;
        }
        sources.store(&maps)?;

        let log = (ruleset.policy.log_drops).then(|| {
            EbpfLogger::init_with_logger(&mut object, DropLog::new(&sources, &ruleset.policy))
        });
        let log = log.transpose()?;
        Ok(Self { ruleset, maps, sources, object, tiers, log })
    }

    /// Passes an entry point through the verifier, unless that is done.
    pub fn load(&mut self, entry: Entry) -> Result<BorrowedFd<'_>> {
        let program = self.object.program_mut(entry.name()).context("no such program")?;
        if program.fd().is_err() {
            let loaded = match program {
                programs::Program::Xdp(xdp) => xdp.load(),
                other => <&mut SchedClassifier>::try_from(other)?.load(),
            };
            loaded.map_err(|error| explain(error.into()))?;
        }
        Ok(self.loaded(entry)?.fd()?.as_fd())
    }

    fn loaded(&self, entry: Entry) -> Result<&programs::Program> {
        self.object.program(entry.name()).context("no such program")
    }

    pub fn id(&self, entry: Entry) -> Result<u32> {
        Ok(self.loaded(entry)?.info()?.id())
    }

    pub fn flush_log(&mut self) {
        if let Some(log) = &mut self.log {
            log.flush();
        }
    }
}

/// Passes every program through the verifier, and attaches and pins nothing.
pub fn try_load(ruleset: Ruleset) -> Result<()> {
    let mut program = Program::new(ruleset, &Maps::default(), None, 1)?;
    [Entry::Xdp, Entry::Tc, Entry::Tagger]
        .into_iter()
        .try_for_each(|entry| program.load(entry).map(drop))
}

fn numbered<'a>(
    layers: &'a [Layer],
    sources: &mut Sources,
    in_use: &[&str],
) -> Result<Vec<(Source, &'a PrefixSet)>> {
    let number = |layer: &'a Layer| Ok((sources.row(&layer.source, in_use)?, &*layer.prefixes));
    layers.iter().map(number).collect()
}

fn create_maps(ruleset: &Ruleset, layouts: [Layout; 2], sizes: &[(&str, u32)]) -> Result<Ebpf> {
    let settings = tables::settings(&ruleset.policy, layouts);

    let log_level = if ruleset.policy.log_drops { u8::MAX } else { 0 };
    let mut loader = EbpfLoader::new();
    loader
        .btf(None)
        .verifier_log_level(aya::VerifierLogLevel::STATS)
        .override_global("SETTINGS", bytemuck::bytes_of(&settings), true)
        .override_global(aya_log::LEVEL, &log_level, true);
    for &(name, size) in sizes {
        loader.map_max_entries(name, size);
    }
    Ok(loader.load(OBJECT)?)
}
