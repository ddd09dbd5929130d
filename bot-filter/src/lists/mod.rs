//! Gets each list's contents: from its files, its server, the cache or the built-in copy.

mod cache;
pub mod download;
pub mod half_written;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
pub use cache::Cache;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use tokio::task::block_in_place;
use tracing::warn;

use crate::{
    formats::lists::{Contents, Source, read, read_source},
    policy::{
        identity::catalog,
        list::{List, ListSpec, Location, Origin, Role, Snapshot, Validators, check_total},
        prefixes::PrefixSet,
    },
    system::{clock, stalls},
};

/// Opens every list without the network. A local file that cannot be read is an error.
pub fn open_all(specs: &[Arc<ListSpec>], cache: &Cache) -> Result<Vec<List>> {
    let lists = specs.iter().map(|spec| open(spec, cache));
    let lists = lists.collect::<Result<Vec<_>>>()?;
    check_total(lists.iter().map(List::published).sum())?;
    Ok(lists)
}

pub fn open(spec: &Arc<ListSpec>, cache: &Cache) -> Result<List> {
    if !spec.is_remote() {
        let snapshot = read_local(spec).and_then(|local| accepted(spec, local, None));
        let snapshot = snapshot.with_context(|| format!("list {}", spec.name))?;
        return Ok(List::new(spec.clone(), Some(snapshot)));
    }
    let (cached, error) = match cache.load(spec) {
        Ok(None) => (None, None),
        Ok(cached) => (cached, cache.last_error(spec)),
        Err(error) => {
            warn!(list = spec.name, "{error:#}");
            (None, Some(format!("{error:#}")))
        }
    };
    with_local_part(List {
        error,
        ..List::new(spec.clone(), cached.or_else(|| built_in(&spec.name)))
    })
}

/// Reads the prefixes and files that a downloaded list names beside its URLs.
pub fn with_local_part(list: List) -> Result<List> {
    let part = read_local(&list.spec).and_then(|local| local_part(&list.spec, local.prefixes));
    Ok(List { local_part: part.with_context(|| format!("list {}", list.spec.name))?, ..list })
}

fn local_part(spec: &ListSpec, prefixes: Vec<IpNet>) -> Result<Option<Arc<PrefixSet>>> {
    let part: PrefixSet = prefixes.into_iter().collect();
    if part.published() == 0 {
        return Ok(None);
    }
    spec.accept(&part).map(|()| Some(Arc::new(part)))
}

fn built_in(name: &str) -> Option<Snapshot> {
    let prefixes = read(catalog::built_in_list(name)?.as_bytes(), &<_>::default()).ok()?;
    Some(Snapshot::local(Arc::new(prefixes.into_iter().collect()), Origin::BuiltIn))
}

/// All that a list's own prefixes and files hold.
fn read_local(spec: &ListSpec) -> Result<Contents> {
    let mut all = Contents::default();
    for location in &spec.locations {
        match location {
            Location::Url(_) | Location::Selector(_) => {}
            Location::Inline(prefix) => all.prefixes.push(*prefix),
            Location::File(path) => {
                let (file, key) = file_and_key(path);
                let part = download::list_file(file).and_then(|body| read_part(spec, &body, key));
                all.add(part.with_context(|| location.to_string())?);
            }
        }
    }
    Ok(all)
}

/// Reads a list's prefixes and files again, and refuses files that may be half written.
fn read_local_again(list: &List, force: bool) -> Result<Contents> {
    let spec = &list.spec;
    let version = |location: &Location| match location {
        Location::File(path) => half_written::version(file_and_key(path).0).ok(),
        _ => None,
    };
    let versions = || spec.locations.iter().map(version).collect::<Vec<_>>();
    let (read_from, mut local) = (versions(), read_local(spec)?);
    // The old copy counts each distinct entry once.
    local.prefixes.sort_unstable();
    local.prefixes.dedup();
    let snapshot = list.snapshot.as_ref().map(|snapshot| &snapshot.prefixes);
    let old = if spec.is_remote() { list.local_part.as_ref() } else { snapshot };
    let (before, after) = (old.map_or(0, |old| old.published()), local.prefixes.len());
    if after < before && !force {
        half_written::check_loss(&spec.name, before, after, local.ends_in_mid_line)?;
        half_written::check_at_rest(&read_from, versions)?;
    }
    Ok(local)
}

