//! Reads a `[[rule]]` table, and says what is wrong with it.

use std::{
    fmt,
    hash::{Hash, Hasher},
    marker::PhantomData,
    num::NonZeroU32,
    ops::RangeInclusive,
    str::FromStr,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Deserializer, de};

use super::rule::{Distinct, Per, Rule, RuleAction, any_or_none};
use crate::{
    counters::MAX_EXACT_COUNT,
    list::Location,
    request::{
        hosts::HostPattern,
        path::{Pattern, before_query},
        resource::Resource,
    },
    time::Rate,
};

/// With `rule-` before it, a rule's name is also its list's.
const MAX_NAME_BYTES: usize = 56;
const MAX_VALUE_BYTES: usize = 256;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of the rule")]
struct Written {
    name: String,
    #[serde(default)]
    from: Values<Location>,
    #[serde(default)]
    path: Values<PathText>,
    #[serde(default)]
    ignore_query: bool,
    #[serde(default)]
    except: Values<ExceptText>,
    #[serde(default)]
    except_query: Values<PathText>,
    #[serde(default)]
    forms: Values<ExceptText>,
    #[serde(default)]
    method: Values<MethodText>,
    resource: Option<Resource>,
    #[serde(default)]
    host: Values<HostPattern>,
    #[serde(default)]
    agent: Values<AgentText>,
    #[serde(default)]
    status: Values<Statuses>,
    #[serde(default)]
    from_log: bool,
    action: RuleAction,
    after: Option<RateText>,
    limit_after: Option<CountText>,
    distinct: Option<Distinct>,
    #[serde(default)]
    spare_linked: bool,
    per: Option<Per>,
    #[serde(default)]
    dry_run: bool,
}

impl Written {
    /// Checks that the keys for the path leave something to match.
    fn check_paths(&self) -> Result<()> {
        ensure!(
            !self.ignore_query || !self.path.0.iter().any(PathText::has_a_query),
            "a pattern with a `?` never matches with `ignore-query`; take one of them out"
        );
        ensure!(
            self.except_query.0.iter().all(PathText::has_a_query),
            "each pattern of `except-query` needs a `?`; move the others to `except`"
        );
        ensure!(
            self.action != RuleAction::Allow
                || self.except_query.0.is_empty() && self.forms.0.is_empty(),
            "`except-query` and `forms` do not go with an allow; narrow its `path` and `method`"
        );
        let is_excepted = |path: &Pattern| self.except.0.iter().any(|other| other.0.covers(path));
        let leaves_nothing = match &self.path.0[..] {
            [] => is_excepted(&Pattern::new(b"/")),
            paths => paths.iter().all(|path| is_excepted(&path.0)),
        };
        ensure!(
            !leaves_nothing,
            "the rule never matches, since `except` covers all of its paths. A pattern matches \
             every path that starts with it; end it with $ for one path alone"
        );
        Ok(())
    }

    /// Checks the keys that change how `after` counts.
    fn check_counting(&self) -> Result<()> {
        let bans = matches!(self.action, RuleAction::Ban { .. });
        let Some(RateText(after)) = self.after.filter(|_| bans) else {
            ensure!(
                self.limit_after.is_none() && self.distinct.is_none(),
                "`limit-after` and `distinct` go only with a ban that has an `after`"
            );
            return Ok(());
        };
        let count = after.count.get();
        ensure!(
            self.limit_after.is_none_or(|limit| limit.0.get() < count),
            "`limit-after` must be below the {count} of `after`, or the ban comes first"
        );
        ensure!(
            self.distinct.is_none() || count <= MAX_EXACT_COUNT,
            "with `distinct`, `after` can count up to {MAX_EXACT_COUNT}; lower it"
        );
        let patterns = self.path.0.len();
        ensure!(
            self.distinct != Some(Distinct::Pattern) || count as usize <= patterns,
            "`after` waits for {count} different patterns, and `path` has {patterns}; lower it"
        );
        Ok(())
    }
}

