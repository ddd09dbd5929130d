//! The values and files that the tests share.

use std::path::PathBuf;

pub const GOOGLEBOT: &str =
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)";

pub const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";

/// The fixture for Google's common list.
pub const GOOGLE_RANGES: &str = "192.0.2.0/27\n2001:db8:10::/64\n";

pub const BUILT_IN_LIST: &str = include_str!("../../bot-filter-policy/data/google-common.txt");

pub const UNVERIFIED_MARK: u32 = 0x1000_0000;

pub const VERIFIED_MARK: u32 = 0x2000_0000;

pub fn binary() -> PathBuf {
    std::env::var_os("LAB_BINARY").map_or_else(
        || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("bot-filter"),
        PathBuf::from,
    )
}

pub fn corpus(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("LAB_CORPUS").expect("run `cargo xtask test --corpus DIR`"))
        .join(path)
}

/// The files of a corpus folder and its subfolders; never none.
pub fn corpus_files(folder: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut pending = vec![corpus(folder)];
    while let Some(path) = pending.pop() {
        match path.read_dir() {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => files.push(path),
        }
    }
    assert!(files.iter().any(|file| file.exists()), "the corpus has no {folder}");
    files.sort();
    files
}

/// The object that Debian's `xdp-filter load -f ipv4,ipv6` attaches.
pub fn xdp_filter() -> PathBuf {
    format!("/usr/lib/{}-linux-gnu/bpf/xdpfilt_alw_ip.o", std::env::consts::ARCH).into()
}
