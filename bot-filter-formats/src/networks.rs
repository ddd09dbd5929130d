//! Reads a table of networks: iptoasn's TSV, or an MMDB file.

use std::{
    collections::hash_map::Entry,
    io::{self, BufRead, BufReader, Read},
    net::IpAddr,
};

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use serde_json::Value;

use crate::{
    policy::networks::{Builder, Country, Owner, Table},
    text::{decode, excerpt},
    unpack::unpack,
};

const MMDB_MARKER: &[u8] = b"\xab\xcd\xefMaxMind.com";
/// An MMDB file's metadata, which starts with the marker, is within this much of its end.
const MMDB_METADATA_BYTES: usize = 128 << 10;
const MAX_UNPACKED_BYTES: u64 = 512 << 20;
const MAX_LINE_BYTES: u64 = 4096;

pub fn read(body: &[u8]) -> Result<Table> {
    let tail = &body[body.len().saturating_sub(MMDB_METADATA_BYTES)..];
    if memchr::memmem::rfind(tail, MMDB_MARKER).is_some() {
        return read_mmdb(body).context("it is not a sound MMDB file");
    }
    ensure!(!body.is_empty(), "it is empty");
    let text = decode(unpack(body)?);
    read_tsv(BufReader::with_capacity(1 << 16, text).take(MAX_UNPACKED_BYTES))
}

fn read_tsv(mut text: io::Take<impl BufRead>) -> Result<Table> {
    let (mut builder, mut bytes, mut may_be_heading) = (Builder::default(), Vec::new(), true);
    for number in 1.. {
        bytes.clear();
        let read = (&mut text).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes);
        if read.context("it is cut off or damaged")? == 0 {
            break;
        }
        ensure!(text.limit() > 0, "it is larger than the limit of 512 MiB, unpacked");
        let line = String::from_utf8_lossy(&bytes);
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        let is_heading = line.to_ascii_lowercase().starts_with("range_start");
        if std::mem::take(&mut may_be_heading) && is_heading {
            continue;
        }
        add_row(&mut builder, &line)
            .with_context(|| format!("line {number} ({:?})", excerpt(line.trim(), 60)))?;
        // Nothing else shows that a plain table is whole.
        ensure!(
            line.ends_with('\n'),
            "it is cut off in line {number}; if it is whole, add a line end"
        );
    }
    builder.finish()
}

fn add_row(builder: &mut Builder, line: &str) -> Result<()> {
    ensure!(!line.trim().contains('\r'), "it holds a carriage return; save it with LF line ends");
    let mut cells = line.splitn(5, '\t').map(|cell| {
        let cell = cell.trim();
        cell.strip_prefix('"').and_then(|inside| inside.strip_suffix('"')).unwrap_or(cell)
    });
    let [Some(first), Some(last), Some(asn), Some(country), Some(name)] =
        [(); 5].map(|()| cells.next())
    else {
        bail!(
            "give an MMDB file, unpacked, or iptoasn's five columns with tabs between them: first \
             address, last address, AS number, country and name"
        );
    };
    // iptoasn also publishes its IPv4 table with addresses as integers.
    let address = |text: &str| {
        let address =
            text.parse().or_else(|_| text.parse().map(|bits: u32| IpAddr::V4(bits.into())));
        address.map(|address| address.to_canonical()).context("that is not an address")
    };
    let owner = Owner {
        asn: Some(as_number(asn).context("that is not an AS number")?).filter(|asn| *asn != 0),
        name,
        country: Country::new(country.as_bytes()),
    };
    builder.add(address(first)?, address(last)?, owner)
}

fn as_number(text: &str) -> Option<u32> {
    text.trim_start_matches(['A', 'a', 'S', 's']).parse().ok()
}

fn read_mmdb(body: &[u8]) -> Result<Table> {
    let reader = maxminddb::Reader::from_source(body)?;
    let mut builder = Builder::default();
    // Many ranges share a record, and decoding it is the slow part.
    let mut records = HashMap::default();
    for found in reader.networks(maxminddb::WithinOptions::default())? {
        let found = found?;
        let (Some(offset), network) = (found.offset(), found.network()?) else { continue };
        let (asn, name, country) = match records.entry(offset) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(fields(&found.decode()?.unwrap_or_default())),
        };
        let owner = Owner { asn: *asn, name, country: *country };
        let prefix = ipnet::IpNet::new(network.network(), network.prefix())?;
        builder.add(prefix.network(), prefix.broadcast(), owner)?;
    }
    builder.finish()
}

/// The keys are those of MaxMind and DB-IP, and then those of IPinfo and ip-location-db.
fn fields(record: &Value) -> (Option<u32>, String, Option<Country>) {
    let text = |pointer: &&str| record.pointer(pointer)?.as_str();
    let number = record["autonomous_system_number"].as_u64().and_then(|asn| asn.try_into().ok());
    let name = ["/autonomous_system_organization", "/as_name", "/name"].iter().find_map(text);
    let codes = ["/country/iso_code", "/registered_country/iso_code", "/country_code", "/country"];
    (
        number.or_else(|| as_number(record["asn"].as_str()?)),
        name.unwrap_or_default().into(),
        codes.iter().filter_map(text).find_map(|code| Country::new(code.as_bytes())),
    )
}
