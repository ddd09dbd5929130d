//! What outranks what, for packets and for requests: an allowed or verified list comes first, then a
//! ban, then a blocklist. The kernel's programs are tested against this.

use std::net::IpAddr;

use crate::{
    address::is_local,
    list::{List, ListSpec, Role, Standing},
    list_set::ListSet,
};

/// What an address is. `L` stands for a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class<L> {
    Trusted(L),
    Banned,
    Blocked(L),
    Unverified,
}

impl<L> Class<L> {
    /// The highest of the things that hold an address.
    pub fn highest(trusted: Option<L>, is_banned: bool, blocked: Option<L>) -> Self {
        match (trusted, is_banned, blocked) {
            (Some(list), _, _) => Self::Trusted(list),
            (None, true, _) => Self::Banned,
            (None, false, Some(list)) => Self::Blocked(list),
            (None, false, None) => Self::Unverified,
        }
    }
}

/// What is being let in or stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    Packets,
    /// `--drop-crawler` does not apply here, since `[policy]` says what a crawler's requests get.
    Requests,
}

/// An address's class by the lists and the bans alone.
pub fn class(address: IpAddr, lists: &ListSet, is_banned: bool, traffic: Traffic) -> Class<&List> {
    let holder = |standing| lists.holder(address.into(), |spec| spec.standing == standing);
    let trusted = holder(Standing::Allowed).or_else(|| holder(Standing::Verified));
    Class::highest(trusted.map(|(list, _)| list), is_banned, blocklist(address, lists, traffic))
}

/// The list that blocks an address, unless something outranks it.
#[inline]
pub fn blocklist(address: IpAddr, lists: &ListSet, traffic: Traffic) -> Option<&List> {
    if !lists.has_blocklists() && !lists.has_dropped_crawlers() {
        return None;
    }
    let is_a_permitted_crawler =
        |spec: &ListSpec| spec.role == Role::Crawler && spec.standing != Standing::Blocked;
    let blocks = |spec: &ListSpec| match spec.role {
        // Some crawlers share addresses, and blocking one must not block the other.
        Role::Crawler => {
            spec.standing == Standing::Blocked
                && traffic == Traffic::Packets
                && lists.holder(address.into(), is_a_permitted_crawler).is_none()
        }
        role => role == Role::Block,
    };
    let (list, _) = lists.holder(address.into(), blocks)?;
    (!is_local(address) && !lists.lacks_allowed()).then_some(list)
}
