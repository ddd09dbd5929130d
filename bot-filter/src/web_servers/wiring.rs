//! Works out what makes nginx or Apache ask `/check`. It only adds files, and edits none.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::{
    apache,
    configuration::Configuration,
    nginx::{dump, survey::Survey},
    snippets::{files, program::Program, render},
};
use crate::{
    http::Endpoint,
    system::{files::ensure_absent, packages},
};

const NGINX_LUA: &str = "libnginx-mod-http-lua";
const LUA_SOCKET: &str = "lua-socket";

/// What is yet to be added. It is empty for a server that has a snippet.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Wiring {
    pub packages: Vec<String>,
    pub files: Vec<File>,
    /// The link that loads Apache's Lua module.
    pub module: Option<Link>,
    /// The link that puts the snippet in force.
    pub include: Option<Link>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct File {
    pub path: PathBuf,
    #[serde(skip)]
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
}

impl Wiring {
    /// It fails, with the reason, where the operator has to do it.
    pub fn find(
        program: Program,
        configuration: &Configuration,
        listen: &Endpoint,
    ) -> Result<Self> {
        if program == Program::Apache {
            Self::for_apache(configuration, listen)
        } else {
            Self::for_nginx(configuration, listen)
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn for_nginx(configuration: &Configuration, listen: &Endpoint) -> Result<Self> {
        let survey = Survey::take()?.context("there is no program `nginx`")?;
        let obstacles = [survey.outdated(), survey.rival_hooks()].concat();
        ensure!(obstacles.is_empty(), "{}", obstacles.join("\n"));
        if survey.has_a_snippet() {
            return Ok(Self::default());
        }
        let drop_ins = dump::drop_in_folder(configuration).filter(|folder| folder.is_dir());
        let drop_ins = drop_ins.context("its http { } includes no folder such as conf.d")?;
        let snippets = configuration.folder.join("snippets");
        let snippet = files::path(&snippets, Program::Nginx, "http");
        Ok(Self {
            packages: if survey.has_lua() { Vec::new() } else { lua_for_nginx()? },
            files: missing_files(Program::Nginx, &snippets, listen)?,
            module: None,
            include: Some(new_link(drop_ins.join("bot-filter.conf"), snippet)?),
        })
    }

    fn for_apache(configuration: &Configuration, listen: &Endpoint) -> Result<Self> {
        let is_ours = |word: &String| word == "bot_filter";
        if configuration.named(&["luaquickhandler"]).any(|hook| hook.arguments.iter().any(is_ours))
        {
            return Ok(Self::default());
        }
        ensure!(
            !configuration.uses_lua(),
            "it runs Lua scripts of yours, and the snippet's `LuaScope thread` would apply to them"
        );
        let folder = |name| configuration.folder.join(name);
        ensure!(folder("conf-enabled").is_dir(), "its folders are not laid out as Debian's are");
        ensure!(apache::loads(configuration, "setenvif_module"), "mod_setenvif is turned off");
        let enable = |kind: &str, name: &str| {
            let link = configuration.folder.join(format!("{kind}-enabled/{name}"));
            new_link(link, format!("../{kind}-available/{name}").into())
        };
        let has_lua = apache::loads(configuration, "lua_module");
        Ok(Self {
            packages: packages::needed_for(LUA_SOCKET)?,
            files: missing_files(Program::Apache, &folder("conf-available"), listen)?,
            module: if has_lua { None } else { Some(enable("mods", "lua.load")?) },
            include: Some(enable("conf", "bot-filter.conf")?),
        })
    }
}

fn lua_for_nginx() -> Result<Vec<String>> {
    let needed = packages::needed_for(NGINX_LUA).context("it lacks the Lua module")?;
    ensure!(!needed.is_empty(), "it does not load the Lua module, though {NGINX_LUA} is installed");
    ensure!(
        !needed.iter().any(|name| name.starts_with("nginx")),
        "it lacks the Lua module, and {NGINX_LUA} is for another build of nginx"
    );
    Ok(needed)
}

/// The snippet's files, but for those that are there already.
fn missing_files(program: Program, folder: &Path, listen: &Endpoint) -> Result<Vec<File>> {
    let choices = render::Choices {
        program,
        without_lua: false,
        uses_hints: true,
        listen,
        folder: Some(folder),
    };
    let mut missing = Vec::new();
    for part in render::web_server(&choices)? {
        let file = File { path: files::path(folder, program, &part.name), text: part.text + "\n" };
        if fs::read(&file.path).ok().as_deref() != Some(file.text.as_bytes()) {
            ensure_absent(&file.path)?;
            missing.push(file);
        }
    }
    Ok(missing)
}

fn new_link(path: PathBuf, target: PathBuf) -> Result<Link> {
    ensure_absent(&path)?;
    Ok(Link { path, target })
}
