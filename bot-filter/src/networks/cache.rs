//! Keeps a parsed table on disk, in a form that loads with no parsing.
//!
//! Format 1 is a line of JSON, then each column as its bytes, then a CRC-32 of those. A copy that
//! cannot be used is made again from its source.

use std::{
    fs::File,
    hash::Hasher,
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use bytemuck::Pod;
use flate2::{CrcReader, CrcWriter};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    lists::half_written::Version,
    policy::{
        list::{Location, Validators},
        networks::{Columns, MAX_RANGES, Ranges, Table},
    },
    system::files,
};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    #[serde(flatten)]
    stamp: Stamp,
    v4_ranges: usize,
    v6_ranges: usize,
    owners: usize,
    name_bytes: usize,
}

/// Names the file without storing a key that a URL may hold.
pub fn path(state_dir: &Path, location: &Location) -> PathBuf {
    let mut hash = fnv::FnvHasher::default();
    match location {
        Location::Url(url) => hash.write(url.as_str().as_bytes()),
        Location::File(path) => {
            hash.write(
                std::path::absolute(path).unwrap_or_default().as_os_str().as_encoded_bytes(),
            );
        }
        _ => {}
    }
    state_dir.join(format!("networks/{:016x}.table", hash.finish()))
}

pub fn save(path: &Path, copy: &Snapshot) -> Result<()> {
    let Columns { v4, v6, asns, countries, name_ends, names } = copy.table.columns();
    let header = Header {
        format: FORMAT,
        stamp: copy.stamp.clone(),
        v4_ranges: v4.firsts.len(),
        v6_ranges: v6.firsts.len(),
        owners: asns.len(),
        name_bytes: names.len(),
    };
    files::replace(path, |file| {
        writeln!(file, "{}", serde_json::to_string(&header)?)?;
        let mut out = CrcWriter::new(file);
        for column in [&v4.firsts, &v4.lasts, &v4.owners, &v6.owners, asns, name_ends] {
            out.write_all(bytemuck::cast_slice(column))?;
        }
        out.write_all(bytemuck::cast_slice(&v6.firsts))?;
        out.write_all(bytemuck::cast_slice(&v6.lasts))?;
        out.write_all(countries.as_flattened())?;
        out.write_all(names.as_bytes())?;
        // The machine's own byte order makes the sum wrong on a machine with another.
        let sum = out.crc().sum().to_ne_bytes();
        Ok(out.into_inner().write_all(&sum)?)
    })
}

pub fn load(path: &Path) -> Result<Snapshot> {
    let mut file = BufReader::new(File::open(path)?);
    let mut line = String::new();
    (&mut file).take(1 << 16).read_line(&mut line)?;
    let Header { format, stamp, v4_ranges, v6_ranges, owners, name_bytes } =
        serde_json::from_str(&line)?;
    ensure!(format == FORMAT, "it has format {format}");
    ensure!(
        v4_ranges.max(v6_ranges).max(owners).max(name_bytes / 200) <= MAX_RANGES,
        "it is damaged"
    );
    let input = &mut CrcReader::new(file);
    let v4 = Ranges {
        firsts: column(input, v4_ranges)?,
        lasts: column(input, v4_ranges)?,
        owners: column(input, v4_ranges)?,
    };
    let (v6_owners, asns) = (column(input, v6_ranges)?, column(input, owners)?);
    let name_ends = column(input, owners)?;
    let (firsts, lasts) = (column(input, v6_ranges)?, column(input, v6_ranges)?);
    let countries = column(input, owners)?;
    let names = String::from_utf8(column(input, name_bytes)?)?;
    let sum = input.crc().sum();
    ensure!(column::<u32>(input, 1)? == [sum], "it is damaged");
    let v6 = Ranges { firsts, lasts, owners: v6_owners };
    let table = Table::new(Columns { v4, v6, asns, countries, name_ends, names })?;
    Ok(Snapshot { table: Arc::new(table), stamp })
}

fn column<T: Pod>(input: &mut impl Read, length: usize) -> Result<Vec<T>> {
    let mut column = bytemuck::zeroed_vec(length);
    input.read_exact(bytemuck::cast_slice_mut(&mut column))?;
    Ok(column)
}

/// Which version of its source a copy is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stamp {
    pub fetched_at: Option<Timestamp>,
    #[serde(flatten)]
    pub validators: Validators,
    pub file: Option<Version>,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub table: Arc<Table>,
    pub stamp: Stamp,
}
