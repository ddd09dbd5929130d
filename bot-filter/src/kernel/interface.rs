//! Asks the kernel about this namespace's network interfaces.

use anyhow::{Context, Result, bail, ensure};
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::{
    RouteNetlinkMessage,
    link::{LinkAttribute, LinkInfo, LinkLayerType, LinkMessage, LinkXdp},
};
use netlink_sys::{Socket, protocols::NETLINK_ROUTE};

#[derive(Clone, Debug, Default)]
pub struct Interface {
    pub name: String,
    pub index: u32,
    pub mtu: u32,
    /// For a virtual device, such as `veth`.
    pub kind: Option<String>,
    pub has_ethernet_header: bool,
    pub xdp_program: Option<u32>,
}

impl Interface {
    /// Names the XDP program that is on this interface.
    pub fn occupant(&self) -> Option<String> {
        let id = self.xdp_program?;
        // Reading another program's name takes CAP_SYS_ADMIN.
        let info =
            aya::programs::loaded_programs().map_while(Result::ok).find(|info| info.id() == id);
        Some(match info.as_ref().and_then(|info| info.name_as_str()) {
            Some(name) => format!("{name} (id {id})"),
            None => format!("id {id}"),
        })
    }
}

impl From<LinkMessage> for Interface {
    fn from(link: LinkMessage) -> Self {
        let mut interface = Self {
            index: link.header.index,
            has_ethernet_header: matches!(
                link.header.link_layer_type,
                LinkLayerType::Ether | LinkLayerType::Loopback
            ),
            ..Self::default()
        };
        for attribute in link.attributes {
            match attribute {
                LinkAttribute::IfName(name) => interface.name = name,
                LinkAttribute::Mtu(mtu) => interface.mtu = mtu,
                LinkAttribute::LinkInfo(infos) => {
                    interface.kind = infos.iter().find_map(|info| match info {
                        LinkInfo::Kind(kind) => Some(kind.to_string()),
                        _ => None,
                    });
                }
                LinkAttribute::Xdp(fields) => {
                    interface.xdp_program = fields.iter().find_map(|field| match field {
                        LinkXdp::ProgId(id) => Some(*id),
                        _ => None,
                    });
                }
                _ => {}
            }
        }
        interface
    }
}

pub fn all() -> Result<Vec<Interface>> {
    let mut request = NetlinkMessage::from(RouteNetlinkMessage::GetLink(LinkMessage::default()));
    request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);
    let socket = Socket::new(NETLINK_ROUTE).context("cannot list the network interfaces")?;
    socket.send(&bytes, 0)?;

    let mut interfaces = Vec::new();
    loop {
        let (bytes, _) = socket.recv_from_full()?;
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let message = NetlinkMessage::deserialize(rest)?;
            rest = rest
                .get((message.header.length as usize).next_multiple_of(4)..)
                .unwrap_or_default();
            match message.payload {
                NetlinkPayload::InnerMessage(RouteNetlinkMessage::NewLink(link)) => {
                    interfaces.push(link.into());
                }
                NetlinkPayload::Done(_) => return Ok(interfaces),
                NetlinkPayload::Error(error) => {
                    bail!("cannot list the network interfaces: {error}")
                }
                _ => {}
            }
        }
    }
}

/// The named interface, if the filter can run on it.
pub fn usable<'a>(interfaces: &'a [Interface], name: &str) -> Result<&'a Interface> {
    let interface =
        interfaces.iter().find(|interface| interface.name == name).with_context(|| {
            let names: Vec<&str> = interfaces.iter().map(|interface| &*interface.name).collect();
            format!("there is no interface {name:?}; give --iface one of: {}", names.join(", "))
        })?;
    ensure!(
        interface.has_ethernet_header,
        "{name} has no Ethernet header (a tunnel or WireGuard device), so it cannot be filtered; \
         use --listen for traffic that arrives there"
    );
    Ok(interface)
}

/// The ports that this host's own connections leave from.
pub fn ephemeral_ports() -> std::ops::RangeInclusive<u16> {
    let range =
        std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let mut ends = range.split_whitespace().filter_map(|end| end.parse().ok());
    ends.next().unwrap_or(32_768)..=ends.next().unwrap_or(60_999)
}
