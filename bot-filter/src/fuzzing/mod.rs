//! Entry points for the fuzz targets. They exist only with the `fuzzing` feature, and are no interface.

mod spop;

use std::sync::{Arc, LazyLock};

pub use self::spop::spop;
use crate::{
    challenge_page,
    formats::{
        self,
        logs::{self, Blocks, Choice, Reader},
    },
    http::MAX_PAGE_BYTES,
    lists::{self, Cache},
    policy::{
        identity::{
            catalog::Catalog,
            passes::{
                button, cookie,
                keys::{PassKeys, Secret},
                pass::{Pass, PassKind},
                token,
            },
            signatures::{self, keys::KeySet},
        },
        list::{Format, ListSpec, Role},
        list_set::ListSet,
        prefixes::PrefixSet,
        request::{Request, SignedParts, client::Client, open_paths::always_passes, path::Path},
        robots::Robots,
    },
};

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::new(<_>::default()).unwrap());

pub fn robots(file: &[u8]) {
    if let Ok(robots) = Robots::parse(file) {
        robots.decide(
            &CATALOG,
            "googlebot-image",
            &Path::new(&String::from_utf8_lossy(&file[file.len() / 2..])),
        );
        assert!(robots.decide(&CATALOG, "googlebot", &Path::new("/robots.txt")).allowed);
    }
}

pub fn list(body: &[u8]) {
    let format = Format { html: true, service: body.len().is_multiple_of(2).then(|| "A".into()) };
    if let Ok(prefixes) = formats::lists::read(body, &format) {
        let set: PrefixSet = prefixes.iter().copied().collect();
        assert!(prefixes.iter().all(|prefix| set.covering(*prefix).is_some()));
    }
}

/// The first line is also tried as a `--format` for the rest.
pub fn log(bytes: &[u8]) {
    let first = String::from_utf8_lossy(logs::lines(bytes).next().unwrap_or_default());
    for choice in [None, first.parse().ok()].map(|format| Choice::new(format, &[])) {
        for block in Blocks::new(std::io::Cursor::new(bytes.to_vec())).take(4) {
            let format = logs::Format::detect(&choice, &block);
            let mut reader = Reader::new(&format);
            let read = logs::lines(&block).filter_map(|line| reader.read(line)?.ok()).count();
            assert!(read == 0 || format.doubt().is_none());
            format.after(&block);
        }
    }
}

pub fn networks(body: &[u8]) {
    if let Ok(table) = formats::networks::read(body) {
        for first in &table.columns().v4.firsts {
            assert!(table.find(std::net::Ipv4Addr::from(*first).into()).is_some());
        }
    }
}

/// The lines are the three headers and the target. The whole is also tried as a key directory.
pub fn signature(bytes: &[u8]) {
    const KEY: &str = r#"{"kty":"OKP","crv":"Ed25519","kid":"k","x":"7gV6RKyajyqhQFPAj2FJhr9pUqsxz1vfiaafXMCH5Kg"}"#;
    static KEYS: LazyLock<KeySet> = LazyLock::new(|| KeySet::parse(KEY.as_bytes()).unwrap());
    assert!(KeySet::parse(bytes).unwrap_or_default().count() <= 32);
    // Without this start, a fuzzer would seldom get past the required parameters.
    let start = r#"s=:AA==:
s=("@authority" "signature-agent""#;
    let end = r#");created=1;expires=2;keyid="k";tag="web-bot-auth""#;
    let text = String::from_utf8_lossy(bytes);
    for text in [text.to_string(), format!("{start}{}", text.replacen(')', end, 1))] {
        let mut lines = text.lines();
        let names = ["signature", "signature-input", "signature-agent"].map(String::from);
        let headers = names.into_iter().zip(lines.by_ref().map(String::from)).collect();
        let parts = SignedParts { headers, ..SignedParts::default() };
        let (host, target) = ("shop.test".into(), lines.next().unwrap_or_default().into());
        let request =
            Request { host, target, signed: Some(parts.clone().into()), ..<_>::default() };
        for signature in signatures::input::read(&parts).unwrap_or_default() {
            signature.is_current(jiff::Timestamp::UNIX_EPOCH);
            signature.agent.as_ref().map(|name| CATALOG.agents.find(name));
            let key = KEYS.find("k", jiff::Timestamp::UNIX_EPOCH).unwrap();
            assert!(signatures::verify(&signature, &request, key).is_err());
        }
    }
}

pub fn user_agent(agent: &[u8]) {
    let ids = |agent: &[u8]| {
        CATALOG.claims.find(agent).iter().map(|crawler| crawler.id.clone()).collect::<Vec<_>>()
    };
    assert_eq!(ids(agent), ids(&agent.to_ascii_uppercase()));
}

/// Whatever an untrusted peer sends, the peer is the client.
pub fn forwarded(header: &[u8]) {
    static PROXIES: LazyLock<ListSet> = LazyLock::new(|| {
        let locations = vec!["10.0.0.0/8".parse().unwrap()];
        let spec = ListSpec::new("proxy", Role::TrustedProxy, locations);
        vec![lists::open(&Arc::new(spec), &Cache::new("".as_ref())).unwrap()].into()
    });
    let header = String::from_utf8_lossy(header);
    let client = |peer| Client::from_chain(&format!("{header}, {peer}"), &PROXIES).unwrap();
    assert_eq!(client("203.0.113.9"), Client::direct([203, 0, 113, 9].into()));
    assert!(!client("10.0.0.1").is_direct || client("10.0.0.1").address.to_string() == "10.0.0.1");
    always_passes(&header);
}

/// Nothing is a pass unless it holds the one that was issued, and no button leads off the site.
pub fn pass(bytes: &[u8]) {
    static KEYS: LazyLock<PassKeys> =
        LazyLock::new(|| PassKeys::new(Secret { created: 0, bytes: [7; 32] }, []));
    let now = jiff::Timestamp::constant(1_800_000_000, 0);
    let issued = Pass { id: 1, issued: now, kind: PassKind::Button };
    let good = token::sign(&KEYS, issued, &Request::default());
    // Without a real token to change, a fuzzer would never get as far as the signature.
    let mut changed = format!("{}={good}.0", cookie::NAME).into_bytes();
    changed.iter_mut().rev().zip(bytes).for_each(|(byte, change)| *byte ^= change);
    for header in [bytes.to_vec(), [bytes, &changed].concat(), changed] {
        let request = Request { cookie: (&header).into(), ..Request::default() };
        if let Some(found) = cookie::find(&KEYS, &request, now) {
            assert!(found == issued && memchr::memmem::find(&header, good.as_bytes()).is_some());
        }
    }

    let target = String::from_utf8_lossy(bytes);
    let shown = Request { target: target.clone(), accept_language: bytes.into(), ..<_>::default() };
    assert!(button::press(&KEYS, &shown, true, now).is_none());
    assert!(challenge_page::wait(&shown, <_>::default(), None).html.len() < MAX_PAGE_BYTES);
    let pressed = Request { target: button::action(&KEYS, &good, &target).into(), ..shown };
    let location = button::press(&KEYS, &pressed, true, now).unwrap().location;
    let site = url::Url::parse("https://site.test/a/b").unwrap();
    assert_eq!(site.join(&location).unwrap().origin(), site.origin());
    assert!(location.bytes().all(|byte| byte.is_ascii_graphic()));
}
