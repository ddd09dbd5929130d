//! Reads the lists that other programs keep as rules: nginx's, Apache's and ipset's.

use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use ipnet::IpNet;

use super::{
    Source,
    doubt::{Action, Actions},
    range::{self, Entry, unquote},
};
use crate::text::excerpt;

pub enum Rule<'a> {
    /// It allows or denies these entries. `allow all` is a denial of none, since it says that the
    /// file's other rules are denials.
    Access(Action, Vec<Entry>),
    /// A member of an ipset. The text is read only if that set is wanted.
    Member { set: &'a str, text: &'a str, is_exception: bool },
    /// The start of an ipset. With a netmask, each of its addresses stands for a network.
    Set { name: &'a str, has_netmask: bool },
    /// What nginx's `geo` gives every address that it does not list.
    GeoDefault(&'a str),
    /// It changes no entry's meaning.
    Frame,
}

/// Whether `text` starts with an Apache section that leaves the rules inside it as they are.
pub fn is_apache_section(text: &str) -> bool {
    let name = text.trim_start_matches(['<', '/']).split([' ', '>']).next().unwrap_or_default();
    let known = ["RequireAll", "RequireAny", "IfModule", "Limit", "Directory", "Location"];
    text.starts_with('<') && known.iter().any(|each| each.eq_ignore_ascii_case(name))
}

/// `None` means that the line is no rule.
pub fn parse(line: &str) -> Result<Option<Rule<'_>>> {
    let line = line.split('#').next().unwrap_or_default().trim();
    let words: Vec<&str> =
        line.split([' ', '\t', ';']).filter(|word| !word.is_empty()).map(unquote).collect();
    let Some((keyword, rest)) = words.split_first() else { return Ok(None) };
    let is = |word: &str, known: &str| word.eq_ignore_ascii_case(known);
    let has =
        |known| rest.iter().skip(2).take_while(|word| **word != "comment").any(|w| *w == known);
    // A row like `deny;192.0.2.1` belongs to a table.
    if line.get(keyword.len()..).is_some_and(|after| after.starts_with(';')) {
        return Ok(None);
    }
    Ok(Some(match (&*keyword.to_ascii_lowercase(), rest) {
        ("deny", _) => access(Action::Deny, keyword, rest)?,
        ("allow" | "set_real_ip_from", _) => access(Action::Allow, keyword, rest)?,
        ("require", [not, ip, rest @ ..]) if is(not, "not") && is(ip, "ip") => {
            access(Action::Deny, keyword, rest)?
        }
        ("require", [ip, rest @ ..]) if is(ip, "ip") => access(Action::Allow, keyword, rest)?,
        ("require", [all, verdict]) if is(all, "all") => {
            let action = if is(verdict, "granted") { Action::Deny } else { Action::Allow };
            Rule::Access(action, Vec::new())
        }
        ("require", _) => {
            bail!("only `Require ip` and `Require not ip` are read; remove this rule")
        }
        ("add", [set, text, ..]) if text.contains(['.', ':']) => {
            Rule::Member { set, text, is_exception: has("nomatch") }
        }
        ("create", [name, kind, ..]) if kind.contains(':') => {
            Rule::Set { name, has_netmask: has("netmask") || has("bitmask") }
        }
        ("default", [value]) if line.ends_with(';') => Rule::GeoDefault(value),
        ("geo", [.., "{"]) | ("}" | "ranges", []) | ("real_ip_header" | "real_ip_recursive", _) => {
            Rule::Frame
        }
        ("order", [first, ..]) if first.split(',').next().and_then(Action::of).is_some() => {
            Rule::Frame
        }
        _ if is_apache_section(line) => Rule::Frame,
        _ => return Ok(None),
    }))
}

fn access<'a>(action: Action, keyword: &str, words: &[&str]) -> Result<Rule<'a>> {
    // The keyword comes again where a line holds several of nginx's rules.
    let is_filler = |word: &str| word.eq_ignore_ascii_case("from") || word == keyword;
    let words: Vec<&str> = words.iter().copied().filter(|word| !is_filler(word)).collect();
    if matches!(words[..], [word] if word.eq_ignore_ascii_case("all")) {
        let others = if action == Action::Allow { Action::Deny } else { Action::Allow };
        return Ok(Rule::Access(others, Vec::new()));
    }
    ensure!(!words.is_empty(), "the rule names no address; complete it");
    if let Some(entry) = range::parse(&words.join(" "))? {
        return Ok(Rule::Access(action, vec![entry]));
    }
    let entries = words.into_iter().map(range::require).collect::<Result<Vec<_>>>()?;
    // Cisco's `deny 192.0.2.0 0.0.0.255` would otherwise pass for two addresses.
    let is_inverse_mask =
        |entry: &Entry| matches!(entry, Entry::Address(IpAddr::V4(mask)) if mask.octets()[0] == 0);
    ensure!(
        !entries.iter().any(is_inverse_mask),
        "it has an inverse mask; write a length like /24"
    );
    Ok(Rule::Access(action, entries))
}

/// What the rules so far have said, which later rules must not contradict.
pub struct Rules<'a> {
    source: Source<'a>,
    actions: Actions,
    /// An ipset holds one family, so a list may be one set for IPv4 and one for IPv6.
    sets: [Option<&'a str>; 2],
    has_seen_key: bool,
    geo_default: Option<&'a str>,
    geo_value: Option<&'a str>,
}

