//! What the name of a column or a JSON key says about its values.

use super::mark::Mark;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Address,
    /// Text under `cidr` or `prefix` is an entry, and a number there is a length.
    Prefix,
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

const ADDRESS: &str = "ip ips ipv4 ipv6 address addresses addr cidr cidrs prefix prefixes net \
                       network networks netblock subnet subnets range ranges ipaddress ipaddr";
/// These count only alone or beside a word for addresses, so `first_seen` starts no range.
const PARTS: [(Kind, &str); 5] = [
    (Kind::Start, "start begin first from low min startip ipstart ipfrom firstip startaddress"),
    (Kind::End, "end stop last to high max endip ipend ipto lastip endaddress"),
    (Kind::Length, "mask netmask subnetmask length len bits prefixlen prefixlength masklen plen"),
    (Kind::Size, "size hosts num numaddresses addresscount ipcount numips"),
    (Kind::Prefix, "cidr prefix subnet"),
];
const COUNT: &str = "count score hits reports requests confidence port id asn lists attacks";
const NOTE: &str = "note notes comment comments description reason remark remarks version";
const ASIDE: &str = "parent parents supernet covering exclude excludes excluded exclusions except \
                     exception exceptions gateway hop nexthop reporter meta metadata query request";

impl Kind {
    pub fn of(name: &str) -> Self {
        let words = words(name);
        let has = |known| words.iter().any(|word| holds(known, word));
        let ends_in = |known| words.last().is_some_and(|word| holds(known, word));
        let is_only = |known| words.iter().all(|word| holds(known, word) || holds(ADDRESS, word));
        let is_part = |known| (has(known) && is_only(known)) || holds(known, &words.concat());
        match PARTS.into_iter().find(|(_, known)| is_part(known)) {
            Some((kind, _)) => kind,
            None if ends_in(ADDRESS) => Self::Address,
            None if ends_in(NOTE) => Self::Note,
            None if has(COUNT) => Self::Count,
            None => Self::Unknown,
        }
    }

    /// Whether its values should be entries or the ends of a range.
    pub fn is_for_addresses(self) -> bool {
        matches!(self, Self::Address | Self::Prefix | Self::Start | Self::End)
    }
}

/// How a JSON key sets the addresses under it apart from the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aside {
    /// Those under `parent` or `excluded` describe the entries, and are not among them.
    Description,
    Allowed,
}

impl Aside {
    pub fn of(name: &str) -> Option<Self> {
        words(name).iter().find_map(|word| match Mark::of(word) {
            Some(Mark::Allow) => Some(Self::Allowed),
            Some(Mark::No) if word.len() > 2 => Some(Self::Description),
            _ => holds(ASIDE, word).then_some(Self::Description),
        })
    }
}

fn holds(known: &str, word: &str) -> bool {
    known.split(' ').any(|each| each == word)
}

/// Splits `start_ip`, `Start IP` and `startIp` alike, into lower case.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    // No name that means anything here is longer, and a key may be of any length.
    for each in name.chars().take(64) {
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
            (Kind::Address, ["ipRanges", "IP Address", "src_ip", "NETWORK"]),
            (Kind::Start, ["startAddress", "IP_FROM", "first ip", "range-start"]),
            (Kind::End, ["endAddress", "ip_to", "LastIP", "END"]),
            (Kind::Length, ["Subnet Mask", "prefixLength", "prefix_len", "netmask"]),
            (Kind::Unknown, ["first_seen", "maxLength", "content_length", ""]),
        ] {
            assert_eq!(names.map(Kind::of), [kind; 4], "{names:?}");
        }
    }
}
