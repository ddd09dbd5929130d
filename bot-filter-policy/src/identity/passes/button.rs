//! The page's button, for a browser that does not run the script.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use ring::hmac;

use super::{
    cookie,
    keys::PassKeys,
    pass::{Pass, PassKind},
    token::{self, Unverified},
};
use crate::request::{Request, forwarded, path::before_query};

pub const PATH: &str = "/.bot-filter/pass";
/// The page holds the path, and has to fit every web server's buffer.
pub const MAX_RETURN_BYTES: usize = 900;
const SIGNATURE: &str = "&signature=";
const USUAL_ACTION_BYTES: usize = 384;
/// What a browser would drop, or read as a slash, a fragment or markup.
const UNSAFE_IN_A_PATH: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'\\').add(b'`');

/// The path and query at which a client comes back to `target`. No browser takes it for another site.
pub fn return_path(target: &str) -> String {
    let on_this_site = |target: &str| {
        let rest = target.strip_prefix('/')?.trim_start_matches('/');
        let mut path = String::with_capacity(target.len());
        path.push('/');
        path.extend(utf8_percent_encode(rest, UNSAFE_IN_A_PATH));
        let as_html = path.len() + path.matches('&').count() * "amp;".len();
        (as_html <= MAX_RETURN_BYTES).then_some(path)
    };
    let without_query = || on_this_site(before_query(target));
    on_this_site(target).or_else(without_query).unwrap_or_else(|| "/".into())
}

/// Where the button of the page with this token posts to. All that comes before the signature is
/// signed. No token's message starts with a slash, so neither signature can stand for the other.
pub fn action(keys: &PassKeys, token: &str, target: &str) -> String {
    let mut action = String::with_capacity(USUAL_ACTION_BYTES);
    action.extend([PATH, "?token=", token, "&to="]);
    URL_SAFE_NO_PAD.encode_string(return_path(target), &mut action);
    let signature = hmac::sign(&keys.signing().hmac, action.as_bytes());
    action += SIGNATURE;
    URL_SAFE_NO_PAD.encode_string(signature, &mut action);
    action
}

/// Only a POST counts, since scrapers follow links, redirects and refreshes.
pub fn is_pressed(request: &Request) -> bool {
    let rest = request.target.strip_prefix(PATH);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('?')) && request.method == "POST"
}

/// The answer to a button that this site has shown.
pub struct Redirect {
    pub location: String,
    /// The value of `Set-Cookie`.
    pub cookie: Option<String>,
}

/// Returns `None` if no page of this host has given this User-Agent that button.
pub fn press(
    keys: &PassKeys,
    request: &Request,
    is_direct: bool,
    now: Timestamp,
) -> Option<Redirect> {
    let (signed, signature) = request.target.split_once(SIGNATURE)?;
    let signature = URL_SAFE_NO_PAD.decode(signature).ok()?;
    let (token, path) = signed.split_once("?token=")?.1.split_once("&to=")?;
    let shown = Unverified::read(token.as_bytes())?.verify(keys, request)?;
    keys.all().iter().find(|key| hmac::verify(&key.hmac, signed.as_bytes(), &signature).is_ok())?;
    let location = return_path(str::from_utf8(&URL_SAFE_NO_PAD.decode(path).ok()?).ok()?);

    // A good pass is never replaced, and another site's form could hide one, since the browser would
    // not send it. A page that was left open too long leads to a new one.
    let may_have_one = request.is_cross_site() || cookie::find(keys, request, now).is_some();
    let pass = Pass { kind: PassKind::Button, ..shown };
    let time_left = pass.time_left(now).filter(|_| !may_have_one);
    let is_tls = forwarded::scheme(&request.forwarded_proto, is_direct) == "https";
    let cookie = time_left.map(|left| {
        format!(
            "{}={}.0; Max-Age={}; Path=/; SameSite=Lax{}",
            cookie::NAME,
            token::sign(keys, pass, request),
            left.as_secs(),
            if is_tls { "; Secure" } else { "" }
        )
    });
    Some(Redirect { location, cookie })
}