/// Splits `list.json#prefix` into the file and the key to read, unless a file has that whole name.
pub fn file_and_key(path: &Path) -> (&Path, Option<&str>) {
    match path.to_str().and_then(|text| text.rsplit_once('#')) {
        Some((file, key)) if !key.contains('/') && stalls::metadata(path).is_err() => {
            (Path::new(file), Some(key))
        }
        _ => (path, None),
    }
}

fn read_part(spec: &ListSpec, body: &[u8], key: Option<&str>) -> Result<Contents> {
    let key = key.filter(|key| !key.is_empty());
    let source = Source { key, is_blocklist: spec.role == Role::Block };
    read_source(body, &spec.format, source)
}

fn accepted(spec: &ListSpec, contents: Contents, download: Option<Validators>) -> Result<Snapshot> {
    let prefixes: PrefixSet = contents.prefixes.into_iter().collect();
    spec.accept(&prefixes)?;
    let fetched = download.is_some().then(clock::now);
    Ok(Snapshot {
        prefixes: Arc::new(prefixes),
        origin: if download.is_some() { Origin::Download } else { Origin::File },
        created_at: contents.created_at,
        fetched_at: fetched.map(|now| now.wall),
        fetched_uptime: fetched.map(|now| now.uptime),
        validators: download.unwrap_or_default(),
    })
}

/// Reads a list's sources again. A failure keeps the last good copy, and is the list's error.
/// `force` accepts a copy that has lost most of its entries.
pub async fn fetch(list: &List, force: bool) -> List {
    let spec = &list.spec;
    let local = || read_local_again(list, force);
    if !spec.is_remote() {
        return list.after(block_in_place(|| accepted(spec, local()?, None)));
    }
    match block_in_place(|| local_part(spec, local()?.prefixes)) {
        Ok(local_part) => {
            let list = List { local_part, ..list.clone() };
            list.after(download(&list, force).await)
        }
        Err(error) => list.after(Err(error)),
    }
}

async fn download(list: &List, force: bool) -> Result<Snapshot> {
    let spec = &list.spec;
    // One pair of validators cannot speak for several sources.
    let current = (list.snapshot.as_ref())
        .filter(|snapshot| snapshot.fetched_at.is_some() && spec.locations.len() == 1 && !force);
    let known = current.map(|snapshot| snapshot.validators.clone()).unwrap_or_default();

    let mut all = Contents::default();
    let mut downloaded = None;
    for location in &spec.locations {
        let Location::Url(url) = location else {
            continue;
        };
        let source = || location.to_string();
        let Some((body, validators)) = download::list(url, &known).await.with_context(source)?
        else {
            let now = clock::now();
            return Ok(Snapshot {
                origin: Origin::Download,
                fetched_at: Some(now.wall),
                fetched_uptime: Some(now.uptime),
                ..current.context("the server answered 304 to a plain request")?.clone()
            });
        };
        let key = url.fragment().map(|key| percent_decode_str(key).decode_utf8_lossy());
        let part =
            block_in_place(|| read_part(spec, &body, key.as_deref())).with_context(source)?;
        anyhow::ensure!(!part.prefixes.is_empty(), "{location}: it holds no addresses or prefixes");
        all.add(part);
        downloaded = Some(validators);
    }
    let snapshot = block_in_place(|| accepted(spec, all, downloaded))?;
    if !force {
        list.check_shrinkage(&snapshot.prefixes)?;
    }
    Ok(snapshot)
}

/// The lists that an update of `name`, or of all, would read.
pub fn choose(lists: &[List], name: Option<&str>, offline: bool) -> Result<Vec<List>> {
    let named = |list: &&List| name.is_none_or(|name| list.spec.name.eq_ignore_ascii_case(name));
    let mut chosen: Vec<List> = lists.iter().filter(named).cloned().collect();
    anyhow::ensure!(!chosen.is_empty(), "no list has that name; `bot-filter lists` shows them");
    let has_file = |list: &List| list.spec.locations.len() > list.spec.selectors().count();
    chosen.retain(|list| !offline || has_file(list) && !list.spec.is_remote());
    anyhow::ensure!(!chosen.is_empty(), "--offline is set, so nothing is downloaded");
    Ok(chosen)
}

/// Fetches the lists side by side, and caches each outcome.
pub async fn refresh(lists: Vec<List>, cache: &Cache, force: bool) -> Result<Vec<List>> {
    let start = |list: List| tokio::spawn(async move { fetch(&list, force).await });
    let mut refreshed = Vec::new();
    for fetch in lists.into_iter().map(start).collect::<Vec<_>>() {
        let list = fetch.await?;
        cache.record(&list);
        refreshed.push(list);
    }
    Ok(refreshed)
}