impl<'a> Rules<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self {
            source,
            actions: Actions::default(),
            sets: [None; 2],
            has_seen_key: false,
            geo_default: None,
            geo_value: None,
        }
    }

    pub fn apply(&mut self, rule: Rule<'a>, prefixes: &mut Vec<IpNet>) -> Result<()> {
        match rule {
            Rule::Access(action, entries) => {
                let is_allowing = action == Action::Allow;
                ensure!(
                    !(self.source.is_blocklist && is_allowing),
                    "a blocklist cannot allow addresses or deny all; remove this rule, and give \
                     the allowed addresses to --allow"
                );
                self.actions.note(action)?;
                for entry in entries {
                    entry.add_to(prefixes)?;
                }
            }
            Rule::Set { name, has_netmask } if self.wants(name) => {
                self.has_seen_key = true;
                ensure!(!has_netmask, "a set with a netmask is not read; save it as hash:net");
            }
            Rule::Member { set, text, is_exception } if self.wants(set) => {
                self.has_seen_key = true;
                ensure!(!is_exception, "`nomatch` makes an exception; move it to an --allow list");
                let entry = range::require(text)?;
                let earlier = *self.sets[entry.family()].get_or_insert(set);
                ensure!(
                    earlier == set,
                    "there are several sets; name the one to read by adding #{} or #{} to the \
                     file's name or URL",
                    excerpt(earlier, 60),
                    excerpt(set, 60)
                );
                entry.add_to(prefixes)?;
            }
            Rule::GeoDefault(value) => self.geo_default = Some(value),
            Rule::Set { .. } | Rule::Member { .. } | Rule::Frame => {}
        }
        Ok(())
    }

    fn wants(&self, set: &str) -> bool {
        self.source.key.is_none_or(|key| key == set)
    }

    /// The entries of a `geo` block are one list only if all have one value, and it means yes.
    pub fn note_geo_value(&mut self, value: &'a str) -> Result<()> {
        let means_no =
            ["", "0", "no", "false", "off"].iter().any(|no| no.eq_ignore_ascii_case(value));
        let is_exception = means_no
            || self.geo_default == Some(value)
            || *self.geo_value.get_or_insert(value) != value;
        ensure!(
            !is_exception,
            "the value {:?} may make this entry an exception; remove the line, or give every \
             entry the value 1",
            excerpt(value, 60)
        );
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        match self.source.key {
            Some(key) if !self.has_seen_key => {
                bail!("it has no set or column named {key:?}; correct or remove #{key}")
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Source, testing::*};

    const BLOCKLIST: Source = Source { key: None, is_blocklist: true };
    const BOTH: &str = "203.0.113.0/24 2001:db8::1/128";

    #[test]
    fn rules_that_agree_are_read() {
        for body in [
            "deny 203.0.113.0/24; # spam\n\tdeny\t2001:db8::1 ;\nallow all;",
            "deny 203.0.113.0/24; deny 2001:db8::1;",
            "Order Allow,Deny\nAllow from all\nDeny from 203.0.113.0/255.255.255.0 2001:db8::1",
            "<RequireAll>\nRequire all granted\nREQUIRE NOT IP 203.0.113.0/24 2001:db8::1\n</RequireAll>",
            "geo $bad {\ndefault 0;\n203.0.113.0/24 1;\n2001:db8::1 1;\n}",
            "create a hash:net family inet\nadd a 203.0.113.0/24 timeout 60 comment \"192.0.2.1\"\n\
             create a6 hash:net family inet6\nadd a6 2001:db8::1",
        ] {
            assert_read(BLOCKLIST, &[(body, BOTH)]);
        }
        assert_read(
            Source::default(),
            &[
                ("allow 203.0.113.0/24;\nallow 2001:db8::1;\ndeny all;", BOTH),
                ("set_real_ip_from 192.0.2.1;\nreal_ip_header X-Real-IP;", "192.0.2.1/32"),
            ],
        );
    }

    #[test]
    fn an_exception_is_never_read_as_an_entry() {
        assert_refused(
            BLOCKLIST,
            &[
                ("deny 192.0.2.0/24;\nallow 192.0.2.1;", "line 2: a blocklist cannot allow"),
                ("deny 192.0.2.0/24; allow 192.0.2.1;", "line 1"),
                ("Require ip 192.0.2.1", "line 1: a blocklist cannot allow"),
                ("deny 192.0.2.1;\ndeny all;", "line 2"),
                ("Deny from 192.0", "line 1"),
                ("deny 192.0.2.0 0.0.0.255", "inverse mask"),
                ("Require not host example.com\nRequire not ip 192.0.2.1", "line 1"),
                ("192.0.2.1 1;\n192.0.2.2 0;", "line 2: the value \"0\""),
                ("192.0.2.1 bad;\n192.0.2.2 good;", "line 2"),
                ("default 1;\n192.0.2.1 1;", "line 2"),
                ("add a 192.0.2.0/24\nadd a 192.0.2.1 nomatch", "line 2: `nomatch`"),
                ("create a hash:ip family inet netmask 24\nadd a 192.0.2.0", "line 1"),
                ("add a 192.0.2.1,tcp:80", "line 1"),
            ],
        );
        assert_refused(Source::default(), &[("deny 192.0.2.1;\nallow 192.0.2.2;", "both allows")]);
    }

    #[test]
    fn a_key_chooses_among_sets() {
        let sets = "add good 192.0.2.1\nadd bad 192.0.2.2";
        assert_refused(BLOCKLIST, &[(sets, "#good or #bad")]);
        assert_read(key("bad"), &[(sets, "192.0.2.2/32")]);
        assert_refused(key("ugly"), &[(sets, "no set")]);
    }
}
