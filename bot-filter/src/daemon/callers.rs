//! Counts the callers of `/check` that are not trusted, and says what is wrong with any caller.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use crate::{
    policy::{
        request::callers::{Caller, TrustedCallers},
        time::Now,
    },
    system::{sync::locked, users},
};

const WARN_FOR: Duration = Duration::from_hours(1);
/// The warning should end soon after the operator has replaced the snippet.
const WARN_OF_A_SNIPPET_FOR: Duration = Duration::from_mins(10);
/// A user who owns a range of ids, for containers, could otherwise fill the table.
const MAX_UNTRUSTED: usize = 16;

#[derive(Clone, Copy, Default)]
struct Tally {
    requests: u64,
    latest: Duration,
}

#[derive(Default)]
pub struct Callers {
    untrusted: Mutex<BTreeMap<Caller, Tally>>,
    /// Once the kernel has named one user, an unknown caller is just one that hung up early.
    has_named_a_user: AtomicBool,
    /// The second of the uptime in which anyone last asked.
    last_asked: AtomicU64,
    /// The uptime at which an earlier version's snippet last asked.
    outdated_snippet: Mutex<Option<Duration>>,
}

impl Callers {
    pub fn note(&self, caller: Caller, is_trusted: bool, now: Now) {
        if matches!(caller, Caller::User(_)) && !self.has_named_a_user.load(Ordering::Relaxed) {
            self.has_named_a_user.store(true, Ordering::Relaxed);
        }
        // Reading first keeps the threads from taking the value from each other for every request.
        if self.last_asked() != now.uptime.as_secs() {
            self.last_asked.store(now.uptime.as_secs(), Ordering::Relaxed);
        }
        if is_trusted {
            return;
        }
        let mut untrusted = locked(&self.untrusted);
        untrusted.retain(|_, tally| now.uptime < tally.latest + WARN_FOR);
        if untrusted.len() < MAX_UNTRUSTED || untrusted.contains_key(&caller) {
            let tally = untrusted.entry(caller).or_default();
            *tally = Tally { requests: tally.requests + 1, latest: now.uptime };
        }
    }

    pub fn last_asked(&self) -> u64 {
        self.last_asked.load(Ordering::Relaxed)
    }

    pub fn note_outdated_snippet(&self, now: Now) {
        *locked(&self.outdated_snippet) = Some(now.uptime);
    }

    pub fn outdated_snippet_warning(&self, now: Now) -> Option<String> {
        let latest = (*locked(&self.outdated_snippet))?;
        (now.uptime < latest + WARN_OF_A_SNIPPET_FOR).then(|| {
            "a snippet from an earlier version has asked in the last 10 minutes. It leaves some \
             requests unchecked, and nginx's can let anyone past a password; replace it as the \
             changelog says"
                .into()
        })
    }

    pub fn warnings(&self, trusted: &TrustedCallers, now: Now) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.outdated_snippet_warning(now));
        let untrusted = locked(&self.untrusted).clone();
        for (caller, Tally { requests, latest }) in untrusted {
            let has_hung_up =
                caller == Caller::Unknown && self.has_named_a_user.load(Ordering::Relaxed);
            if now.uptime < latest + WARN_FOR && !trusted.include(caller) && !has_hung_up {
                warnings.push(format!(
                    "{requests} of the requests to /check were counted apart, and can earn no ban. What was refused or \
                     challenged among them is in no counter and no record: {}",
                    why_untrusted(caller)
                ));
            }
        }
        warnings
    }
}

/// The cause and the fix.
pub fn why_untrusted(caller: Caller) -> String {
    let Caller::User(id) = caller else {
        return "the kernel did not say which user asked. Load its tcp_diag module, or listen on a \
                Unix socket"
            .into();
    };
    let user = users::name_of(id);
    format!(
        "the user {user} asked, who is not trusted. If that is your web server, set \
         `check-user = [\"{user}\"]` or --check-user, and reload"
    )
}