/// serde's own `try_from` would place each error at the first rule, and not at its own.
impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_map(RuleVisitor)
    }
}

struct RuleVisitor;

impl<'de> de::Visitor<'de> for RuleVisitor {
    type Value = Rule;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a [[rule]] table")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, keys: A) -> Result<Rule, A::Error> {
        let written = Written::deserialize(de::value::MapAccessDeserializer::new(keys))?;
        written.try_into().map_err(de::Error::custom)
    }
}

impl TryFrom<Written> for Rule {
    type Error = anyhow::Error;

    fn try_from(written: Written) -> Result<Self> {
        let (name, per) = (written.name.trim(), written.per.unwrap_or(Per::Address));
        let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        ensure!(
            (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_name_byte),
            "{name:?} cannot name a rule; use up to {MAX_NAME_BYTES} letters, digits, `-` and `_`"
        );
        let mut action = written.action;
        match (&mut action, written.after) {
            (RuleAction::Ban { after, .. } | RuleAction::Challenge { after }, rate) => {
                *after = rate.map(|rate| rate.0);
            }
            (_, Some(_)) => bail!(
                "`after` goes only with a ban or a challenge; a limit or a budget has its rate in \
                 `action`"
            ),
            (_, None) => {}
        }
        match (action, written.per) {
            (RuleAction::Budget(_), Some(_)) => {
                bail!("a budget is one for all clients; take `per` out, or make the rule a limit")
            }
            (RuleAction::Challenge { after: None }, Some(_)) => {
                bail!("a challenge counts nothing without `after`; add that, or take `per` out")
            }
            (RuleAction::Limit(_) | RuleAction::Challenge { .. }, _) => {}
            (_, Some(Per::Network)) => bail!(
                "per = \"network\" goes only with a limit or a challenge; use \"address\" or \"subnet\""
            ),
            _ => {}
        }
        ensure!(
            !written.spare_linked || matches!(action, RuleAction::Ban { .. }),
            "`spare-linked` goes only with a ban"
        );
        ensure!(
            !written.dry_run || action != RuleAction::Allow,
            "an allow stops nobody, so it has no `dry-run`; take that out"
        );
        let reads = |method: &MethodText| ["GET", "HEAD"].contains(&&*method.0);
        ensure!(
            !matches!(action, RuleAction::Challenge { .. })
                || any_or_none(&written.method.0, reads),
            "a challenge stops only a GET or a HEAD, so that no form loses its contents; for other \
             methods, use a limit or a budget"
        );
        written.check_counting()?;
        written.check_paths()?;
        let mut id = fnv::FnvHasher::default();
        (name, action, per, written.distinct).hash(&mut id);
        Ok(Self {
            name: name.into(),
            id: id.finish(),
            from: written.from.0,
            list: None,
            paths: written.path.0.into_iter().map(|path| path.0).collect(),
            ignores_query: written.ignore_query,
            exceptions: written.except.0.into_iter().map(|path| path.0).collect(),
            query_exceptions: written.except_query.0.into_iter().map(|path| path.0).collect(),
            forms: written.forms.0.into_iter().map(|path| path.0).collect(),
            methods: written.method.0.into_iter().map(|method| method.0).collect(),
            resource: written.resource,
            hosts: written.host.0,
            agents: written.agent.0.into_iter().map(|agent| agent.0).collect(),
            statuses: written.status.0.into_iter().map(|statuses| statuses.0).collect(),
            from_log: written.from_log,
            action,
            per,
            distinct: written.distinct,
            spares_linked: written.spare_linked,
            limit_after: written.limit_after.map(|limit| limit.0),
            is_dry_run: written.dry_run,
            recipe: None,
            place: String::new(),
        })
    }
}

/// It takes any kind of value, so that a bare number gets an example of a rate.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct RateText(Rate);

impl TryFrom<toml::Value> for RateText {
    type Error = anyhow::Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        value.as_str().map_or_else(|| value.to_string(), str::to_ascii_lowercase).parse().map(Self)
    }
}

