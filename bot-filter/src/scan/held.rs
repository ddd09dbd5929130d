//! Keeps judged requests after their chunk is gone, until a replay's time has come to them.

use std::{borrow::Cow, hint::black_box, net::IpAddr};

use jiff::Timestamp;

use super::{
    batch::Request,
    order::{Order, Turn},
};
use crate::{
    formats::logs::{Parts, Record},
    logs::Claims,
    outcomes::Sign,
    policy::{
        identity::verdict::Judgement, networks::Owner, request::client::Client, rules::Fitting,
    },
};

/// A line is put in its place if that is at most this many lines away. At 100 requests a second,
/// they cover five minutes.
pub const MAX_HELD: usize = 30_000;
const MAX_TEXT_BYTES: usize = 32 << 20;
/// Buffers that never have to grow stay side by side in memory, in the order in which they are used.
const USUAL_TEXT_BYTES: usize = 256;
const READ_AHEAD: usize = 32;

#[derive(Clone)]
pub struct JudgedClaim {
    pub judgement: Judgement,
    pub breaks_robots: bool,
}

/// A request with its texts in one buffer, so that keeping it allocates nothing.
struct Slot<'n> {
    text: Vec<u8>,
    /// Where the host, the method, the target, the User-Agent and the Referer end.
    ends: [u32; 5],
    time: Option<Timestamp>,
    peer: IpAddr,
    status: u16,
    bytes: u64,
    has_user: bool,
    parts: Parts,
    client: Client,
    claims: Claims,
    owner: Owner<'n>,
    sign: Option<Sign>,
    fitting: Fitting,
    is_masked: bool,
    is_hidden: bool,
    claim: Option<Box<JudgedClaim>>,
}

impl<'n> Slot<'n> {
    fn new(request: &Request<'_, 'n>, claim: Option<&JudgedClaim>, mut text: Vec<u8>) -> Self {
        let Request {
            ref record,
            client,
            ref claims,
            owner,
            sign,
            ref fitting,
            is_masked,
            is_hidden,
        } = *request;
        let Record { time, peer, status, bytes, has_user, parts, .. } = *record;
        let texts = [&record.host, &record.method, &record.target, &record.agent, &record.referer];
        text.reserve_exact(texts.iter().map(|part| part.len()).sum());
        let ends = texts.map(|part| {
            text.extend_from_slice(part);
            u32::try_from(text.len()).expect("a line is short")
        });
        let (claims, claim) = (claims.clone(), claim.cloned().map(Box::new));
        Self {
            text,
            ends,
            time,
            peer,
            status,
            bytes,
            has_user,
            parts,
            client,
            claims,
            owner,
            sign,
            fitting: fitting.clone(),
            is_masked,
            is_hidden,
            claim,
        }
    }

    /// The client is known by now, so the forwarded chain is left out.
    fn request(&mut self) -> (Request<'_, 'n>, Option<&JudgedClaim>) {
        let Self {
            time,
            peer,
            status,
            bytes,
            has_user,
            parts,
            client,
            owner,
            sign,
            is_masked,
            is_hidden,
            ..
        } = *self;
        let mut start = 0;
        let [host, method, target, agent, referer] = self.ends.map(|end| {
            let part = &self.text[start..end as usize];
            start = end as usize;
            Cow::Borrowed(part)
        });
        let forwarded_for = Cow::default();
        let record = Record {
            time,
            peer,
            forwarded_for,
            host,
            method,
            target,
            status,
            bytes,
            agent,
            referer,
            has_user,
            parts,
        };
        (
            Request {
                record,
                client,
                claims: self.claims.take(),
                owner,
                sign,
                fitting: self.fitting.clone(),
                is_masked,
                is_hidden,
            },
            self.claim.as_deref(),
        )
    }
}

#[derive(Default)]
pub struct Held<'n> {
    order: Order,
    slots: Vec<Slot<'n>>,
    free: Vec<usize>,
    text_bytes: usize,
    pops: usize,
    /// A line with no time stays beside the line before it.
    latest_time: Timestamp,
}

impl<'n> Held<'n> {
    pub fn push(&mut self, request: &Request<'_, 'n>, claim: Option<&JudgedClaim>) {
        let index = if let Some(index) = self.free.pop() {
            let mut text = std::mem::take(&mut self.slots[index].text);
            text.clear();
            text.shrink_to(4 * USUAL_TEXT_BYTES);
            self.slots[index] = Slot::new(request, claim, text);
            index
        } else {
            self.slots.push(Slot::new(request, claim, Vec::with_capacity(USUAL_TEXT_BYTES)));
            self.slots.len() - 1
        };
        self.text_bytes += self.slots[index].text.len();
        self.latest_time = request.record.time.unwrap_or(self.latest_time);
        self.order.push(self.latest_time, index);
    }

    pub fn is_full(&self) -> bool {
        self.order.len() > MAX_HELD || self.text_bytes > MAX_TEXT_BYTES
    }

    /// The earliest request.
    pub fn pop(&mut self) -> Option<(Turn, Request<'_, 'n>, Option<&JudgedClaim>)> {
        if self.pops.is_multiple_of(READ_AHEAD) {
            self.read_ahead();
        }
        self.pops += 1;
        let turn = self.order.pop()?;
        self.free.push(turn.slot);
        let slot = &mut self.slots[turn.slot];
        self.text_bytes -= slot.text.len();
        let (request, claim) = slot.request();
        Some((turn, request, claim))
    }

    /// A slot has left the processor's cache by its turn. Touching many in one short loop lets the
    /// processor fetch them side by side, where a replay would wait for each.
    fn read_ahead(&self) {
        const CACHE_LINE: usize = 64;
        for index in self.order.next_slots().take(READ_AHEAD) {
            let Slot { text, ends, time, client, fitting, .. } = &self.slots[index];
            black_box((ends[0], time.is_some(), client.is_direct, fitting.clone()));
            black_box(text.iter().step_by(CACHE_LINE).fold(0, |all, byte| all | byte));
        }
    }

    /// How many requests came too late to be put in their place.
    pub fn late(&self) -> u64 {
        self.order.late
    }
}
