//! Classic tc filters, which kernels before 6.6 need. They have no link, and outlive their process.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
};

use libc::{RTM_DELTFILTER, RTM_GETTFILTER, RTM_NEWQDISC, RTM_NEWTFILTER, TCA_KIND, TCA_OPTIONS};
use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL};

use super::{
    netlink,
    netlink::{attribute, number, text, value},
    owner::Owner,
    place::Place,
};

/// Early among an interface's filters, and unlikely to be another tool's.
const USUAL_PRIORITY: u16 = 7;
/// What the handles of older versions, which name no owner, have in the owner's bits.
const NO_OWNER: Owner = Owner(0xb0_f000);
const PLACE_BITS: u32 = u32::BITS - Owner::BITS;

const CLSACT_PARENT: u32 = 0xffff_fff1;
const CLSACT_HANDLE: u32 = 0xffff_0000;
const INGRESS_PARENT: u32 = 0xffff_fff2;
const ETH_P_ALL: u16 = 3;
const TCA_CHAIN: u16 = 11;
const TCA_BPF_FD: u16 = 6;
const TCA_BPF_NAME: u16 = 7;
const TCA_BPF_FLAGS: u16 = 8;
const TCA_BPF_FLAG_ACT_DIRECT: u32 = 1;

/// Any tool's filter at an interface's ingress.
pub struct TcFilter {
    interface: u32,
    handle: u32,
    pub priority: u16,
    pub kind: String,
    /// `None` if it is another tool's.
    pub place: Option<Place>,
}

impl TcFilter {
    /// For one of bot-filter's: `None` if an older version attached it.
    pub fn owner(&self) -> Option<Owner> {
        Some(Owner(self.handle >> PLACE_BITS)).filter(|owner| *owner != NO_OWNER)
    }

    pub fn remove(&self) -> io::Result<()> {
        netlink::change(RTM_DELTFILTER, 0, &address(self.interface, self.handle, self.priority))
    }
}

/// A `struct tcmsg`.
fn header(interface: u32, handle: u32, parent: u32, info: u32) -> Vec<u8> {
    [0, interface, handle, parent, info].map(u32::to_ne_bytes).concat()
}

fn address(interface: u32, handle: u32, priority: u16) -> Vec<u8> {
    let info = (u32::from(priority) << 16) | u32::from(ETH_P_ALL.to_be());
    [header(interface, handle, INGRESS_PARENT, info), attribute(TCA_KIND, b"bpf\0")].concat()
}

/// The filters that a packet meets, in that order.
pub fn all(interface: u32) -> io::Result<Vec<TcFilter>> {
    let parse = |message: &Vec<u8>| {
        let (header, attributes) = message.split_at_checked(20)?;
        let (handle, info) = (number(&header[8..])?, number(&header[16..])?);
        // A message with no handle only announces a priority. Packets start in chain 0.
        if handle == 0 || number(value(attributes, TCA_CHAIN)).unwrap_or(0) != 0 {
            return None;
        }
        let kind = text(value(attributes, TCA_KIND));
        let name = text(value(value(attributes, TCA_OPTIONS), TCA_BPF_NAME));
        let place = [Place::Tc, Place::Tagger]
            .into_iter()
            .find(|place| kind == "bpf" && name == place.entry().name());
        Some(TcFilter { interface, handle, priority: (info >> 16) as u16, kind, place })
    };
    let messages = netlink::dump(RTM_GETTFILTER, &header(interface, 0, INGRESS_PARENT, 0))?;
    Ok(messages.iter().filter_map(parse).collect())
}

/// The filters of every bot-filter installation.
pub fn ours(interface: u32) -> io::Result<Vec<TcFilter>> {
    Ok(all(interface)?.into_iter().filter(|filter| filter.place.is_some()).collect())
}

/// Ahead of every other tool's filter. Nothing can go ahead of priority 1, so then any free one.
fn best_priority(filters: &[TcFilter]) -> u16 {
    let others = filters.iter().filter(|filter| filter.place.is_none());
    let taken: Vec<u16> = others.map(|filter| filter.priority).collect();
    match taken.iter().min() {
        Some(&first) if first > 1 => USUAL_PRIORITY.min(first - 1),
        _ => (USUAL_PRIORITY..u16::MAX).find(|free| !taken.contains(free)).unwrap_or(u16::MAX),
    }
}

/// Puts `program` in force, and only then removes the filters that it replaces.
pub fn install(interface: u32, place: Place, owner: Owner, program: BorrowedFd) -> io::Result<()> {
    let before = all(interface)?;
    if before.is_empty() {
        let qdisc = header(interface, CLSACT_HANDLE, CLSACT_PARENT, 0);
        let qdisc = [qdisc, attribute(TCA_KIND, b"clsact\0")].concat();
        // The qdisc may be there already; if it cannot be added, adding the filter says so.
        let _ = netlink::change(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL, &qdisc);
    }
    let (handle, priority) = ((owner.0 << PLACE_BITS) | place as u32, best_priority(&before));
    let options = [
        attribute(TCA_BPF_FD, &program.as_raw_fd().to_ne_bytes()),
        attribute(TCA_BPF_NAME, format!("{}\0", place.entry().name()).as_bytes()),
        attribute(TCA_BPF_FLAGS, &TCA_BPF_FLAG_ACT_DIRECT.to_ne_bytes()),
    ];
    let filter = [address(interface, handle, priority), attribute(TCA_OPTIONS, &options.concat())];
    netlink::change(RTM_NEWTFILTER, NLM_F_CREATE, &filter.concat())?;
    before
        .iter()
        .filter(|old| old.place == Some(place) && (old.handle, old.priority) != (handle, priority))
        .try_for_each(TcFilter::remove)
}

pub fn remove(interface: u32, place: Place) -> io::Result<()> {
    all(interface)?.iter().filter(|old| old.place == Some(place)).try_for_each(TcFilter::remove)
}
