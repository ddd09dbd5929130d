//! What a web server tells the daemon of a request: one table of headers, and its one reader.

use std::borrow::Cow;

use crate::request::{Request, SignedParts, path::origin_form, text};

/// The client's own headers that every snippet passes on.
///
/// A snippet is printed once, so a header that is added here reaches no site that is already set up.
pub const CLIENT_HEADERS: [&str; 12] = [
    "User-Agent",
    "Referer",
    "Accept",
    "Accept-Language",
    "Cookie",
    "Sec-Fetch-Mode",
    "Sec-Fetch-Site",
    "Sec-Fetch-Dest",
    "Sec-Purpose",
    "Signature",
    "Signature-Input",
    "Signature-Agent",
];

const LONGEST_NAME: usize = "x-forwarded-method".len();

/// Reads a request from header lines. Lines of one name are joined, whatever its letter case.
///
/// `lines` is called a second time for a signed request, since a signature may cover any header.
pub fn read<'a, Lines>(lines: impl Fn() -> Lines) -> Request<'a>
where
    Lines: Iterator<Item = (&'a str, &'a [u8])>,
{
    let mut request = Request::default();
    let mut is_signed = false;
    for (name, value) in lines() {
        let mut lower_case = [0; LONGEST_NAME];
        let Some(lower_case) = lower_case.get_mut(..name.len()) else { continue };
        lower_case.copy_from_slice(name.as_bytes());
        lower_case.make_ascii_lowercase();
        match &*lower_case {
            b"user-agent" => join_bytes(&mut request.agent, b", ", value),
            b"cookie" => join_bytes(&mut request.cookie, b"; ", value),
            b"accept" => join_bytes(&mut request.accept, b", ", value),
            b"accept-language" => join_bytes(&mut request.accept_language, b", ", value),
            b"referer" => join_text(&mut request.referer, value),
            b"sec-fetch-mode" => join_text(&mut request.fetch_mode, value),
            b"sec-fetch-site" => join_text(&mut request.fetch_site, value),
            b"sec-fetch-dest" => join_text(&mut request.fetch_dest, value),
            b"sec-purpose" => join_text(&mut request.purpose, value),
            b"x-forwarded-for" => join_text(&mut request.forwarded_for, value),
            b"x-forwarded-proto" => join_text(&mut request.forwarded_proto, value),
            b"x-forwarded-host" => join_text(&mut request.host, value),
            b"x-forwarded-method" => join_text(&mut request.method, value),
            b"x-forwarded-uri" => join_text(&mut request.target, value),
            b"signature-agent" => is_signed |= !value.is_empty(),
            _ => {}
        }
    }
    if let Some(target) = origin_form(&request.target) {
        request.target = target.into();
    }
    if is_signed {
        request.signed = Some(signed_parts(lines()).into());
    }
    request
}

fn join_bytes<'a>(joined: &mut Cow<'a, [u8]>, separator: &[u8], line: &'a [u8]) {
    if joined.is_empty() {
        *joined = line.into();
    } else if !line.is_empty() {
        joined.to_mut().extend(separator.iter().chain(line));
    }
}

fn join_text<'a>(joined: &mut Cow<'a, str>, line: &'a [u8]) {
    let line = text(line);
    if joined.is_empty() {
        *joined = line;
    } else if !line.is_empty() {
        joined.to_mut().extend([", ", &line]);
    }
}

fn signed_parts<'a>(lines: impl Iterator<Item = (&'a str, &'a [u8])>) -> SignedParts {
    let mut headers = foldhash::HashMap::<String, Cow<str>>::default();
    for (name, value) in lines {
        join_text(headers.entry(name.to_ascii_lowercase()).or_default(), value);
    }
    headers.remove("x-forwarded-proto");
    SignedParts {
        scheme: String::new(),
        headers: headers.into_iter().map(|(name, value)| (name, value.into())).collect(),
    }
}

/// The scheme that the client used.
///
/// `chain` is the request's own `X-Forwarded-Proto`, if any, and then the web server's scheme. The
/// former is believed only from a trusted proxy, because a direct client wrote it itself.
pub fn scheme(chain: &str, is_direct: bool) -> String {
    let mut entries = chain.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let entry = if is_direct { entries.next_back() } else { entries.next() };
    entry.unwrap_or_default().to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_one_name_are_joined() {
        let lines = [
            ("x-forwarded-for", "192.0.2.5"),
            ("user-agent", ""),
            ("cookie", "a=1"),
            ("signature", "a=:AA==:"),
            ("signature-agent", "a"),
            ("user-agent", "Googlebot"),
            ("x-forwarded-for", "203.0.113.9"),
            ("x-forwarded-for", ""),
            ("Cookie", "b=2"),
            ("SIGNATURE", "b=:AA==:"),
        ];
        let request = read(|| lines.iter().map(|(name, value)| (*name, value.as_bytes())));
        assert_eq!(request.forwarded_for, "192.0.2.5, 203.0.113.9");
        assert_eq!((&*request.agent, &*request.cookie), (&b"Googlebot"[..], &b"a=1; b=2"[..]));
        let signature = ("signature".to_owned(), "a=:AA==:, b=:AA==:".to_owned());
        assert!(request.signed.unwrap().headers.contains(&signature));
    }

    #[test]
    fn a_whole_url_becomes_its_path_and_query() {
        for (target, expected) in [
            ("https://example.com/a?b", "/a?b"),
            ("http://example.com?/robots.txt", "/?/robots.txt"),
            ("http://example.com", "/"),
            ("?a=http://b/c", "/?a=http://b/c"),
            ("/a://b/c", "/a://b/c"),
        ] {
            let request = read(|| [("x-forwarded-uri", target.as_bytes())].into_iter());
            assert_eq!(request.target, expected);
        }
    }

    #[test]
    fn only_a_trusted_proxy_can_name_another_scheme() {
        assert_eq!([scheme("HTTPS, http", false), scheme("https, http", true)], ["https", "http"]);
        assert_eq!([scheme(", http", false), scheme("", true)], ["http", ""]);
    }
}
