//! Fills a web server's templates. They get the daemon's address and its tables of headers, and
//! nothing of the catalog, the rules or the policy, so a snippet never goes out of date.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::{files, program::Program};
use crate::{
    http::{Endpoint, PAGE_IN_A_HEADER, STOP_HEADERS, VERDICT_HEADERS, spoe_variable},
    policy::{request::forwarded::CLIENT_HEADERS, rules::hints::HINT_LIFETIME},
};

/// A line of a template that holds one of these is repeated for each header of its table.
const TABLES: [(&str, &[&str]); 3] = [
    ("CLIENT_HEADER", &CLIENT_HEADERS),
    ("STOP_HEADER", &STOP_HEADERS),
    ("VERDICT_HEADER", &VERDICT_HEADERS),
];

/// The text that goes in one place of the web server's configuration, or in one file.
pub struct Part {
    pub name: String,
    pub text: String,
}

pub struct Choices<'a> {
    pub program: Program,
    pub without_lua: bool,
    pub uses_hints: bool,
    pub listen: &'a Endpoint,
    /// The folder that the parts are saved in.
    pub folder: Option<&'a Path>,
}

pub fn web_server(choices: &Choices) -> Result<Vec<Part>> {
    let (template, script) = match choices.program {
        Program::Nginx if choices.without_lua => {
            (include_str!("templates/nginx-without-lua.conf"), None)
        }
        Program::Nginx => {
            (include_str!("templates/nginx.conf"), Some(include_str!("templates/nginx.lua")))
        }
        Program::Apache => {
            (include_str!("templates/apache.conf"), Some(include_str!("templates/apache.lua")))
        }
        Program::Caddy => (include_str!("templates/Caddyfile"), None),
        Program::Traefik => (include_str!("templates/traefik.yml"), None),
        Program::Haproxy => (include_str!("templates/haproxy.cfg"), None),
        Program::Nftables => bail!("nftables is no web server"),
    };
    let mut parts = split(template);
    if let Some(script) = script {
        let common = include_str!("templates/common.lua");
        let text = format!("-- Part lua: the file @PART_FILE@.\n{common}\n{script}");
        parts.push(Part { name: "lua".into(), text });
    }
    // Apache has tables of hints for each of its many threads, and nginx for each of a few workers.
    let max_hints = if choices.program == Program::Apache { 128 } else { 4096 };
    let mut values = vec![
        ("ADDRESS".to_owned(), address(choices.listen, choices.program)?),
        ("PART_FILE".into(), part_file(choices)?),
        ("PAGE_IN_A_HEADER".into(), PAGE_IN_A_HEADER.into()),
        ("USES_HINTS".into(), choices.uses_hints.to_string()),
        ("HINT_SECONDS".into(), HINT_LIFETIME.as_secs().to_string()),
        ("MAX_HINTS".into(), max_hints.to_string()),
    ];
    for (table, headers) in TABLES {
        values.push((format!("{table}S"), format!("\"{}\"", headers.join("\", \""))));
    }
    for part in &mut parts {
        part.text = fill(&repeat_lines(&part.text), &values);
    }
    Ok(parts)
}

pub fn nftables((mask, verified): (u32, u32), from_port: u16, to_port: u16) -> Vec<Part> {
    let values = [
        ("FROM", from_port.to_string()),
        ("TO", to_port.to_string()),
        ("MASK", format!("{mask:#x}")),
        ("VERIFIED", format!("{verified:#x}")),
    ];
    split(&fill(include_str!("templates/nftables.nft"), &values))
}

/// Each part starts with a comment that names it and says where it goes.
fn split(template: &str) -> Vec<Part> {
    let part = |text: &str| Part {
        name: text.split(':').next().unwrap_or_default().into(),
        text: format!("# Part {}", text.trim_end()),
    };
    template.split("# Part ").skip(1).map(part).collect()
}

fn repeat_lines(template: &str) -> String {
    let mut lines = Vec::new();
    for line in template.lines() {
        let each = |table: &str| format!("EACH_{table}");
        let Some((table, headers)) = TABLES.iter().find(|(table, _)| line.contains(&each(table)))
        else {
            lines.push(line.to_owned());
            continue;
        };
        for header in *headers {
            let values = [
                (each(table), (*header).to_owned()),
                ("VARIABLE".into(), header.to_ascii_lowercase().replace('-', "_")),
                ("SPOE_VARIABLE".into(), spoe_variable(header)),
            ];
            lines.push(fill(line, &values));
        }
    }
    lines.join("\n")
}

fn fill(template: &str, values: &[(impl AsRef<str>, String)]) -> String {
    let mut text = template.to_owned();
    for (name, value) in values {
        text = text.replace(&format!("@{}@", name.as_ref()), value);
    }
    text
}

/// The file of the part that another part names.
fn part_file(choices: &Choices) -> Result<String> {
    let (part, usual) = match choices.program {
        Program::Haproxy => ("spoe", "/etc/haproxy/bot-filter.conf"),
        Program::Apache => ("lua", "/etc/apache2/bot-filter.lua"),
        Program::Nginx if !choices.without_lua => ("lua", "/etc/nginx/snippets/bot-filter.lua"),
        _ => return Ok(String::new()),
    };
    let Some(folder) = choices.folder else { return Ok(usual.into()) };
    plain_path(&files::path(folder, choices.program, part), "the --output folder's")
}

/// The daemon's listener, as the web server spells it.
fn address(listen: &Endpoint, program: Program) -> Result<String> {
    let path = match listen {
        Endpoint::Tcp(address) if address.ip().is_unspecified() => {
            return Ok(format!("127.0.0.1:{}", address.port()));
        }
        Endpoint::Tcp(address) => return Ok(address.to_string()),
        Endpoint::Unix(path) => path,
    };
    let scheme = match program {
        Program::Caddy => "unix/",
        Program::Haproxy => "unix@",
        Program::Traefik => bail!("Traefik cannot ask a Unix socket; use --listen 127.0.0.1:9811"),
        _ => "unix:",
    };
    Ok(format!("{scheme}{}", plain_path(path, "the socket's")?))
}

/// The absolute path, if it needs no quoting in any web server's configuration.
fn plain_path(path: &Path, whose: &str) -> Result<String> {
    let path = std::path::absolute(path)?.display().to_string();
    let is_plain = path.chars().all(|each| each.is_ascii_alphanumeric() || "/._-".contains(each));
    ensure!(is_plain, "for a snippet, {whose} path may hold only letters, digits and / . _ -");
    Ok(path)
}
