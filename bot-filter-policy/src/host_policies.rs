//! `[policy]`, and the tables that replace some of its keys for one host.

use std::{cmp::Reverse, sync::Arc};

use anyhow::{Context, Result};

use crate::{
    actions::{Action, RequestPolicy, table_name},
    identity::{catalog::Catalog, crawler::Crawler},
    request::hosts::HostPattern,
};

/// A `[policy."HOST"]` table, as it was written.
#[derive(Clone, Debug)]
pub struct HostTable {
    pub host: HostPattern,
    pub entries: Vec<(String, Action)>,
}

#[derive(Debug)]
pub struct HostPolicies {
    /// For every host that no table names, and for a request whose host is not known.
    pub general: RequestPolicy,
    /// The narrowest pattern comes first. Each policy is whole, with the keys that it inherits.
    hosts: Vec<(HostPattern, RequestPolicy)>,
}

impl From<RequestPolicy> for HostPolicies {
    fn from(general: RequestPolicy) -> Self {
        Self { general, hosts: Vec::new() }
    }
}

impl HostPolicies {
    /// A host inherits from each wildcard's table that covers it, as well as from `general`.
    pub fn new(general: RequestPolicy, tables: &[HostTable], catalog: &Catalog) -> Result<Self> {
        let mut widest_first: Vec<&HostTable> = tables.iter().collect();
        widest_first.sort_by_key(|table| table.host.narrowness());
        let mut hosts = Vec::new();
        for HostTable { host, .. } in tables {
            let mut policy = general.clone();
            for table in widest_first.iter().filter(|table| table.host.covers(host)) {
                policy
                    .replace(table.entries.iter().cloned(), Some(&table.host), catalog)
                    .with_context(|| table_name(Some(&table.host)))?;
            }
            hosts.push((host.clone(), policy));
        }
        hosts.sort_by_key(|(host, _)| Reverse(host.narrowness()));
        Ok(Self { general, hosts })
    }

    /// `host` is a request's, in any letter case and perhaps with a port.
    pub fn on(&self, host: &str) -> &RequestPolicy {
        let own = self.hosts.iter().find(|(pattern, _)| pattern.matches(host.as_bytes()));
        own.map_or(&self.general, |(_, policy)| policy)
    }

    /// The hosts that have a table, each with its whole policy.
    pub fn hosts(&self) -> &[(HostPattern, RequestPolicy)] {
        &self.hosts
    }

    pub fn all(&self) -> impl Iterator<Item = &RequestPolicy> {
        std::iter::once(&self.general).chain(self.hosts.iter().map(|(_, policy)| policy))
    }

    /// A ban holds on every host, so a crawler that any of them wants must stay spared.
    pub fn refuse_everywhere(&self, crawler: &Arc<Crawler>) -> bool {
        self.all().all(|policy| policy.for_genuine(crawler) == Action::Refuse)
    }

    /// What `remarks_on` says of `[policy]`, and then what it adds for each host.
    pub fn remarks(&self, remarks_on: impl Fn(&RequestPolicy) -> Vec<String>) -> Vec<String> {
        let general = remarks_on(&self.general);
        let mut remarks = general.clone();
        for (host, policy) in &self.hosts {
            let own = remarks_on(policy).into_iter().filter(|remark| !general.contains(remark));
            remarks.extend(own.map(|remark| format!("on {host}, {remark}")));
        }
        remarks
    }
}
