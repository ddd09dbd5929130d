//! The filter on one interface: which mode it gets, and the tagger beside it.

use std::os::{
    linux::net::SocketAddrExt,
    unix::net::{SocketAddr, UnixListener, UnixStream},
};

use anyhow::{Context, Result, bail};
use nix::{
    sys::socket::{getsockopt, sockopt::PeerCredentials},
    unistd::geteuid,
};
use tracing::{info, warn};

use super::{
    hook::{Hook, Place, remove_all_classic, remove_classic},
    interface::{self, Interface},
    pins::Pins,
    program::{Entry, Program},
};
use crate::policy::packets::Attach;

pub struct Attachment {
    pub interface: Interface,
    pub filter: Hook,
    /// An earlier daemon was already filtering here.
    pub was_adopted: bool,
    tagger: Option<Hook>,
    _claim: Option<UnixListener>,
}

impl Attachment {
    pub fn new(
        program: &mut Program,
        interface: &Interface,
        mode: Attach,
        pins: Option<&Pins>,
    ) -> Result<Self> {
        let claim = claim(interface)?;
        let mut left = pins.map(|pins| Hook::adopt(pins, interface)).unwrap_or_default();
        let was_adopted = !left.is_empty();
        let mut take =
            |wanted: &dyn Fn(Place) -> bool| left.extract_if(.., |hook| wanted(hook.place)).next();
        let tagger = take(&|place| place == Place::Tagger);
        let wanted = match mode {
            Attach::Auto | Attach::Native => Place::Native,
            Attach::Generic => Place::Generic,
            Attach::Tc => Place::Tc,
        };
        let kept = take(&|place| place == wanted || mode == Attach::Auto && place == Place::Tc);
        let filter = if let Some(kept) = kept {
            kept
        } else {
            // The two kinds of XDP exclude each other, so tc filters while one replaces the other.
            if wanted != Place::Tc
                && let Some(other) = take(&|place| place.entry() == Entry::Xdp)
            {
                left.push(Hook::attach(program, interface, Place::Tc)?);
                other.detach(pins)?;
            }
            attach(program, interface, wanted, mode == Attach::Auto)?
        };
        let mut attachment =
            Self { interface: interface.clone(), filter, was_adopted, tagger, _claim: claim };
        attachment.swap(program, pins)?;
        pins.map(|pins| attachment.hooks().try_for_each(|hook| hook.pin(pins))).transpose()?;
        left.into_iter().try_for_each(|hook| hook.detach(pins))?;
        for place in [Place::Tc, Place::Tagger] {
            if !attachment.hooks().any(|hook| hook.place == place && hook.is_classic()) {
                remove_classic(interface, place);
            }
        }
        info!(interface = interface.name, mode = %attachment.filter.place, "attached");
        Ok(attachment)
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        std::iter::once(&self.filter).chain(&self.tagger)
    }

    fn needs_tagger(&self, program: &Program) -> bool {
        self.filter.place != Place::Tc && program.ruleset.policy.marks.is_some()
    }

    /// Does the part of a swap that can be refused, and changes nothing.
    pub fn prepare(&self, program: &mut Program) -> Result<()> {
        program.load(self.filter.place.entry())?;
        if self.needs_tagger(program) {
            program.load(Entry::Tagger)?;
        }
        Ok(())
    }

    pub fn swap(&mut self, program: &mut Program, pins: Option<&Pins>) -> Result<()> {
        if !self.needs_tagger(program) {
            self.tagger.take().map(|tagger| tagger.detach(pins)).transpose()?;
        } else if let Some(tagger) = &self.tagger {
            tagger.swap(program)?;
        } else {
            let tagger = Hook::attach(program, &self.interface, Place::Tagger)
                .context("cannot attach the tc program that tags; --no-tag runs without it")?;
            pins.map(|pins| tagger.pin(pins)).transpose()?;
            self.tagger = Some(tagger);
        }
        self.filter.swap(program)
    }

    pub fn detach(self, pins: Option<&Pins>) -> Result<()> {
        let tagger = self.tagger.map_or(Ok(()), |tagger| tagger.detach(pins));
        self.filter.detach(pins).and(tagger)
    }
}

fn attach(
    program: &mut Program,
    interface: &Interface,
    place: Place,
    may_fall_back: bool,
) -> Result<Hook> {
    let name = &interface.name;
    program.load(place.entry())?;
    let error = match Hook::attach(program, interface, place) {
        Ok(hook) => return Ok(hook),
        Err(error) if place == Place::Tc => {
            return Err(error.context(format!("cannot attach to tc on {name}")));
        }
        Err(error) => error,
    };
    let reason = match interface.occupant() {
        Some(other) => format!("another XDP program, {other}, is attached to {name}"),
        None => format!("{name} refused {place} XDP at MTU {}: {error}", interface.mtu),
    };
    if !may_fall_back {
        bail!("{reason}; use --attach auto or --attach tc");
    }
    warn!("{reason}; falling back to tc");
    attach(program, interface, Place::Tc, false)
}

/// Removes the classic tc filters, which outlive their daemon, from interfaces that have none now.
pub fn remove_unclaimed_classic() -> Result<usize> {
    let mut removed = 0;
    for interface in interface::all()? {
        if let Ok(_claim) = UnixListener::bind_addr(&claim_address(&interface)?) {
            removed += remove_all_classic(&interface);
        }
    }
    Ok(removed)
}

fn claim_address(interface: &Interface) -> Result<SocketAddr> {
    Ok(SocketAddr::from_abstract_name(format!("bot-filter/{}", interface.index))?)
}

/// Keeps a second daemon off the interface. An abstract socket belongs to the network namespace,
/// as the interface does, and goes with its process.
fn claim(interface: &Interface) -> Result<Option<UnixListener>> {
    let address = claim_address(interface)?;
    if let Ok(claim) = UnixListener::bind_addr(&address) {
        return Ok(Some(claim));
    }
    // Any user can take the name, so only a privileged holder counts.
    match UnixStream::connect_addr(&address).map(|holder| getsockopt(&holder, PeerCredentials)) {
        Ok(Ok(holder)) if [0, geteuid().as_raw()].contains(&holder.uid()) => {
            bail!(
                "another bot-filter (pid {}) is already running on {}; stop it first",
                holder.pid(),
                interface.name
            )
        }
        _ => Ok(None),
    }
}
