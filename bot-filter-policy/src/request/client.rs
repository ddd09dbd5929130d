//! Finds the client in a chain of proxies.

use std::net::IpAddr;

use crate::{
    address::address,
    list::{ListSpec, Role},
    list_set::ListSet,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Client {
    pub address: IpAddr,
    /// It is the web server's TCP peer, so the kernel sees its packets.
    pub is_direct: bool,
}

impl Client {
    /// `forwarded` is an `X-Forwarded-For` value that ends with the web server's TCP peer.
    pub fn from_chain(forwarded: &str, lists: &ListSet) -> Option<Self> {
        let (earlier, peer) = forwarded.rsplit_once(',').unwrap_or(("", forwarded));
        Some(Self::behind(address(peer)?, earlier, lists))
    }

    pub fn behind(peer: IpAddr, forwarded: &str, lists: &ListSet) -> Self {
        let mut client = Self { address: peer, is_direct: true };

        for earlier in forwarded.rsplit(',').map_while(address) {
            let Some((proxy, _)) = lists.holder(client.address.into(), ListSpec::is_trusted_proxy)
            else {
                break;
            };
            client = Self { address: earlier, is_direct: false };
            // A CDN's customers can run code at its addresses, and write any chain.
            if proxy.spec.role == Role::Cdn {
                break;
            }
        }
        client
    }
}
