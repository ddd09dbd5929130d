//! What the user says of a log's format: `--format`, and the keys of a JSON log.

use std::{str::FromStr, sync::Arc};

use anyhow::{Context, Result, anyhow};
use serde_with::DeserializeFromStr;

use super::{Part, directive, field::Field, json::Keys, pattern::Pattern};
use crate::policy::keyword::{Keyword, keyword};

keyword! {
    pub enum Known {
        Auto, Combined, VhostCombined, Caddy, Traefik, Haproxy, NginxProxyManager, Envoy, Istio,
        Alb, Elb, Cloudfront, W3c, Logpush, Gcp, Json,
    }
}

const ALIASES: [(&str, Known); 8] = [
    ("nginx", Known::Combined),
    ("apache", Known::Combined),
    ("common", Known::Combined),
    ("npm", Known::NginxProxyManager),
    ("aws-alb", Known::Alb),
    ("aws-elb", Known::Elb),
    ("iis", Known::W3c),
    ("cloudflare", Known::Logpush),
];

/// A value of `--format`.
#[derive(Clone, Debug, DeserializeFromStr)]
pub enum FormatName {
    Known(Known),
    Custom(Arc<Pattern>),
}

impl FromStr for FormatName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains(['$', '%']) {
            return Ok(Self::Custom(Arc::new(directive::compile(text)?)));
        }
        let word = text.trim().replace('_', "-");
        let alias = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(&word));
        let known = alias.map_or_else(|| Known::from_word(&word), |(_, known)| Ok(*known));
        known.map(Self::Known).map_err(|choices| {
            anyhow!("{choices}; or give a log_format or LogFormat text, in single quotes")
        })
    }
}

/// A value of `--field`: the JSON key that holds a part of the request.
#[derive(Clone, Debug, DeserializeFromStr)]
pub struct FieldKey {
    pub part: Part,
    pub key: String,
}

impl FromStr for FieldKey {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, key) = text.split_once('=').context("write it like status=response.code")?;
        let part = match &*name.trim().to_ascii_lowercase().replace('_', "-") {
            "ip" | "address" | "client" => Part::Peer,
            "forwarded-for" | "x-forwarded-for" | "chain" => Part::Forwarded,
            "path" | "uri" | "url" | "request" => Part::Target,
            "agent" => Part::UserAgent,
            name => Part::from_word(name).map_err(anyhow::Error::msg)?,
        };
        Ok(Self { part, key: key.trim().into() })
    }
}

impl FieldKey {
    pub(super) fn field(&self) -> Field {
        match self.part {
            Part::Time => Field::Time,
            Part::Peer => Field::Peer,
            Part::Forwarded => Field::Forwarded,
            Part::Host => Field::Host,
            Part::Method => Field::Method,
            Part::Target => Field::Path,
            Part::Status => Field::Status,
            Part::Bytes => Field::Bytes,
            Part::UserAgent => Field::Agent,
            Part::Referer => Field::Referer,
        }
    }

    /// Whether the known keys of a field must yield to this one.
    pub(super) fn replaces(&self, field: Field) -> bool {
        let is_other_form = matches!(
            (self.part, field),
            (Part::Target, Field::Target | Field::Request) | (Part::Peer, Field::PeerAndPort)
        );
        field == self.field() || is_other_form
    }
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub(super) format: FormatName,
    pub(super) keys: Arc<Keys>,
    pub chosen_keys: Vec<FieldKey>,
}

impl Choice {
    pub fn new(format: Option<FormatName>, keys: &[FieldKey]) -> Self {
        let format = format.unwrap_or(FormatName::Known(Known::Auto));
        Self { format, keys: Arc::new(Keys::new(keys)), chosen_keys: keys.to_vec() }
    }

    pub fn key_of(&self, part: Part) -> Option<&str> {
        self.chosen_keys.iter().find(|chosen| chosen.part == part).map(|chosen| &*chosen.key)
    }

    pub fn is_automatic(&self) -> bool {
        matches!(self.format, FormatName::Known(Known::Auto))
    }
}
