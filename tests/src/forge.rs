//! Debian's cgit, as nginx runs it through fcgiwrap.

use crate::{
    network::{Lab, sh},
    process::Process,
};

/// For a `server` block. cgit's pages are below `/git/`, and its one repository is `app`.
pub const LOCATIONS: &str = "
    location = /cgit.css { root /usr/share/cgit; }
    location = /cgit.png { root /usr/share/cgit; }
    location /git/ {
        @limit@
        include /etc/nginx/fastcgi_params;
        fastcgi_split_path_info ^(/git)(/.*)$;
        fastcgi_param SCRIPT_FILENAME /usr/lib/cgit/cgit.cgi;
        fastcgi_param PATH_INFO $fastcgi_path_info;
        fastcgi_param CGIT_CONFIG @folder@/cgitrc;
        fastcgi_pass 127.0.0.1:9001;
    }";

/// Serves a copy of the repository with one process. `wrapper` is a command to run that under.
pub fn cgit(lab: &Lab, repository: &str, wrapper: &str) -> Process {
    let copy = lab.path("app.git").display().to_string();
    sh(&format!("git -c 'safe.directory=*' clone --quiet --bare --no-local {repository} {copy}"));
    let settings = "virtual-root=/git/\nenable-blame=1\nenable-log-linecount=1\nsnapshots=tar.gz";
    lab.write("cgitrc", format!("{settings}\nrepo.url=app\nrepo.path={copy}\n"));
    let mut command = lab.program("env");
    command.args(wrapper.split_whitespace()).args(["fcgiwrap", "-s", "tcp:127.0.0.1:9001"]);
    crate::proxy::serving(lab.spawn(&mut command), 9001)
}