/// It takes any kind of value, so that a rate gets an example of a count.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct CountText(NonZeroU32);

impl TryFrom<toml::Value> for CountText {
    type Error = anyhow::Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
        text.parse().ok().map(Self).with_context(|| {
            format!("{text:?} is not a count; write one like 100, since `after` gives the period")
        })
    }
}

struct PathText(Pattern);

impl FromStr for PathText {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        ensure!(
            text.starts_with(['/', '*']) && text.len() <= MAX_VALUE_BYTES,
            "{text:?} is not a path pattern; start it with / or *, like \"/*/commit/\", and keep it \
             within {MAX_VALUE_BYTES} bytes"
        );
        let path = before_query(text);
        ensure!(
            !["//", "/./", "/../", "/.*/"].iter().any(|part| path.contains(part)),
            "{text:?} would not match what it seems to: `*` is the only wildcard, and a request's \
             doubled slashes and dot segments are resolved first"
        );
        Ok(Self(Pattern::new(text.as_bytes())))
    }
}

impl PathText {
    fn has_a_query(&self) -> bool {
        self.0.to_string().contains('?')
    }
}

struct ExceptText(Pattern);

impl FromStr for ExceptText {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let path: PathText = text.parse()?;
        ensure!(
            !path.has_a_query(),
            "{text:?} would never match: this key does not see the query, since any client can add \
             one; end the pattern before the `?`, or see `except-query`"
        );
        Ok(Self(path.0))
    }
}

struct MethodText(String);

impl FromStr for MethodText {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let method = text.trim();
        ensure!(
            (1..=MAX_VALUE_BYTES).contains(&method.len())
                && method.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-'),
            "{text:?} is not an HTTP method; write one like \"POST\", or several like [\"GET\", \"HEAD\"]"
        );
        Ok(Self(method.to_ascii_uppercase()))
    }
}

struct AgentText(String);

impl FromStr for AgentText {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(
            !text.trim().is_empty() && text.len() <= MAX_VALUE_BYTES,
            "an agent is text that the User-Agent holds, of 1 to {MAX_VALUE_BYTES} bytes"
        );
        ensure!(
            !text.contains(['|', '*']) && !text.starts_with('^'),
            "{text:?} looks like a pattern, but an agent is plain text; write several like [\"curl\", \"wget\"]"
        );
        Ok(Self(text.to_ascii_lowercase()))
    }
}

struct Statuses(RangeInclusive<u16>);

impl FromStr for Statuses {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let (first, last) = lower.split_once('-').unwrap_or((&lower, &lower));
        let [first, last] = [first.replace('x', "0"), last.replace('x', "9")]
            .map(|status| status.trim().parse().ok().filter(|status| (100..600).contains(status)));
        let range = first.zip(last).filter(|(first, last)| first <= last);
        range.map(|(first, last)| Self(first..=last)).with_context(|| {
            format!("{text:?} is not a status; write one like 404, \"4xx\" or \"400-403\"")
        })
    }
}

/// One value, or an array of them.
struct Values<T>(Vec<T>);

impl<T> Default for Values<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: FromStr<Err = anyhow::Error>> Deserialize<'de> for Values<T> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(ValuesVisitor(PhantomData))
    }
}

struct ValuesVisitor<T>(PhantomData<T>);

impl<'de, T: FromStr<Err = anyhow::Error>> de::Visitor<'de> for ValuesVisitor<T> {
    type Value = Values<T>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a value in quotes, or an array of them")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Values<T>, E> {
        Ok(Values(vec![text.parse().map_err(E::custom)?]))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Values<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Values<T>, A::Error> {
        let mut values = Vec::new();
        while let Some(Values(more)) = items.next_element::<Values<T>>()? {
            values.extend(more);
        }
        if values.is_empty() {
            // Without the key, the rule would match everyone.
            return Err(de::Error::custom(
                "an empty array matches nothing; fill it, or remove the rule",
            ));
        }
        Ok(Values(values))
    }
}
