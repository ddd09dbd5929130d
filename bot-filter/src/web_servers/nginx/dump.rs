//! Has nginx print its configuration, and reads that.

use std::{
    path::{Path, PathBuf},
    process::Output,
};

use anyhow::Result;

use crate::{
    system::{files, programs},
    web_servers::{
        configuration::{Block, Configuration, Directive},
        running::Running,
        snippets::program::Program,
    },
};

const HEADING: &str = "# configuration file ";

pub struct Word {
    pub text: String,
    /// The file and the line, as `FILE:LINE`.
    pub position: String,
}

#[derive(PartialEq)]
enum Token {
    Word(String),
    End,
    Open,
    Close,
}

/// Runs nginx on the configuration that the running one was started with. `None` if it is absent.
pub fn nginx(option: &str) -> Result<Option<Output>> {
    // One that only this host can reach is an application's own, and not the site's.
    let running = Running::of(Program::Nginx).filter(|server| !server.outward_ports().is_empty());
    let command_line = running.map(|server| server.command_line()).unwrap_or_default();
    programs::output("nginx", &[paths_in(&command_line), vec![option]].concat())
}

/// The options that name the configuration and its prefix. A relative path started from a folder
/// that is no longer known.
fn paths_in(command_line: &str) -> Vec<&str> {
    let words: Vec<&str> = command_line.split_whitespace().collect();
    let options = words.windows(2).filter(|pair| ["-c", "-p"].contains(&pair[0]));
    options.filter(|pair| pair[1].starts_with('/')).flatten().copied().collect()
}

/// It fails with nginx's own words if nginx refuses its configuration.
pub fn configuration() -> Result<Option<Configuration>> {
    let Some(dump) = nginx("-T")? else { return Ok(None) };
    Ok(Some(parse(&programs::printed(&dump, "`nginx -t` fails")?)))
}

/// A folder from which `http { }` includes every `.conf` file.
pub fn drop_in_folder(configuration: &Configuration) -> Option<PathBuf> {
    let includes = configuration.named(&["include"]).filter(|include| include.is_in(&["http"]));
    let folders = includes.filter_map(|include| include.arguments.first()?.strip_suffix("/*.conf"));
    let mut folders = folders.filter(|folder| !folder.contains(['*', '?', '[']));
    folders.next().map(|folder| configuration.folder.join(folder))
}

/// Each file's path, with its lines.
fn files_in(dump: &str) -> Vec<(&str, Vec<&str>)> {
    let mut files: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in dump.lines() {
        if let Some(path) = line.strip_prefix(HEADING).and_then(|rest| rest.strip_suffix(':')) {
            files.push((path, Vec::new()));
        } else if let Some((_, lines)) = files.last_mut() {
            lines.push(line);
        }
    }
    files
}

/// The words of what `nginx -T` prints, without quotes, comments and punctuation.
pub fn words(dump: &str) -> Vec<Word> {
    let mut words = Vec::new();
    for (file, lines) in files_in(dump) {
        for (index, line) in lines.iter().enumerate() {
            for token in tokens(line) {
                if let Token::Word(text) = token {
                    words.push(Word { text, position: format!("{file}:{}", index + 1) });
                }
            }
        }
    }
    words
}

fn parse(dump: &str) -> Configuration {
    let files = files_in(dump);
    let main = Path::new(files.first().map_or("", |(path, _)| path));
    let mut configuration = Configuration {
        folder: files::folder_of(main).into(),
        files: files.iter().map(|(path, _)| path.into()).collect(),
        directives: Vec::new(),
    };
    if let Some((_, lines)) = files.first() {
        add_directives(&mut configuration, lines, &files, &[], 0);
    }
    configuration
}

