//! nginx's or Apache's configuration, and what bot-filter needs to know from it.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use ipnet::IpNet;

use crate::policy::address::address;

#[derive(Debug)]
pub struct Directive {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<String>,
    /// The blocks around it, from the outermost in.
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub name: String,
    /// Tells it from the other blocks of that name.
    pub id: usize,
}

impl Directive {
    pub fn is_in(&self, blocks: &[&str]) -> bool {
        self.blocks.iter().map(|block| &*block.name).eq(blocks.iter().copied())
    }
}

#[derive(Debug)]
pub struct Configuration {
    /// Relative paths start here.
    pub folder: PathBuf,
    pub files: Vec<PathBuf>,
    pub directives: Vec<Directive>,
}

/// The proxies whose word on the client's address the web server takes.
#[derive(Debug, Default, PartialEq)]
pub struct RealIp {
    pub proxies: Vec<IpNet>,
    /// The word is in `X-Forwarded-For` or the PROXY protocol, which are what the daemon reads.
    pub is_read_by_the_daemon: bool,
}

impl Configuration {
    pub fn named<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a Directive> {
        self.directives.iter().filter(|directive| names.contains(&&*directive.name))
    }

    fn arguments_of<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a String> {
        self.named(names).flat_map(|directive| &directive.arguments)
    }

    /// The access logs that are files. A block's second log has the same requests as its first, and
    /// would count them twice. One with a condition has only some, so it is the last choice.
    pub fn logs(&self) -> Vec<PathBuf> {
        let (mut logs, mut blocks) = (Vec::new(), HashSet::new());
        let is_a_condition =
            |word: &String| ["if=", "env=", "expr="].iter().any(|key| word.starts_with(key));
        let mut directives: Vec<_> =
            self.named(&["access_log", "customlog", "transferlog"]).collect();
        directives.sort_by_key(|directive| directive.arguments.iter().any(is_a_condition));
        for directive in directives {
            let Some(path) = directive.arguments.first() else { continue };
            let is_a_file = path != "off"
                && !path.contains('$')
                && !["|", "syslog:", "/dev/"].iter().any(|start| path.starts_with(start));
            let is_for_http = directive.blocks.first().is_none_or(|block| block.name != "stream");
            let block = directive.blocks.last().map(|block| block.id);
            if is_a_file && is_for_http && blocks.insert(block) {
                logs.push(self.folder.join(path));
            }
        }
        logs.sort();
        logs.dedup();
        logs
    }

    /// The sites' names, without those that are patterns.
    pub fn host_names(&self) -> Vec<&str> {
        let is_plain = |name: &&String| {
            name.starts_with(char::is_alphanumeric)
                && name.chars().all(|each| each.is_ascii_alphanumeric() || ".-".contains(each))
        };
        let names = self.arguments_of(&["server_name", "servername"]);
        names.filter(is_plain).map(String::as_str).collect()
    }

    pub fn real_ip(&self) -> RealIp {
        let sources = ["set_real_ip_from", "remoteiptrustedproxy", "remoteipinternalproxy"];
        let prefix = |text: &String| {
            text.parse().ok().map(|prefix: IpNet| prefix.trunc()).or(address(text).map(IpNet::from))
        };
        let mut proxies: Vec<IpNet> = self.arguments_of(&sources).filter_map(prefix).collect();
        proxies.sort();
        proxies.dedup();
        let mut headers = self.arguments_of(&["real_ip_header", "remoteipheader"]).peekable();
        let is_read = |header: &String| {
            header.eq_ignore_ascii_case("X-Forwarded-For") || header == "proxy_protocol"
        };
        RealIp { proxies, is_read_by_the_daemon: headers.peek().is_some() && headers.all(is_read) }
    }

    pub fn uses_lua(&self) -> bool {
        let is_lua = |name: &str| name.starts_with("lua") || name.contains("_by_lua");
        self.directives.iter().any(|directive| is_lua(&directive.name))
            || self.arguments_of(&["addhandler", "sethandler"]).any(|name| name == "lua-script")
    }

    /// Whether the file is included, under any name, or a directive names it.
    pub fn needs(&self, file: &Path) -> bool {
        let (real, name) = (fs::canonicalize(file).ok(), file.to_string_lossy());
        let is_it = |own: &PathBuf| real.is_some() && fs::canonicalize(own).ok() == real;
        let mut arguments = self.directives.iter().flat_map(|directive| &directive.arguments);
        self.files.iter().any(is_it) || arguments.any(|argument| argument.contains(&*name))
    }
}
