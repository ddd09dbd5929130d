//! What a swarm does: it comes from many addresses, solves challenges and presses buttons.

use std::{
    net::Ipv4Addr,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use ring::digest::{Context, SHA256};

use crate::{
    fixtures::BROWSER,
    http::{Response, check},
    wait::eventually,
};

/// The header with which a browser asks for a page.
pub const HTML: &str = "Accept: text/html,*/*;q=0.8";

/// A public address for each number. Neighbouring numbers are in different networks.
pub fn address(number: u32) -> String {
    Ipv4Addr::from(0x2000_0001 + number.wrapping_mul(2_654_435_761) % (1 << 28) * 2).to_string()
}

/// Solves a challenge by its header alone, as the manual says, and returns the `Cookie` line.
#[track_caller]
pub fn solve(challenge: &Response) -> String {
    let header = challenge.header("x-bot-challenge").unwrap_or_else(|| panic!("{challenge:?}"));
    let (token, bits) = header.split_once("; bits=").unwrap();
    let (bits, mut start) = (bits.parse().unwrap(), Context::new(&SHA256));
    start.update(format!("{token}.").as_bytes());
    // Counting in the digits themselves is several times as fast as writing each number out.
    let mut nonce = *b"10000000";
    loop {
        let mut hash = start.clone();
        hash.update(&nonce);
        let hash = hash.finish();
        if u32::from_be_bytes(*hash.as_ref().first_chunk().unwrap()).leading_zeros() >= bits {
            return format!("Cookie: bot-filter-pass={token}.{}", nonce.escape_ascii());
        }
        let last = nonce.iter().rposition(|digit| *digit != b'9').unwrap();
        nonce[last] += 1;
        nonce[last + 1..].fill(b'0');
    }
}

/// The target that a page's button posts to.
#[track_caller]
pub fn button(page: &Response) -> String {
    let (_, rest) = page.body.split_once("action=\"").unwrap_or_else(|| panic!("{page:?}"));
    rest.split('"').next().unwrap().replace("&amp;", "&")
}

/// The `Cookie` line that a client would send after this answer.
#[track_caller]
pub fn cookie_from(answer: &Response) -> String {
    let set = answer.header("set-cookie").unwrap_or_else(|| panic!("{answer:?}"));
    format!("Cookie: {}", set.split(';').next().unwrap())
}

/// Runs `work` during a surge: a swarm that runs no script keeps asking `/check` about the target.
pub fn during_a_surge<T>(target: &str, work: impl FnOnce() -> T) -> T {
    let target = format!("X-Forwarded-Uri: {target}");
    let is_challenged = |number| check(&address(number), BROWSER, &[&target]).status == 429;
    let mut number = 0;
    eventually("the surge begins", || {
        (0..100).any(|_| {
            number += 1;
            is_challenged(number)
        })
    });
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in (number..).take(30_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                is_challenged(number);
                thread::sleep(Duration::from_millis(20));
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
