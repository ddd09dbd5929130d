//! What made an entry, if a command did not.

use std::{net::IpAddr, sync::Arc};

use serde::{Deserialize, Serialize};

/// It is stored as JSON. `client` is who earned the ban, which matters if it holds a whole subnet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum BanCause {
    Rule {
        rule: Arc<str>,
        client: Option<IpAddr>,
    },
    /// With the id of the crawler that the client claimed to be.
    Impostor {
        crawler: String,
        client: Option<IpAddr>,
    },
    /// Only the kernel remembered it.
    Recovered,
    /// A host with a later release made it.
    #[serde(other)]
    Other,
}

impl BanCause {
    /// Version 1 of the stored formats had no cause, but its reasons had these fixed forms.
    pub fn from_version_1(reason: &str, is_automatic: bool, has_no_date: bool) -> Option<Self> {
        if !is_automatic {
            return (has_no_date && reason == "recovered from the kernel")
                .then_some(Self::Recovered);
        }
        if let Some((rule, _)) = reason.strip_prefix("rule ").and_then(|rest| rest.split_once(':'))
        {
            return Some(Self::Rule { rule: rule.into(), client: None });
        }
        let (_, rest) = reason.split_once(" requests as ")?;
        let crawler = rest.strip_suffix(", which it is not")?.into();
        Some(Self::Impostor { crawler, client: None })
    }

    pub fn rule(&self) -> Option<&Arc<str>> {
        if let Self::Rule { rule, .. } = self { Some(rule) } else { None }
    }

    pub fn crawler(&self) -> Option<&str> {
        if let Self::Impostor { crawler, .. } = self { Some(crawler) } else { None }
    }

    pub fn client(&self) -> Option<IpAddr> {
        match self {
            Self::Rule { client, .. } | Self::Impostor { client, .. } => *client,
            Self::Recovered | Self::Other => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1s_reasons_become_causes_and_a_note_never_does() {
        let rule = || Some(BanCause::Rule { rule: "probes".into(), client: None });
        let impostor = BanCause::Impostor { crawler: "googlebot".into(), client: None };
        for (reason, is_automatic, has_no_date, expected) in [
            ("rule probes: one request", true, false, rule()),
            ("rule probes: 5 requests in 1m", true, false, rule()),
            ("100 requests as googlebot, which it is not", true, false, Some(impostor)),
            ("recovered from the kernel", false, true, Some(BanCause::Recovered)),
            ("recovered from the kernel", false, false, None),
            ("rule probes: one request", false, false, None),
        ] {
            assert_eq!(BanCause::from_version_1(reason, is_automatic, has_no_date), expected);
        }
    }

    #[test]
    fn a_later_releases_cause_is_read() {
        let read = serde_json::from_str::<BanCause>(r#"{"type": "budget", "name": "history"}"#);
        assert_eq!(read.unwrap(), BanCause::Other);
    }
}
