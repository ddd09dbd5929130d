//! Host names as operators write them: `example.com`, or `*.example.com`.

use std::{fmt, str::FromStr, sync::Arc};

use anyhow::{Result, ensure};
use serde_with::DeserializeFromStr;

/// In lower case, with no port and no final dot.
#[derive(Clone, Debug, PartialEq, Eq, Hash, DeserializeFromStr)]
pub struct HostPattern(Arc<str>);

impl FromStr for HostPattern {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = String::from_utf8_lossy(bare(text.trim().as_bytes())).to_ascii_lowercase();
        let labels = name.strip_prefix("*.").unwrap_or(&name);
        ensure!(
            !labels.is_empty()
                && !labels.starts_with('.')
                && is_well_formed(labels.as_bytes())
                && !text.contains('/'),
            "{text:?} is not a host; write one like example.com or *.example.com, in ASCII"
        );
        Ok(Self(name.into()))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl HostPattern {
    /// `host` is a request's, in any letter case and perhaps with a port.
    pub fn matches(&self, host: &[u8]) -> bool {
        let host = bare(host);
        match self.0.strip_prefix('*') {
            Some(end) => {
                host.len() > end.len()
                    && host[host.len() - end.len()..].eq_ignore_ascii_case(end.as_bytes())
            }
            None => host.eq_ignore_ascii_case(self.0.as_bytes()),
        }
    }

    /// Whether it matches every host that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.matches(other.0.as_bytes())
    }

    /// Orders the patterns that match one host: the wildcards by their length, and then its own name.
    pub fn narrowness(&self) -> (bool, usize) {
        (!self.0.starts_with('*'), self.0.len())
    }
}

/// Whether it holds only what a name or an address, and a port, can.
pub fn is_well_formed(host: &[u8]) -> bool {
    host.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_[]:".contains(byte))
}

/// The host without its port and its final dot.
pub fn bare(host: &[u8]) -> &[u8] {
    let digits = host.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let name = host[..host.len() - digits].strip_suffix(b":").unwrap_or(host);
    name.strip_suffix(b".").unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_ignores_case_ports_and_final_dots() {
        for (pattern, host, expected) in [
            ("example.com", "EXAMPLE.com.:8443", true),
            ("Example.com:443", "example.com", true),
            ("example.com", "www.example.com", false),
            ("*.example.com", "a.b.example.com:80", true),
            ("*.example.com", "example.com", false),
            ("*.example.com", "notexample.com", false),
            ("[2001:db8::1]", "[2001:db8::1]:80", true),
        ] {
            let found = pattern.parse::<HostPattern>().unwrap().matches(host.as_bytes());
            assert_eq!(found, expected, "{pattern} {host}");
        }
        assert!("https://example.com/".parse::<HostPattern>().is_err());
    }
}
