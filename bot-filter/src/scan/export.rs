//! Writes one row for each request, as CSV or JSON Lines.

use std::{
    borrow::Cow,
    io::{BufWriter, Write},
    net::IpAddr,
    path::Path,
};

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::Serialize;

use super::batch::Request;
use crate::{
    formats::logs::Part,
    policy::{
        identity::{
            crawler::Category,
            verdict::{Judgement, Verdict},
        },
        networks::Country,
    },
    terminal::text,
};

const COLUMNS: [&str; 16] = [
    "time",
    "address",
    "host",
    "method",
    "target",
    "status",
    "bytes",
    "user_agent",
    "verdict",
    "crawler",
    "category",
    "asn",
    "network",
    "country",
    "outcome",
    "rule",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Csv,
    JsonLines,
}

impl Kind {
    pub fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("csv") => Ok(Self::Csv),
            Some("jsonl" | "ndjson" | "json") => Ok(Self::JsonLines),
            _ if path == Path::new("-") => Ok(Self::JsonLines),
            _ => {
                bail!("--export needs a name that ends in .csv or .jsonl, or - for standard output")
            }
        }
    }
}

/// The fields are in the order of `COLUMNS`. One that the log lacks is empty, or null.
#[derive(Serialize)]
struct Row<'a> {
    time: Option<Timestamp>,
    address: IpAddr,
    host: Option<Cow<'a, str>>,
    method: Option<Cow<'a, str>>,
    target: Option<Cow<'a, str>>,
    status: Option<u16>,
    bytes: Option<u64>,
    user_agent: Option<Cow<'a, str>>,
    verdict: Verdict,
    crawler: Option<Cow<'a, str>>,
    category: Option<Category>,
    asn: Option<u32>,
    network: Option<Cow<'a, str>>,
    country: Option<Country>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    /// The outer option says whether this is a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[expect(clippy::option_option, reason = "a missing column differs from an empty cell")]
    rule: Option<Option<Cow<'a, str>>>,
}

/// What a replay did with a request, and the rule or setting that was the cause.
pub type Replayed<'a> = (&'static str, Option<&'a str>);

pub enum Export<'a> {
    Csv(Box<csv::Writer<&'a mut (dyn Write + Send)>>),
    JsonLines(BufWriter<&'a mut (dyn Write + Send)>),
}

impl<'a> Export<'a> {
    pub fn new(kind: Kind, out: &'a mut (dyn Write + Send), is_replay: bool) -> Result<Self> {
        if kind == Kind::JsonLines {
            return Ok(Self::JsonLines(BufWriter::with_capacity(1 << 16, out)));
        }
        let mut writer =
            csv::WriterBuilder::new().has_headers(false).buffer_capacity(1 << 16).from_writer(out);
        writer.write_record(&COLUMNS[..COLUMNS.len() - if is_replay { 0 } else { 2 }])?;
        Ok(Self::Csv(Box::new(writer)))
    }

    pub fn add(
        &mut self,
        Request { record, client, owner, .. }: &Request,
        judgement: &Judgement,
        replayed: Option<Replayed>,
    ) -> Result<()> {
        let is_csv = matches!(self, Self::Csv(_));
        let cell = |text| cell(text, is_csv);
        let row = Row {
            time: record.time,
            address: client.address,
            host: cell(&record.host),
            method: cell(&record.method),
            target: cell(&record.target),
            status: Some(record.status).filter(|status| *status != 0),
            bytes: record.parts.has(Part::Bytes).then_some(record.bytes),
            user_agent: cell(&record.agent),
            verdict: judgement.verdict,
            crawler: judgement.crawler.as_ref().and_then(|crawler| cell(crawler.id.as_bytes())),
            category: judgement.crawler.as_ref().map(|crawler| crawler.category),
            asn: owner.asn,
            network: cell(owner.name.as_bytes()),
            country: owner.country,
            outcome: replayed.map(|(outcome, _)| outcome),
            rule: replayed.map(|(_, rule)| cell(rule?.as_bytes())),
        };
        match self {
            Self::Csv(writer) => writer.serialize(row)?,
            Self::JsonLines(out) => writeln!(out, "{}", text::json(&row)?)?,
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        match self {
            Self::Csv(mut writer) => writer.flush()?,
            Self::JsonLines(mut out) => out.flush()?,
        }
        Ok(())
    }
}

fn cell(bytes: &[u8], is_csv: bool) -> Option<Cow<'_, str>> {
    let text = Some(String::from_utf8_lossy(bytes)).filter(|text| !text.is_empty())?;
    Some(if is_csv { inert(&text).into() } else { text })
}

/// Puts an apostrophe wherever a spreadsheet could start a formula. In many countries it also
/// starts a new cell after each semicolon.
fn inert(text: &str) -> String {
    let starts_formula = |part: &str| {
        let part = part.trim_start_matches(|each: char| each.is_whitespace() || each == '"');
        part.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let mut cell = String::with_capacity(text.len());
    for (index, part) in text::printable(text).split_inclusive(';').enumerate() {
        // Crawlers write `; +http://…`, and a cell that starts with a space is text.
        if starts_formula(part) && (index == 0 || !part.starts_with(' ')) {
            cell.push('\'');
        }
        cell.push_str(part);
    }
    cell
}
