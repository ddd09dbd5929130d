//! What the name of a column or a JSON key says about its values.

use super::{doubt::Action, switch::Switch};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Address,
    Start,
    End,
    /// A prefix length or a netmask.
    Length,
    /// How many addresses there are.
    Size,
    /// A number that is surely no prefix length.
    Count,
    /// Free text, in which an address is no entry.
    Note,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a separate fact about the name")]
pub struct Name {
    pub kind: Kind,
    /// `start` is no use without its `end`, while `last_ip` or `from` may well stand alone.
    pub needs_other_end: bool,
    /// A number under `cidr` or `prefix` is a length, though text there is an entry.
    pub may_be_length: bool,
    /// Addresses under `parent` or `excluded` describe the entries and are not among them.
    pub is_aside: bool,
    /// Its value may say whether the entry is allowed or denied.
    pub is_verdict: bool,
    /// What a name like `whitelist` says of the entries under it.
    pub action: Option<Action>,
    /// Its value may turn the entry off.
    pub switch: Option<Switch>,
}

const ADDRESS: &str = "ip ips ipv4 ipv6 address addresses addr cidr cidrs prefix prefixes net \
                       network networks netblock subnet subnets range ranges ipaddress ipaddr";
const START: &str = "start begin first from low min startip ipstart ipfrom firstip startaddress";
const END: &str = "end stop last to high max endip ipend ipto lastip endaddress";
const LENGTH: &str = "mask netmask subnetmask length len bits prefixlen prefixlength masklen \
                      plen prefixsize";
const SIZE: &str = "size hosts numaddresses addresscount ipcount numips";
const COUNT: &str = "count score hits reports requests confidence port id asn lists attacks";
const NOTE: &str = "note notes comment comments description reason remark remarks version";
const ASIDE: &str = "parent parents supernet covering exclude excludes excluded exclusions except \
                     exception exceptions removed deleted expired disabled inactive \
                     gateway hop nexthop reporter \
                     meta metadata query request";

impl Name {
    pub fn of(text: &str) -> Self {
        let words = words(text);
        let holds = |known: &str, word: &str| known.split(' ').any(|each| each == word);
        let has = |known| words.iter().any(|word| holds(known, word));
        let ends_in = |known| words.last().is_some_and(|word| holds(known, word));
        // `first_seen` and `maxLength` are not the ends of a range.
        let is_only = |known| {
            has(known) && words.iter().all(|word| holds(known, word) || holds(ADDRESS, word))
        };
        let kind = if is_only(START) {
            Kind::Start
        } else if is_only(END) {
            Kind::End
        } else if is_only(LENGTH) || holds(LENGTH, &words.concat()) {
            Kind::Length
        } else if is_only(SIZE) || holds(SIZE, &words.concat()) {
            Kind::Size
        } else if ends_in(ADDRESS) {
            Kind::Address
        } else if ends_in(NOTE) {
            Kind::Note
        } else if has(COUNT) {
            Kind::Count
        } else {
            Kind::Unknown
        };
        Self {
            kind,
            needs_other_end: has("start begin end startip endip startaddress endaddress"),
            may_be_length: kind == Kind::Length || is_only("cidr prefix subnet"),
            is_aside: has(ASIDE),
            is_verdict: has("action mode type policy rule list status verdict access"),
            action: words.iter().find_map(|word| Action::of(word)),
            switch: Switch::named(words.concat().trim_start_matches("is")),
        }
    }

    /// Whether its values should be entries or the ends of a range.
    pub fn is_for_addresses(self) -> bool {
        matches!(self.kind, Kind::Address | Kind::Start | Kind::End)
    }
}

/// Splits `start_ip`, `Start IP` and `startIp` alike, into lower case.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    // No name that means anything here is longer, and a key may be of any length.
    for each in text.chars().take(64) {
        if each.is_uppercase() && (previous.is_lowercase() || previous.is_ascii_digit()) {
            spaced.push(' ');
        }
        spaced.push(if each.is_alphanumeric() { each.to_ascii_lowercase() } else { ' ' });
        previous = each;
    }
    spaced.split_whitespace().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_known_in_any_style() {
        for (kind, names) in [
            (Kind::Address, ["ipv4Prefix", "IP Address", "src_ip", "CIDR"]),
            (Kind::Start, ["startAddress", "IP_FROM", "first ip", "range-start"]),
            (Kind::End, ["endAddress", "ip_to", "LastIP", "END"]),
            (Kind::Length, ["Subnet Mask", "prefixLength", "prefix_len", "netmask"]),
            (Kind::Unknown, ["first_seen", "maxLength", "content_length", ""]),
        ] {
            assert_eq!(names.map(|name| Name::of(name).kind), [kind; 4], "{names:?}");
        }
    }
}
