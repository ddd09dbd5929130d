//! A record, as the engine takes it.

use std::borrow::Cow;

use super::record::Record;
use crate::policy::request::{Request, Seen, made_at::MadeAt, text};

impl Record<'_> {
    #[inline]
    pub fn made_at(&self) -> MadeAt {
        self.time.map_or(MadeAt::NotLogged, MadeAt::Logged)
    }

    /// The request, as far as a log shows it.
    #[inline]
    pub fn request(&self, seen: Seen) -> Request<'_> {
        Request {
            agent: Cow::Borrowed(&self.agent),
            host: text(&self.host),
            method: text(&self.method),
            target: text(&self.target),
            referer: text(&self.referer),
            seen,
            status: self.status,
            made_at: self.made_at(),
            ..Request::default()
        }
    }
}
