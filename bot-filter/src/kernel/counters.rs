//! Reads the per-CPU counters, and gives each source a row that it keeps across programs.

use anyhow::{Context, Result};
use aya::maps::{Array, MapData, PerCpuArray, PerCpuValues};
use bot_filter_common::counters::{Action, Source, SourceName};
use serde::{Deserialize, Serialize};

use super::maps::{COUNTERS, Maps};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Count {
    pub source: String,
    pub action: String,
    pub packets: u64,
    pub bytes: u64,
}

/// Each row's name; empty if the row is free.
#[derive(Clone)]
pub struct Sources(Vec<String>);

impl Sources {
    pub fn stored(maps: &Maps) -> Result<Self> {
        let mut names = vec![String::new(); bot_filter_common::counters::SOURCES as usize];
        if maps.get(COUNTERS[1]).is_some() {
            let stored: Array<MapData, SourceName> = maps.open(COUNTERS[1])?;
            for (name, stored) in names.iter_mut().zip(stored.iter()) {
                *name = String::from_utf8_lossy(&stored?).trim_end_matches('\0').into();
            }
        }
        for (name, fixed) in names.iter_mut().zip(Source::FIXED) {
            *name = fixed.into();
        }
        Ok(Self(names))
    }

    /// When no row is free, takes that of a source which is not `in_use`.
    pub fn row(&mut self, name: &str, in_use: &[&str]) -> Result<Source> {
        let rows = || self.0.iter().enumerate();
        let (row, _) = (rows().find(|(_, known)| *known == name))
            .or_else(|| rows().find(|(_, known)| known.is_empty()))
            .or_else(|| {
                (rows().skip(Source::FIXED.len()))
                    .find(|(_, known)| !in_use.contains(&known.as_str()))
            })
            .context("the kernel counts at most 252 lists; merge some")?;
        self.0[row] = name.into();
        Ok(Source(row.try_into()?))
    }

    fn named(&self) -> impl Iterator<Item = (Source, &String)> {
        (0..=u8::MAX).map(Source).zip(&self.0).filter(|(_, name)| !name.is_empty())
    }

    /// Writes the names beside the counters, and clears each row that has changed hands.
    pub fn store(&self, maps: &Maps) -> Result<()> {
        let mut counters: PerCpuArray<MapData, [u64; 2]> = maps.open(COUNTERS[0])?;
        let mut stored: Array<MapData, SourceName> = maps.open(COUNTERS[1])?;
        for (source, name) in self.named() {
            let mut padded: SourceName = [0; _];
            padded.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte);
            if stored.get(&source.0.into(), 0)? == padded {
                continue;
            }
            stored.set(source.0.into(), padded, 0)?;
            for (action, _) in Action::NAMED {
                let zeros = vec![[0; 2]; counters.get(&source.slot(action), 0)?.len()];
                counters.set(source.slot(action), PerCpuValues::try_from(zeros)?, 0)?;
            }
        }
        Ok(())
    }

    /// Every counter that is above zero.
    pub fn counts(&self, maps: &Maps) -> Result<Vec<Count>> {
        let counters: PerCpuArray<MapData, [u64; 2]> = maps.open(COUNTERS[0])?;
        let mut counts = Vec::new();
        for (source, name) in self.named() {
            for (action, word) in Action::NAMED {
                let cpus = counters.get(&source.slot(action), 0)?;
                let [packets, bytes] = [0, 1].map(|field| cpus.iter().map(|cpu| cpu[field]).sum());
                if packets > 0 {
                    counts.push(Count {
                        source: name.clone(),
                        action: word.into(),
                        packets,
                        bytes,
                    });
                }
            }
        }
        Ok(counts)
    }
}

impl std::ops::Index<Source> for Sources {
    type Output = str;

    fn index(&self, source: Source) -> &str {
        &self.0[usize::from(source.0)]
    }
}
