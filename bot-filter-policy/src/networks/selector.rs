//! Sources that name addresses by who runs them: `AS14061`, `country:NL` and `provider:aws`.

use std::fmt;

use anyhow::{Context, Result, ensure};

use super::owner::Country;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    Network(u32),
    Country(Country),
    /// A name from the catalog's table, or `all`.
    Provider(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector {
    pub selection: Selection,
    /// As it was written, since a file of that name wins.
    pub written: String,
}

impl Selector {
    /// `None` if the text is not meant as a selector.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let lower = text.to_ascii_lowercase();
        let digits = lower.strip_prefix("as").map(str::trim_start).filter(|digits| {
            !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
        });
        let selection = if let Some(digits) = digits {
            Selection::Network(digits.parse().with_context(|| format!("{text} is too large"))?)
        } else if let Some(code) = lower.strip_prefix("country:") {
            ensure!(code.trim() != "uk", "the United Kingdom is country:GB");
            Selection::Country(Country::new(code.trim().as_bytes()).with_context(|| {
                format!("{text:?} is not a country; write its two letters, like country:NL")
            })?)
        } else if let Some(name) = lower.strip_prefix("provider:") {
            Selection::Provider(name.trim().into())
        } else {
            return Ok(None);
        };
        Ok(Some(Self { selection, written: text.into() }))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.selection {
            Selection::Network(asn) => write!(out, "AS{asn}"),
            Selection::Country(country) => write!(out, "country:{country}"),
            Selection::Provider(name) => write!(out, "provider:{name}"),
        }
    }
}
