//! What the commands and the daemon say to each other: a line of JSON each way.

use std::{
    fmt,
    io::{BufRead, BufReader, ErrorKind, Write},
    net::IpAddr,
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    kernel::{Count, InterfaceStatus},
    policy::{
        catalog::Category,
        list::{List, Origin, Role, Standing},
        packets::Unverified,
        verdict::{Judgement, Verdict},
    },
};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    Status,
    Stats,
    Update { name: Option<String>, force: bool },
    Reload,
    Detach,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub interfaces: Vec<InterfaceStatus>,
    pub ports: Vec<String>,
    /// What is in force, which is `tag` while `drop` waits for a list.
    pub unverified: Unverified,
    pub dry_run: bool,
    pub lists: Vec<ListStatus>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ListStatus {
    pub name: String,
    pub role: Role,
    pub standing: Standing,
    pub sources: Vec<String>,
    pub prefixes: usize,
    pub origin: Option<Origin>,
    pub fetched_at: Option<Timestamp>,
    pub fresh: bool,
    pub error: Option<String>,
}

impl From<&List> for ListStatus {
    fn from(list: &List) -> Self {
        Self {
            name: list.spec.name.clone(),
            role: list.spec.role,
            standing: list.spec.standing,
            sources: list.spec.locations.iter().map(ToString::to_string).collect(),
            prefixes: list.published(),
            origin: list.origin(),
            fetched_at: list.snapshot.as_ref().and_then(|snapshot| snapshot.fetched_at),
            fresh: list.is_fresh(Timestamp::now()),
            error: list.error.clone(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Stats {
    pub counters: Vec<Count>,
}

/// A judgement, as it is shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub address: IpAddr,
    pub verdict: Verdict,
    pub crawler: Option<String>,
    pub category: Option<Category>,
    pub method: Option<String>,
    pub reason: String,
}

impl Finding {
    pub fn new(address: IpAddr, Judgement { verdict, crawler, evidence }: &Judgement) -> Self {
        Self {
            address,
            verdict: *verdict,
            crawler: crawler.as_ref().map(|crawler| crawler.id.clone()),
            category: crawler.as_ref().map(|crawler| crawler.category),
            method: evidence.method().map(Into::into),
            reason: evidence.to_string(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { address, verdict, reason, .. } = self;
        match &self.crawler {
            Some(crawler) => write!(out, "{address}: {verdict} {crawler}: {reason}"),
            None if *verdict == Verdict::None => {
                write!(out, "{address}: none (not a crawler): {reason}")
            }
            None => write!(out, "{address}: {verdict}: {reason}"),
        }
    }
}
pub struct Client(UnixStream);

impl Client {
    /// `None` if no daemon is running.
    pub fn find(socket: &Path) -> Result<Option<Self>> {
        match UnixStream::connect(socket) {
            Ok(stream) => Ok(Some(Self(stream))),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
            {
                Ok(None)
            }
            Err(error) => Err(error).with_context(|| {
                format!(
                    "cannot open {}; run this as the daemon's user, with sudo",
                    socket.display()
                )
            }),
        }
    }

    pub fn connect(socket: &Path) -> Result<Self> {
        Self::find(socket)?.with_context(|| {
            format!(
                "no daemon answers at {}; start one with `bot-filter run`, or name its socket with --socket",
                socket.display()
            )
        })
    }

    pub fn ask<T: DeserializeOwned>(mut self, request: &Request) -> Result<T> {
        let patience = if matches!(request, Request::Update { .. }) { 300 } else { 30 };
        self.0.set_read_timeout(Some(Duration::from_secs(patience)))?;
        self.0.set_write_timeout(Some(Duration::from_secs(patience)))?;
        let mut reply = String::new();
        (self.0.write_all((serde_json::to_string(request)? + "\n").as_bytes()))
            .and_then(|()| BufReader::new(&self.0).read_line(&mut reply))
            .ok()
            .filter(|_| reply.ends_with('\n'))
            .context("the daemon did not answer; it has stopped or is frozen")?;
        serde_json::from_str::<Result<T, String>>(&reply)
            .context("the daemon is of another version; restart it")?
            .map_err(|error| anyhow!(error))
    }
}
