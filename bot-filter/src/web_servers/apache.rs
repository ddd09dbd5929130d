//! Has Apache list its files, and reads them.

use std::{collections::HashMap, fs, path::PathBuf};

use anyhow::{Context, Result};

use super::{
    configuration::{Block, Configuration, Directive},
    running::Running,
    snippets::program::Program,
};
use crate::system::programs;

/// It fails with Apache's own words if Apache refuses its configuration.
pub fn configuration() -> Result<Option<Configuration>> {
    let arguments = ["-t", "-D", "DUMP_INCLUDES", "-D", "DUMP_RUN_CFG"];
    let Some(dump) = programs::output("apachectl", &arguments)? else { return Ok(None) };
    let dump = programs::printed(&dump, "`apachectl configtest` fails")?;
    let root = dump.lines().find_map(|line| line.strip_prefix("ServerRoot: "));
    let folder = root.context("Apache did not name its ServerRoot")?.trim_matches('"').into();
    let included = dump.lines().filter_map(|line| line.trim().strip_prefix('(')?.split_once(") "));
    let files: Vec<PathBuf> = included.map(|(_, path)| path.into()).collect();

    // Debian's paths hold variables, which its start script has given to the running server.
    let running = Running::of(Program::Apache);
    let mut variables = running.map(|server| server.environment()).unwrap_or_default();
    let mut directives = Vec::new();
    for file in &files {
        let text = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        add_directives(&mut directives, &String::from_utf8_lossy(&text), &mut variables);
    }
    Ok(Some(Configuration { folder, files, directives }))
}

/// `module` is a name such as `lua_module`.
pub fn loads(configuration: &Configuration, module: &str) -> bool {
    let mut loaded = configuration.named(&["loadmodule"]).filter_map(|load| load.arguments.first());
    loaded.any(|name| name == module)
}

fn add_directives(
    directives: &mut Vec<Directive>,
    text: &str,
    variables: &mut HashMap<String, String>,
) {
    let mut blocks = Vec::new();
    for line in text.replace("\r\n", "\n").replace("\\\n", "").lines().map(str::trim) {
        let mut line = line.to_owned();
        if line.contains("${") {
            for (name, value) in &*variables {
                line = line.replace(&format!("${{{name}}}"), value);
            }
        }
        let mut words = words(&line).into_iter();
        let Some(name) = words.next().map(|name| name.to_ascii_lowercase()) else { continue };
        let arguments: Vec<String> = words.collect();
        if name.starts_with("</") {
            blocks.pop();
        } else if !name.starts_with('#') {
            if let ("define", [variable, value]) = (&*name, &*arguments) {
                variables.insert(variable.clone(), value.clone());
            }
            let id = directives.len();
            let opened = name.strip_prefix('<').map(|name| Block { name: name.into(), id });
            directives.push(Directive { name, arguments, blocks: blocks.clone() });
            blocks.extend(opened);
        }
    }
}

fn words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    for (index, piece) in line.split('"').enumerate() {
        let is_quoted = index % 2 == 1;
        if is_quoted {
            words.push(piece.into());
        } else {
            words.extend(piece.split_whitespace().map(String::from));
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_names_and_modules_are_read_as_apache_reads_them() {
        let text = "# CustomLog /l/commented.log combined\n\
            LoadModule lua_module mod_lua.so\nDefine SITE shop\n\
            <VirtualHost *:80>\r\n  servername example.org\r\n\
              CustomLog \\\r\n ${LOGS}/${SITE}.log combined\n  CustomLog /l/same-again.log common\n\
            </VirtualHost>\n\
            <VirtualHost *:443>\n  CustomLog \"|/bin/rotatelogs /l/x 86400\" combined\n\
              CustomLog \"logs/a b.log\" combined\n</VirtualHost>\n";
        let mut directives = Vec::new();
        add_directives(&mut directives, text, &mut [("LOGS".into(), "/l".into())].into());
        let configuration = Configuration { folder: "/a".into(), files: Vec::new(), directives };
        assert_eq!(configuration.logs(), ["/a/logs/a b.log", "/l/shop.log"].map(PathBuf::from));
        assert_eq!(configuration.host_names(), ["example.org"]);
        assert!(loads(&configuration, "lua_module") && !configuration.uses_lua());
    }
}
