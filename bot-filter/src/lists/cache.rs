//! Keeps each downloaded list's last good copy on disk.
//!
//! Format 1 is a line of JSON, then one prefix on each line. `NAME.error` exists while the latest
//! fetch has failed.

use std::{
    fs,
    hash::Hasher,
    io::{BufWriter, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::{
    policy::{
        list::{List, ListSpec, Location, Origin, Snapshot, Validators},
        prefixes::PrefixSet,
    },
    system::files,
};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    sources: Vec<String>,
    created_at: Option<Timestamp>,
    fetched_at: Option<Timestamp>,
    published: usize,
    lines: usize,
    #[serde(flatten)]
    validators: Validators,
}

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    may_set_aside: bool,
}

impl Cache {
    pub fn new(state_dir: &Path) -> Self {
        Self { folder: state_dir.join("lists"), may_set_aside: true }
    }

    /// Leaves even a corrupt file where it is.
    pub fn untouched(state_dir: &Path) -> Self {
        Self { may_set_aside: false, ..Self::new(state_dir) }
    }

    fn path(&self, spec: &ListSpec, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", spec.name))
    }

    /// The cached copy, if it came from this list's present sources.
    pub fn load(&self, spec: &ListSpec) -> Result<Option<Snapshot>> {
        let path = self.path(spec, "list");
        let bytes = match fs::read(&path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            other => other.with_context(|| format!("cannot read {}", path.display()))?,
        };
        decode(&bytes, spec).or_else(|error| {
            ensure!(self.may_set_aside, "{} is corrupt: {error}", path.display());
            let kept = files::set_aside(&path)?;
            Err(error.context(format!("the cache was corrupt, and is now {}", kept.display())))
        })
    }

    pub fn last_error(&self, spec: &ListSpec) -> Option<String> {
        fs::read_to_string(self.path(spec, "error")).ok()
    }

    /// A cache that cannot be written costs only the next start, so it is no error.
    pub fn record(&self, List { spec, snapshot, error, .. }: &List) {
        if !spec.is_remote() {
            return;
        }
        let error_path = self.path(spec, "error");
        let written = match (error, snapshot) {
            (None, None) => Ok(()),
            (None, Some(snapshot)) => {
                files::replace(&self.path(spec, "list"), |file| encode(file, spec, snapshot))
                    .and_then(|()| files::remove(&error_path))
            }
            (Some(error), _) => {
                files::replace(&error_path, |file| Ok(file.write_all(error.as_bytes())?))
            }
        };
        if let Err(error) = written {
            warn!(list = spec.name, "not cached: {error:#}");
        }
    }
}

/// Names the sources without storing a key that a URL may hold.
fn sources(spec: &ListSpec) -> Vec<String> {
    let name = |location: &Location| match location {
        Location::Url(url) => {
            let mut query = fnv::FnvHasher::default();
            query.write(url.query().unwrap_or_default().as_bytes());
            format!("{location}?{:x}", query.finish())
        }
        _ => location.to_string(),
    };
    spec.locations.iter().map(name).collect()
}

fn encode(file: &mut fs::File, spec: &ListSpec, snapshot: &Snapshot) -> Result<()> {
    let prefixes = snapshot.prefixes.prefixes();
    let header = Header {
        format: FORMAT,
        sources: sources(spec),
        created_at: snapshot.created_at,
        fetched_at: snapshot.fetched_at,
        published: snapshot.prefixes.published(),
        lines: prefixes.len(),
        validators: snapshot.validators.clone(),
    };
    let mut out = BufWriter::new(file);
    writeln!(out, "{}", serde_json::to_string(&header)?)?;
    for prefix in prefixes {
        writeln!(out, "{prefix}")?;
    }
    Ok(out.flush()?)
}

fn decode(bytes: &[u8], spec: &ListSpec) -> Result<Option<Snapshot>> {
    let text = str::from_utf8(bytes)?.strip_suffix('\n');
    let mut lines = text.context("it is cut off")?.lines();
    let header: Header = serde_json::from_str(lines.next().unwrap_or_default())?;
    ensure!(header.format == FORMAT, "it has format {}", header.format);
    if header.sources != sources(spec) {
        return Ok(None);
    }
    let prefixes = lines.map(str::parse).collect::<Result<PrefixSet, _>>()?;
    ensure!(prefixes.published() == header.lines, "it is cut off");
    spec.accept(&prefixes)?;
    Ok(Some(Snapshot {
        prefixes: Arc::new(prefixes.published_as(header.published)),
        origin: Origin::Cache,
        created_at: header.created_at,
        fetched_at: header.fetched_at,
        fetched_uptime: None,
        validators: header.validators,
    }))
}
