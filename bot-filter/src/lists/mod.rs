//! Gets each list's contents: from its files, its server, the cache or the built-in copy.

mod cache;
pub mod download;
pub mod read;

use std::sync::Arc;

use anyhow::{Context, Result};
pub use cache::Cache;
use ipnet::IpNet;
use jiff::Timestamp;
use tokio::task::block_in_place;
use tracing::warn;

use crate::policy::{
    catalog,
    list::{List, ListSpec, Location, Origin, Snapshot, Validators, check_total},
    prefixes::PrefixSet,
};

/// Opens every list without the network. A local file that cannot be read is an error.
pub fn open_all(specs: &[Arc<ListSpec>], cache: &Cache) -> Result<Vec<List>> {
    let lists = specs.iter().map(|spec| open(spec, cache));
    let lists = lists.collect::<Result<Vec<_>>>()?;
    check_total(lists.iter().map(List::published).sum())?;
    Ok(lists)
}

pub fn open(spec: &Arc<ListSpec>, cache: &Cache) -> Result<List> {
    let (snapshot, error) = if spec.is_remote() {
        let (cached, error) = match cache.load(spec) {
            Ok(None) => (None, None),
            Ok(cached) => (cached, cache.last_error(spec)),
            Err(error) => {
                warn!(list = spec.name, "{error:#}");
                (None, Some(format!("{error:#}")))
            }
        };
        (cached.or_else(|| built_in(&spec.name)), error)
    } else {
        let snapshot = local_prefixes(spec).and_then(|prefixes| accepted(spec, prefixes, None));
        (Some(snapshot.with_context(|| format!("list {}", spec.name))?), None)
    };
    Ok(List { spec: spec.clone(), snapshot, error })
}

fn built_in(name: &str) -> Option<Snapshot> {
    let prefixes = read::read(catalog::built_in_list(name)?.as_bytes(), &<_>::default()).ok()?;
    Some(Snapshot {
        prefixes: Arc::new(prefixes.into_iter().collect()),
        origin: Origin::BuiltIn,
        fetched_at: None,
        validators: Validators::default(),
    })
}

fn local_prefixes(spec: &ListSpec) -> Result<Vec<IpNet>> {
    let mut prefixes = Vec::new();
    for location in &spec.locations {
        match location {
            Location::Url(_) => {}
            Location::Inline(prefix) => prefixes.push(*prefix),
            Location::File(path) => prefixes.extend(
                download::list_file(path)
                    .and_then(|body| read::read(&body, &spec.format))
                    .with_context(|| location.to_string())?,
            ),
        }
    }
    Ok(prefixes)
}

fn accepted(
    spec: &ListSpec,
    prefixes: Vec<IpNet>,
    download: Option<Validators>,
) -> Result<Snapshot> {
    let prefixes: PrefixSet = prefixes.into_iter().collect();
    spec.accept(&prefixes)?;
    Ok(Snapshot {
        prefixes: Arc::new(prefixes),
        origin: if download.is_some() { Origin::Download } else { Origin::File },
        fetched_at: download.is_some().then(Timestamp::now),
        validators: download.unwrap_or_default(),
    })
}

/// Reads a list's sources again. `force` accepts a copy that has lost most of its entries.
pub async fn fetch(list: &List, force: bool) -> Result<Snapshot> {
    let spec = &list.spec;
    // One pair of validators cannot speak for several sources.
    let current = (list.snapshot.as_ref())
        .filter(|snapshot| snapshot.fetched_at.is_some() && spec.locations.len() == 1 && !force);
    let known = current.map(|snapshot| snapshot.validators.clone()).unwrap_or_default();

    let mut prefixes = block_in_place(|| local_prefixes(spec))?;
    let mut downloaded = None;
    for location in &spec.locations {
        let Location::Url(url) = location else {
            continue;
        };
        let source = || location.to_string();
        let Some((body, validators)) = download::list(url, &known).await.with_context(source)?
        else {
            return Ok(Snapshot {
                origin: Origin::Download,
                fetched_at: Some(Timestamp::now()),
                ..current.context("the server answered 304 to a plain request")?.clone()
            });
        };
        let part = block_in_place(|| read::read(&body, &spec.format)).with_context(source)?;
        anyhow::ensure!(!part.is_empty(), "{location}: it holds no addresses or prefixes");
        prefixes.extend(part);
        downloaded = Some(validators);
    }
    let snapshot = block_in_place(|| accepted(spec, prefixes, downloaded))?;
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
    chosen.retain(|list| !(offline && list.spec.is_remote()));
    anyhow::ensure!(!chosen.is_empty(), "--offline is set, so nothing is downloaded");
    Ok(chosen)
}

/// Fetches the lists side by side, and caches each outcome.
pub async fn refresh(lists: Vec<List>, cache: &Cache, force: bool) -> Result<Vec<List>> {
    let start = |list: List| tokio::spawn(async move { list.after(fetch(&list, force).await) });
    let mut refreshed = Vec::new();
    for fetch in lists.into_iter().map(start).collect::<Vec<_>>() {
        let list = fetch.await?;
        cache.record(&list);
        refreshed.push(list);
    }
    Ok(refreshed)
}
