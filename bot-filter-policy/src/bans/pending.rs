//! The bans that have been earned, and are not in the ledger.
//!
//! They count as bans at once, so that a burst from one client earns only one. A dry run's never
//! reach the ledger, and stay here for their whole length.

use std::{
    net::IpAddr,
    sync::{
        PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use foldhash::HashMap;
use ipnet::IpNet;

use super::{automatic::EarnedBan, cause::BanCause};
use crate::{
    address::{subnet, subscriber},
    time::Now,
};

const MAX_PENDING: usize = 16_384;
/// A ban is in force long before this, or else has been turned down.
pub const MAX_PENDING_TIME: Duration = Duration::from_secs(90);

struct Pending {
    cause: BanCause,
    until: Duration,
    is_dry_run: bool,
}

#[derive(Default)]
pub struct PendingBans {
    bans: RwLock<HashMap<IpNet, Pending>>,
    /// Nearly always there is none, and then a request takes no lock.
    has_any: AtomicBool,
}

impl PendingBans {
    fn change(&self, edit: impl FnOnce(&mut HashMap<IpNet, Pending>)) {
        let mut bans = self.bans.write().unwrap_or_else(PoisonError::into_inner);
        edit(&mut bans);
        self.has_any.store(!bans.is_empty(), Ordering::Release);
    }

    pub fn add(&self, ban: &EarnedBan, is_dry_run: bool, now: Now) {
        let until = now.uptime + if is_dry_run { ban.period } else { MAX_PENDING_TIME };
        self.change(|bans| {
            if bans.len() < MAX_PENDING {
                bans.insert(ban.prefix, Pending { cause: ban.cause.clone(), until, is_dry_run });
            }
        });
    }

    pub fn remove(&self, prefix: IpNet) {
        self.change(|bans| drop(bans.remove(&prefix)));
    }

    pub fn forget_the_ended(&self, now: Now) {
        self.change(|bans| bans.retain(|_, ban| now.uptime < ban.until));
    }

    /// The cause of a ban that holds the address.
    pub fn cause(&self, address: IpAddr, is_dry_run: bool, now: Now) -> Option<BanCause> {
        if !self.has_any.load(Ordering::Acquire) {
            return None;
        }
        let bans = self.bans.read().unwrap_or_else(PoisonError::into_inner);
        let around = [address.into(), subscriber(address), subnet(address)];
        let mut holding = around.iter().filter_map(|prefix| bans.get(prefix));
        let ban = holding.find(|ban| ban.is_dry_run == is_dry_run && now.uptime < ban.until)?;
        Some(ban.cause.clone())
    }
}
