//! Decides who may be banned, and what each command, a full table or a lost database does to the ledger.

pub mod changes;
pub mod fleet;
pub mod ledger;
pub mod recovery;
pub mod room;
pub mod strikes;
#[cfg(test)]
mod tests;

use ipnet::IpNet;

use crate::{
    address::{is_local, is_too_wide},
    list::{Role, Standing},
    list_set::ListSet,
};

/// Why this prefix may not be banned, if it may not.
pub fn protection(prefix: IpNet, automatic: bool, lists: &ListSet) -> Option<String> {
    if is_too_wide(&prefix) {
        return Some(
            "it is wider than /8, or /20 for IPv6; put so wide a range in a --block list".into(),
        );
    }
    let protects = |role, standing| {
        matches!(standing, Standing::Allowed | Standing::Verified) || automatic && role == Role::Cdn
    };
    match lists.holder(prefix, |spec| protects(spec.role, spec.standing)) {
        Some((list, held)) => {
            Some(format!("the {} list {} holds {held}", list.spec.role, list.spec.name))
        }
        None => (automatic && is_local(prefix.addr())).then(|| "it is a local address".into()),
    }
}
