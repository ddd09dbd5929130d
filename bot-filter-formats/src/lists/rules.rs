//! Reads the lists that other programs keep as rules: nginx's, Apache's and ipset's.

use std::net::IpAddr;

use anyhow::{Result, bail, ensure};

use super::{
    entry,
    entry::{Entry, unquote},
    found::Found,
    mark::Mark,
    record::name_one,
    source::Source,
};
use crate::text::excerpt;

/// Whether `text` starts with an Apache section that leaves the rules inside it as they are.
pub fn is_apache_section(text: &str) -> bool {
    let name = text.trim_start_matches(['<', '/']).split([' ', '>']).next().unwrap_or_default();
    let known = ["RequireAll", "RequireAny", "IfModule", "Limit", "Directory", "Location"];
    text.starts_with('<') && known.iter().any(|each| each.eq_ignore_ascii_case(name))
}

/// "Deny list" is a title, and `deny example.com;` is a rule with a fault.
pub fn is_rule(line: &str) -> bool {
    let outcome = Rules::default().read(line, &mut Found::default());
    outcome.unwrap_or_else(|_| line.contains(['.', ':', ';']))
}

/// What the rules so far have said, which later rules must not contradict.
#[derive(Default)]
pub struct Rules<'a> {
    source: Source<'a>,
    allows: Option<bool>,
    /// An ipset holds one family, so a list may be one set for IPv4 and one for IPv6.
    sets: [Option<&'a str>; 2],
    has_seen_key: bool,
    geo_default: Option<&'a str>,
    geo_value: Option<&'a str>,
}

impl<'a> Rules<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self { source, ..Self::default() }
    }

    /// Returns false if the line is no rule.
    pub fn read(&mut self, line: &'a str, found: &mut Found) -> Result<bool> {
        let line = line.split('#').next().unwrap_or_default().trim();
        let words: Vec<&str> =
            line.split([' ', '\t', ';']).filter(|word| !word.is_empty()).map(unquote).collect();
        let is = |word: &str, known| word.eq_ignore_ascii_case(known);
        // A row like `deny;192.0.2.1` belongs to a table.
        let keyword = line.split([' ', '\t']).next().unwrap_or_default().to_ascii_lowercase();
        match (&*keyword, words.get(1..).unwrap_or_default()) {
            ("deny", rest) => self.access(false, rest, &keyword, found)?,
            ("allow" | "set_real_ip_from", rest) => self.access(true, rest, &keyword, found)?,
            ("require", [not, ip, rest @ ..]) if is(not, "not") && is(ip, "ip") => {
                self.access(false, rest, "", found)?;
            }
            ("require", [ip, rest @ ..]) if is(ip, "ip") => self.access(true, rest, "", found)?,
            ("require", [all, word]) if is(all, "all") => self.note(!is(word, "granted"))?,
            ("require", _) => bail!("only `Require ip` and `Require not ip` are read; remove it"),
            ("add", [set, text, options @ ..]) if text.contains(['.', ':']) => {
                self.member(set, text, options, found)?;
            }
            ("create", [set, kind, options @ ..]) if kind.contains(':') => {
                let has_mask = options.contains(&"netmask") || options.contains(&"bitmask");
                ensure!(
                    !(self.wants(set) && has_mask),
                    "a netmask is not read; save it as hash:net"
                );
            }
            ("default", [value]) if line.ends_with(';') => self.geo_default = Some(value),
            ("order", [first, ..]) if first.split(',').all(|word| Mark::of(word).is_some()) => {}
            ("geo", [.., "{"])
            | ("}" | "ranges;", [])
            | ("real_ip_header" | "real_ip_recursive", _) => {}
            _ => return Ok(is_apache_section(line)),
        }
        Ok(true)
    }

    fn access(
        &mut self,
        allows: bool,
        words: &[&str],
        keyword: &str,
        found: &mut Found,
    ) -> Result<()> {
        // The keyword comes again where a line holds several of nginx's rules.
        let is_filler = |word: &str| word.eq_ignore_ascii_case("from") || word == keyword;
        let words: Vec<&str> = words.iter().copied().filter(|word| !is_filler(word)).collect();
        // `allow all` says that the file's other rules are denials.
        if matches!(words[..], [word] if word.eq_ignore_ascii_case("all")) {
            return self.note(!allows);
        }
        ensure!(!words.is_empty(), "the rule names no address; complete it");
        self.note(allows)?;
        if let Some(entry) = entry::parse(&words.join(" "))? {
            return found.add(entry);
        }
        words.into_iter().try_for_each(|word| match entry::require(word)? {
            // Cisco's `deny 192.0.2.0 0.0.0.255` would otherwise pass for two addresses.
            Entry::Address(IpAddr::V4(mask)) if mask.octets()[0] == 0 => {
                bail!("it has an inverse mask; write a length like /24")
            }
            entry => found.add(entry),
        })
    }

    fn note(&mut self, allows: bool) -> Result<()> {
        let fix = "give the allowed addresses to --allow, in a file of their own";
        ensure!(
            !(self.source.is_blocklist && allows),
            "a blocklist cannot allow or deny all; {fix}"
        );
        ensure!(*self.allows.get_or_insert(allows) == allows, "it both allows and denies; {fix}");
        Ok(())
    }

    fn member(
        &mut self,
        set: &'a str,
        text: &str,
        options: &[&str],
        found: &mut Found,
    ) -> Result<()> {
        if !self.wants(set) {
            return Ok(());
        }
        let is_exception =
            options.iter().take_while(|word| **word != "comment").any(|word| *word == "nomatch");
        ensure!(!is_exception, "`nomatch` makes an exception; move it to an --allow list");
        let entry = entry::require(text)?;
        let earlier = *self.sets[entry.family()].get_or_insert(set);
        ensure!(earlier == set, "it has several sets; {}", name_one(&[earlier, set]));
        found.add(entry)
    }

    fn wants(&mut self, set: &str) -> bool {
        self.has_seen_key |= self.source.key == Some(set);
        self.source.key.is_none_or(|key| key == set)
    }

    /// The lines of a `geo` block, such as `192.0.2.1 1;`, are one list only if all have one value
    /// and it means yes. `notes` is what follows a line's entry.
    pub fn check_geo_value(&mut self, notes: &'a str) -> Result<()> {
        let value = notes.trim_ascii_end().strip_suffix(';');
        let is_one_word =
            |value: &&str| value.starts_with([' ', '\t']) && value.split_whitespace().count() == 1;
        let Some(value) = value.filter(is_one_word).map(unquote) else { return Ok(()) };
        let means_no = matches!(value, "" | "0") || Mark::of(value) == Some(Mark::No);
        ensure!(
            !means_no
                && self.geo_default != Some(value)
                && *self.geo_value.get_or_insert(value) == value,
            "the value {:?} may make this entry an exception; remove the line, or give every \
             entry the value 1",
            excerpt(value, 60)
        );
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        let missing = self.source.key.filter(|_| !self.has_seen_key);
        missing.map_or(Ok(()), |key| bail!("it has no set named {key:?}; correct or remove #{key}"))
    }
}
