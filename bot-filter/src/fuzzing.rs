//! Entry points for the fuzz targets. They exist only with the `fuzzing` feature, and are no interface.

use std::sync::{Arc, LazyLock};

use crate::{
    lists::{self, Cache},
    logs::{self, Line, Lines},
    policy::{
        catalog::Catalog,
        client::Client,
        list::{Format, List, ListSpec, Role, Standing},
        prefixes::PrefixSet,
        requests::always_passes,
    },
    robots::{Path, Robots},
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
    if let Ok(prefixes) = lists::read::read(body, &format) {
        let set: PrefixSet = prefixes.iter().copied().collect();
        assert!(prefixes.iter().all(|prefix| set.covering(*prefix).is_some()));
    }
}

pub fn log(bytes: &[u8]) {
    let Ok(mut lines) = Lines::new(bytes) else { return };
    while let Ok(Some(line)) = lines.read() {
        if let Line::Text(text) = line {
            let _ = logs::parse(text, &<_>::default()).map(|record| record.timestamp());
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
    static PROXIES: LazyLock<[List; 1]> = LazyLock::new(|| {
        let locations = vec!["10.0.0.0/8".parse().unwrap()];
        let spec = ListSpec {
            name: "proxy".into(),
            role: Role::TrustedProxy,
            standing: Standing::Allowed,
            locations,
            format: Format::default(),
        };
        [lists::open(&Arc::new(spec), &Cache::new("".as_ref())).unwrap()]
    });
    let header = String::from_utf8_lossy(header);
    let client = |peer| Client::from_chain(&format!("{header}, {peer}"), &*PROXIES).unwrap();
    assert_eq!(client("203.0.113.9"), Client { address: [203, 0, 113, 9].into(), is_direct: true });
    assert!(!client("10.0.0.1").is_direct || client("10.0.0.1").address.to_string() == "10.0.0.1");
    always_passes(&header);
}
