//! A real web server on port 80, configured with exactly what `snippet` prints.

use std::{collections::HashMap, net::TcpStream, os::unix::process::CommandExt};

use crate::{
    network::{Lab, sh},
    process::Process,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proxy {
    Nginx,
    NginxWithoutLua,
    Caddy,
    Traefik,
    Haproxy,
    Apache,
}

/// For the top of an nginx configuration.
pub const LUA_MODULE: &str = "load_module /usr/lib/nginx/modules/ndk_http_module.so;
    load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;";

pub fn nginx(lab: &Lab, name: &str, main: &str, http: &str, port: u16) -> Process {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {name}-{kind};"))
        .concat();
    let config = format!(
        "{main} user www-data; daemon off; pid {name}.pid; error_log stderr; events {{ worker_connections 4096; }}
        http {{ access_log off; keepalive_requests 1000000; {temporary}\n{http}\n}}"
    );
    let config = lab.write(&format!("{name}.conf"), config);
    let mut command = lab.program("nginx");
    serving(
        lab.spawn(command.args(["-e", "stderr", "-p"]).arg(lab.path("")).arg("-c").arg(config)),
        port,
    )
}

/// Gives this test its own copy of the installed `/etc/nginx`, in the folder `nginx`, with no sites.
pub fn copy_stock_nginx(lab: &Lab) {
    sh(&format!(
        "cp -a /etc/nginx {copy}; mount --bind {copy} /etc/nginx
        rm -f /etc/nginx/sites-enabled/* /etc/nginx/conf.d/*
        for folder in /run /var/log/nginx /var/lib/nginx; do mount -t tmpfs -o mode=755 none $folder; done",
        copy = lab.path("nginx").display()
    ));
}

/// Starts nginx with the configuration of [`copy_stock_nginx`].
pub fn stock_nginx(lab: &Lab) -> Process {
    serving(lab.spawn(lab.program("nginx").args(["-g", "daemon off;"])), 80)
}

/// Apache on port 80, with Debian's modules of these names.
pub fn apache(lab: &Lab, modules: &[&str], site: &str) -> Process {
    let load =
        |name: &&str| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n");
    let modules: String = ["mpm_event", "authz_core"].iter().chain(modules).map(load).collect();
    let root = lab.path("");
    let root = root.display();
    let config = format!(
        "ServerRoot {root}\nDocumentRoot {root}\nServerName example.com\nPidFile apache.pid\nErrorLog /dev/stderr\n\
         User www-data\nGroup www-data\nListen 80\n{modules}{site}\n"
    );
    // Apache stops by signalling its whole process group.
    let mut command = lab.program("apache2");
    command.process_group(0).args(["-DFOREGROUND", "-f"]).arg(lab.write("apache.conf", config));
    serving(lab.spawn(&mut command), 80)
}

/// The application behind the proxy. It answers with the verdict, name and category that it was given.
pub fn backend(lab: &Lab) -> Process {
    let server = r#"server { listen 127.0.0.1:8080; return 200 "$http_x_bot_verdict $http_x_bot_name $http_x_bot_category"; }"#;
    nginx(lab, "backend", "", server, 8080)
}

/// Writes `certificate.pem`, `key.pem` and `both.pem`, for example.com.
pub fn make_a_certificate(lab: &Lab) {
    sh(&format!(
        "cd {}; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=example.com \
         -keyout key.pem -out certificate.pem 2>&1; cat certificate.pem key.pem > both.pem",
        lab.path("").display()
    ));
}

/// PHP-FPM on port 9000.
pub fn php(lab: &Lab) -> Process {
    let pool = "[global]\nerror_log = /dev/stderr\n\
                [site]\nuser = www-data\nlisten = 127.0.0.1:9000\npm = static\npm.max_children = 1\n";
    // Debian puts the version in the program's name.
    let program = sh("ls /usr/sbin/php-fpm* | tail -n 1");
    let mut command = lab.program(program.trim());
    command.args(["--nodaemonize", "-n", "--fpm-config"]).arg(lab.write("php-fpm.conf", pool));
    serving(lab.spawn(&mut command), 9000)
}

/// Waits until the server listens on the port.
pub fn serving(mut server: Process, port: u16) -> Process {
    server.wait_until("listening", |_| TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}

impl Proxy {
    pub const ALL: [Self; 6] = [
        Self::Nginx,
        Self::NginxWithoutLua,
        Self::Caddy,
        Self::Traefik,
        Self::Haproxy,
        Self::Apache,
    ];

    /// Starts a site that only forwards to port 8080. With no options for `snippet`, it has none.
    pub fn start(self, lab: &Lab, snippet: Option<&str>) -> Process {
        let site = match self {
            Self::Nginx | Self::NginxWithoutLua => {
                "@http@ upstream site { server 127.0.0.1:8080; keepalive 128; }
                server { @server@ listen [::]:80 ipv6only=off; set_real_ip_from 203.0.113.9; real_ip_header X-Forwarded-For;
                    location / { @location@ proxy_pass http://site; proxy_http_version 1.1; proxy_set_header Connection ''; } }"
            }
            Self::Apache => {
                "RemoteIPHeader X-Forwarded-For\nRemoteIPTrustedProxy 203.0.113.9\n\
                 AllowEncodedSlashes NoDecode\nMaxKeepAliveRequests 0\n\
                 <VirtualHost *:80>\nProxyPass / http://127.0.0.1:8080/ nocanon\n</VirtualHost>\n@conf@"
            }
            Self::Caddy => {
                "{\nadmin off\n}\n@top@\n:80 {\n@site@\nhandle {\nreverse_proxy 127.0.0.1:8080\n}\n}\n"
            }
            Self::Traefik => {
                "http:\n  routers:\n    site: {rule: 'PathPrefix(`/`)', service: site}\n  \
                 services:\n    site:\n      loadBalancer: {servers: [{url: 'http://127.0.0.1:8080'}]}\n"
            }
            Self::Haproxy => {
                "global\n maxconn 1000\ndefaults\n mode http\n timeout client 30s\n timeout server 30s\n \
                 timeout connect 5s\nfrontend web\n bind :::80 v4v6\n@frontend@\n default_backend site\n\
                 backend site\n server site 127.0.0.1:8080\n@backend@\n"
            }
        };
        self.start_site(lab, snippet, site)
    }

    /// In the site's configuration, `@NAME@` marks where the snippet's part of that name goes, and
    /// `@folder@` stands for the lab's folder.
    pub fn start_site(self, lab: &Lab, snippet: Option<&str>, site: &str) -> Process {
        let parts = snippet.map(|options| self.print(lab, options)).unwrap_or_default();
        let part = |name: &str| parts.get(name).map_or(String::new(), |text| format!("\n{text}\n"));
        let mut config = site.replace("@folder@", lab.path("").to_str().unwrap());
        for name in ["http", "server", "location", "conf", "top", "site", "frontend", "backend"] {
            config = config.replace(&format!("@{name}@"), &part(name));
        }
        let (program, arguments) = match self {
            Self::Nginx if snippet.is_some() => {
                return nginx(lab, "nginx", LUA_MODULE, &config, 80);
            }
            Self::Nginx | Self::NginxWithoutLua => return nginx(lab, "nginx", "", &config, 80),
            Self::Apache => {
                let modules = ["lua", "setenvif", "remoteip", "proxy", "proxy_http"];
                return apache(lab, &modules, &config);
            }
            Self::Caddy => ("caddy", "run --adapter caddyfile --config proxy.conf"),
            Self::Haproxy => ("haproxy", "-f proxy.conf"),
            Self::Traefik => {
                lab.write("dynamic/bot-filter.yml", part("dynamic"));
                lab.write("dynamic/site.yml", &config);
                lab.write("traefik.yml", traefik_static(&part("static")));
                ("traefik", "--configFile=traefik.yml")
            }
        };
        lab.write("proxy.conf", config);
        let mut server = serving(lab.spawn(lab.program(program).args(arguments.split(' '))), 80);
        if self == Self::Traefik {
            // It listens before it has read its routers.
            server.wait_until("routing", |_| {
                let connection = TcpStream::connect("127.0.0.1:80").unwrap();
                crate::http::request(connection, "GET /", &[]).status != 404
            });
        }
        server
    }

    /// Saves the snippet in the folder `parts`, and returns each part's text by its name.
    fn print(self, lab: &Lab, options: &str) -> HashMap<String, String> {
        let program = match self {
            Self::NginxWithoutLua => "nginx --without-lua".into(),
            _ => format!("{self:?}"),
        };
        let printed = lab.json(&format!("snippet {program} --output parts {options}"));
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        let parts = printed["parts"].as_array().unwrap().iter();
        parts.map(|part| (text(&part["name"]), text(&part["text"]))).collect()
    }
}

/// Merges the snippet's static part, if any, with entry points for HTTP and TLS.
fn traefik_static(part: &str) -> String {
    let (middleware, rest) = match part.split_once("  web:\n") {
        Some((_, below)) => below.split_at(below.find("  #").unwrap()),
        None => ("", ""),
    };
    let entry_point = |name: &str, port: u16| {
        format!(
            "  {name}:\n    address: ':{port}'\n    forwardedHeaders: {{trustedIPs: [198.51.100.1]}}\n{middleware}"
        )
    };
    format!(
        "global: {{checkNewVersion: false}}\nproviders: {{file: {{directory: dynamic}}}}\nentryPoints:\n{}{}{rest}",
        entry_point("web", 80),
        entry_point("websecure", 443)
    )
}
