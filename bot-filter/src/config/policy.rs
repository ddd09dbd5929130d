//! Reads `[policy]`, whose values are actions, and the hosts' tables inside it.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, Result};
use serde::{Deserialize, Deserializer, de};

use crate::policy::{
    actions::{Action, RequestPolicy},
    host_policies::{HostPolicies, HostTable},
    identity::catalog::Catalog,
};

/// TOML reads a bare name with dots as tables inside each other.
const QUOTE_THE_NAME: &str = "if a name holds a dot, put it in quotes, like [policy.\"git.example.org\"] or \"bigsur.ai\" = \"refuse\"";

/// What a key of `[policy]` holds.
#[derive(Clone, Debug)]
pub enum PolicyValue {
    Action(Action),
    /// The key is a host.
    Table(Vec<(String, Action)>),
}

/// An untagged enum would lose the message of an action that is misspelt.
impl<'de> Deserialize<'de> for PolicyValue {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> de::Visitor<'de> for ValueVisitor {
    type Value = PolicyValue;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("\"allow\", \"refuse\" or \"limit 1/s\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<PolicyValue, E> {
        text.parse().map(PolicyValue::Action).map_err(E::custom)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut keys: A) -> Result<PolicyValue, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = keys.next_entry()? {
            let PolicyValue::Action(action) = value else {
                return Err(de::Error::custom(QUOTE_THE_NAME));
            };
            entries.push((key, action));
        }
        Ok(PolicyValue::Table(entries))
    }
}

/// The flags replace the same keys of `[policy]`, and a host's table replaces both.
pub fn build(
    file: &BTreeMap<String, PolicyValue>,
    flags: impl Iterator<Item = (String, Action)>,
    catalog: &Catalog,
    uses_dns: bool,
) -> Result<HostPolicies> {
    let (mut general, mut tables) = (Vec::new(), Vec::new());
    for (key, value) in file {
        match value {
            PolicyValue::Action(action) => general.push((key.clone(), *action)),
            PolicyValue::Table(entries) => {
                let is_a_crawler = |(end, _): &(String, Action)| {
                    catalog.crawler(&format!("{key}.{end}")).is_some()
                };
                anyhow::ensure!(!entries.iter().any(is_a_crawler), "in [policy], {QUOTE_THE_NAME}");
                let host = key.parse().context("a table inside [policy] is named after a host")?;
                tables.push(HostTable { host, entries: entries.clone() });
            }
        }
    }
    let general = RequestPolicy::new(general.into_iter().chain(flags), catalog, uses_dns)?;
    HostPolicies::new(general, &tables, catalog)
}
