//! The Ed25519 keys of a directory.

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use ring::{digest, signature};
use serde::Deserialize;
use serde_json::Value;

pub const MAX_DIRECTORY_BYTES: usize = 64 << 10;
const MAX_KEYS: usize = 32;
/// RFC 9421 prints this key's private half, so anyone can sign with it.
const PUBLISHED_TEST_KEY: &str = "JrQLj5P_89iXES9-vFgrIy29clF9CC_oPPsw3c5D0bs";

/// The members of a JSON Web Key that matter here.
#[derive(Deserialize)]
struct Jwk {
    kty: String,
    crv: String,
    x: String,
    kid: Option<String>,
    nbf: Option<f64>,
    exp: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Key {
    id: Option<String>,
    /// The name that RFC 7638 derives from the key itself.
    thumbprint: String,
    public: [u8; 32],
    /// In seconds since 1970.
    valid: std::ops::Range<f64>,
}

/// Some directories give these times in milliseconds. As seconds, those would be past the year 5000.
fn seconds(time: f64) -> f64 {
    if time > 1e11 { time / 1000.0 } else { time }
}

impl Key {
    /// `None` for a key of any other kind.
    pub fn from_jwk(jwk: &Value) -> Option<Self> {
        let jwk =
            Jwk::deserialize(jwk).ok().filter(|jwk| jwk.kty == "OKP" && jwk.crv == "Ed25519")?;
        let x = jwk.x.trim_end_matches('=');
        let members = format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{x}"}}"#);
        Some(Self {
            id: jwk.kid,
            thumbprint: URL_SAFE_NO_PAD.encode(digest::digest(&digest::SHA256, members.as_bytes())),
            public: URL_SAFE_NO_PAD.decode(x).ok()?.try_into().ok()?,
            valid: jwk.nbf.map_or(f64::MIN, seconds)..jwk.exp.map_or(f64::MAX, seconds),
        })
    }

    pub(super) fn has_signed(&self, base: &[u8], bytes: &[u8]) -> bool {
        signature::UnparsedPublicKey::new(&signature::ED25519, self.public)
            .verify(base, bytes)
            .is_ok()
    }
}

#[derive(Clone, Debug, Default)]
pub struct KeySet {
    keys: Vec<Key>,
    /// How many entries the directory has, of any kind.
    listed: usize,
}

impl KeySet {
    /// Reads `{"keys": […]}` or one bare key, and leaves out the keys that cannot be used.
    pub fn parse(body: &[u8]) -> Result<Self> {
        ensure!(body.len() <= MAX_DIRECTORY_BYTES, "it is larger than the limit of 64 KiB");
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let json: Value = serde_json::from_slice(body)
            .context("it is not JSON; a directory holds JSON Web Keys, and no PEM")?;
        let keys = match json["keys"].as_array() {
            Some(keys) => keys,
            None if json["kty"].is_string() => std::slice::from_ref(&json),
            None => anyhow::bail!("it holds neither a `keys` array nor a key"),
        };
        ensure!(keys.len() <= MAX_KEYS, "it has more than the limit of {MAX_KEYS} keys");
        let is_secret = |key: &Key| URL_SAFE_NO_PAD.encode(key.public) != PUBLISHED_TEST_KEY;
        let listed = keys.len();
        Ok(Self { keys: keys.iter().filter_map(Key::from_jwk).filter(is_secret).collect(), listed })
    }

    /// The Ed25519 keys, whatever their times.
    pub fn count(&self) -> usize {
        self.keys.len()
    }

    pub fn listed(&self) -> usize {
        self.listed
    }

    pub fn valid_at(&self, now: Timestamp) -> impl Iterator<Item = &Key> {
        let seconds = now.as_duration().as_secs_f64();
        self.keys.iter().filter(move |key| key.valid.contains(&seconds))
    }

    pub fn find(&self, id: &str, now: Timestamp) -> Option<&Key> {
        let named = self.valid_at(now).find(|key| key.id.as_deref() == Some(id));
        named.or_else(|| self.valid_at(now).find(|key| key.thumbprint == id))
    }
}
