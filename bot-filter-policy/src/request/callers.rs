//! Whose questions count. `/check` believes the address that its caller names, so a caller can earn
//! that address a ban, or use up its limits.

use std::ops::RangeInclusive;

/// The user ids that distributions give to services, and those of systemd's `DynamicUser=`.
const SYSTEM_ACCOUNTS: [RangeInclusive<u32>; 2] = [0..=999, 61_184..=65_519];

/// Who is at the other end of a connection to `/check`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caller {
    /// A process on this host, with its user id.
    User(u32),
    /// Another host or container. Only `--allow-remote-checks` lets one connect.
    Remote,
    /// A process on this host that the kernel did not name, as when it has hung up already.
    Unknown,
}

/// The callers whose questions count.
#[derive(Clone, Debug)]
pub struct TrustedCallers {
    /// The daemon's own user, and those of `--check-user`.
    pub named: Vec<u32>,
    /// The id of `nobody`, which is among the system accounts on some hosts.
    pub nobody: Option<u32>,
}

impl TrustedCallers {
    pub fn include(&self, caller: Caller) -> bool {
        match caller {
            Caller::User(id) => {
                let is_a_system_account = SYSTEM_ACCOUNTS.iter().any(|ids| ids.contains(&id));
                self.named.contains(&id) || (is_a_system_account && self.nobody != Some(id))
            }
            Caller::Remote => true,
            Caller::Unknown => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn services_and_named_users_count_and_people_and_nobody_do_not() {
        let trusted = TrustedCallers { named: vec![1001], nobody: Some(99) };
        let counts = |id| trusted.include(Caller::User(id));
        assert_eq!([0, 33, 999, 1001, 61_200].map(counts), [true; 5]);
        assert_eq!([99, 1000, 65_534, 100_033].map(counts), [false; 4]);
        assert!(trusted.include(Caller::Remote) && !trusted.include(Caller::Unknown));
    }
}
