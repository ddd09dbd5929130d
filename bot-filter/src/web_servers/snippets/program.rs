//! The programs that a snippet can be printed for.

use crate::policy::keyword::keyword;

keyword! {
    pub enum Program { Nginx, Caddy, Traefik, Haproxy, Apache, Nftables }
}