/// Adds those of one file, and of the files that it includes.
fn add_directives(
    configuration: &mut Configuration,
    lines: &[&str],
    files: &[(&str, Vec<&str>)],
    around: &[Block],
    depth: usize,
) {
    // nginx has accepted the files, so only a misread pattern could lead in a circle.
    const MAX_DEPTH: usize = 8;
    let (mut blocks, mut words) = (around.to_vec(), Vec::new());
    for token in lines.iter().flat_map(|line| tokens(line)) {
        if let Token::Word(word) = token {
            words.push(word);
            continue;
        }
        let mut statement = std::mem::take(&mut words).into_iter();
        let name = statement.next().unwrap_or_default().to_ascii_lowercase();
        let arguments: Vec<String> = statement.collect();
        let included = arguments.first().filter(|_| name == "include" && depth < MAX_DEPTH);
        let included = included.map(|pattern| configuration.folder.join(pattern));
        let block = Block { name: name.clone(), id: configuration.directives.len() };
        configuration.directives.push(Directive { name, arguments, blocks: blocks.clone() });
        if token == Token::Open {
            blocks.push(block);
        } else if token == Token::Close && blocks.len() > around.len() {
            blocks.pop();
        } else if let Some(pattern) = included {
            for (_, lines) in files.iter().filter(|(path, _)| matches(&pattern, path)) {
                add_directives(configuration, lines, files, &blocks, depth + 1);
            }
        }
    }
}

fn matches(pattern: &Path, path: &str) -> bool {
    let options = glob::MatchOptions { require_literal_separator: true, ..<_>::default() };
    glob::Pattern::new(&pattern.to_string_lossy()).is_ok_and(|own| own.matches_with(path, options))
}

/// A quote ends with its line here, so that an apostrophe in a block of Lua hides nothing below it.
fn tokens(line: &str) -> Vec<Token> {
    let (mut tokens, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            _ if quote.is_some() => word.push(character),
            '"' | '\'' if word.is_empty() => quote = Some(character),
            '#' if word.is_empty() => break,
            ' ' | '\t' | '\r' | ';' | '{' | '}' => {
                tokens.push(Token::Word(std::mem::take(&mut word)));
                tokens.extend(match character {
                    ';' => Some(Token::End),
                    '{' => Some(Token::Open),
                    '}' => Some(Token::Close),
                    _ => None,
                });
            }
            _ => word.push(character),
        }
    }
    tokens.push(Token::Word(word));
    tokens.retain(|token| *token != Token::Word(String::new()));
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::web_servers::configuration::RealIp;

    const DUMP: &str = "# configuration file /opt/n/nginx.conf:\n\
        include modules/*.conf;\n\
        stream { include streams/*.conf; access_log /l/stream.log basic; }\n\
        http {\n\
            access_log /l/errors.log main if=$is_error;\n\
            access_log /l/all.log; access_log /l/same-again.json json;\n\
            include sites/*; include /opt/n/extra/*.conf;\n\
        }\n\
        # configuration file /opt/n/sites/a:\n\
        server { server_name _ *.example.org ~^b example.org; include parts/*.conf;\r\n\
            access_log syslog:server=unix:/dev/log; access_log \"/l/a b.log\" main; }\n\
        server { access_log off; location / { access_log /l/$host.log; } }\n\
        # configuration file /opt/n/parts/ip.conf:\n\
        set_real_ip_from 192.0.2.9; set_real_ip_from 10.1.2.3/8; set_real_ip_from unix:;\n\
        real_ip_header x-forwarded-for;\n";

    #[test]
    fn logs_names_and_proxies_are_found_through_includes_wherever_the_configuration_is() {
        let configuration = parse(DUMP);
        assert_eq!(configuration.logs(), ["/l/a b.log", "/l/all.log"].map(PathBuf::from));
        assert_eq!(configuration.host_names(), ["example.org"]);
        assert_eq!(drop_in_folder(&configuration), Some("/opt/n/extra".into()));
        let proxies = ["10.0.0.0/8", "192.0.2.9/32"].map(|prefix| prefix.parse().unwrap()).into();
        assert_eq!(configuration.real_ip(), RealIp { proxies, is_read_by_the_daemon: true });
        assert!(!configuration.uses_lua());
    }

    #[test]
    fn a_proxy_that_names_the_client_in_another_header_is_not_read() {
        for header in ["real_ip_header X-Real-IP;", ""] {
            let dump = DUMP.replace("real_ip_header x-forwarded-for;", header);
            assert!(!parse(&dump).real_ip().is_read_by_the_daemon);
        }
    }

    #[test]
    fn the_running_servers_own_configuration_is_the_one_that_is_read() {
        let title =
            "nginx: master process /usr/sbin/nginx -g daemon on; -c /opt/n/nginx.conf -p ./";
        assert_eq!(paths_in(title), ["-c", "/opt/n/nginx.conf"]);
    }
}
