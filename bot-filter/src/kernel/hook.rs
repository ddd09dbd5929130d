//! One program on one of an interface's hooks.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use anyhow::Result;
use aya::programs::{
    TcAttachType,
    tc::{self, NlOptions, SchedClassifierLink, TcAttachOptions, TcHandle},
};

use super::{
    interface::Interface,
    pins::Pins,
    program::{Entry, Program},
    sys,
};
use crate::files;

/// Early among an interface's classic tc filters, and unlikely to be another tool's.
const CLASSIC_PRIORITY: u16 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Place {
    Native,
    Generic,
    Tc,
    Tagger,
}

impl Place {
    pub const ALL: [Self; 4] = [Self::Native, Self::Generic, Self::Tc, Self::Tagger];

    pub fn entry(self) -> Entry {
        match self {
            Self::Native | Self::Generic => Entry::Xdp,
            Self::Tc => Entry::Tc,
            Self::Tagger => Entry::Tagger,
        }
    }

    fn pin_name(self, interface: &Interface) -> String {
        format!("link-{self}-{}", interface.name)
    }
}

pub struct Hook {
    pub place: Place,
    interface: Interface,
    /// `None` for a classic tc filter, which kernels before 6.6 need. It outlives its process.
    link: Option<OwnedFd>,
}

impl Hook {
    pub fn attach(program: &mut Program, interface: &Interface, place: Place) -> Result<Self> {
        let (hook, flags) = match place {
            Place::Native => (sys::XDP, sys::XDP_NATIVE),
            Place::Generic => (sys::XDP, sys::XDP_GENERIC),
            Place::Tc | Place::Tagger => (sys::TCX_INGRESS, sys::TCX_FIRST),
        };
        let link =
            match sys::create_link(program.load(place.entry())?, interface.index, hook, flags) {
                Err(error)
                    if hook == sys::TCX_INGRESS && error.kind() == io::ErrorKind::InvalidInput =>
                {
                    None
                }
                other => Some(other?),
            };
        let hook = Self { place, interface: interface.clone(), link };
        if hook.link.is_none() {
            hook.swap(program)?;
        }
        Ok(hook)
    }

    /// The links that an earlier daemon left on this interface.
    pub fn adopt(pins: &Pins, interface: &Interface) -> Vec<Self> {
        let adopt = |place: Place| {
            let link = sys::open_pin(&pins.path(&place.pin_name(interface))).ok()?;
            Some(Self { place, interface: interface.clone(), link: Some(link) })
        };
        Place::ALL.into_iter().filter_map(adopt).filter(Self::is_live).collect()
    }

    pub fn is_live(&self) -> bool {
        let on_interface =
            |link: &OwnedFd| sys::link_interface(link.as_fd()).ok() == Some(self.interface.index);
        self.link.as_ref().is_none_or(on_interface)
    }

    pub fn is_classic(&self) -> bool {
        self.link.is_none()
    }

    pub fn pin_name(&self) -> String {
        self.place.pin_name(&self.interface)
    }

    pub fn pin(&self, pins: &Pins) -> Result<()> {
        (self.link.as_ref()).map_or(Ok(()), |link| pins.pin(&self.pin_name(), link.as_fd()))
    }

    /// Replaces the running program, with no packet in between.
    pub fn swap(&self, program: &mut Program) -> Result<()> {
        if let Some(link) = &self.link {
            return Ok(sys::swap_program(link.as_fd(), program.load(self.place.entry())?)?);
        }
        let classifier = program.classifier(self.place.entry())?;
        let (name, ingress) = (&self.interface.name, TcAttachType::Ingress);
        let handle = TcHandle::new(0xb0f, self.place as u16);
        let running = SchedClassifierLink::attached(name, ingress, CLASSIC_PRIORITY, handle, None)?;
        let id = classifier.attach_to_link(running).or_else(|_| {
            // The qdisc may be there already; if it cannot be added, attaching says so.
            let _ = tc::qdisc_add_clsact(name);
            let options = NlOptions { priority: CLASSIC_PRIORITY, handle, classid: None };
            classifier.attach_with_options(name, ingress, TcAttachOptions::Netlink(options))
        })?;
        // aya would detach it along with this generation of the program.
        std::mem::forget(classifier.take_link(id)?);
        Ok(())
    }

    pub fn detach(self, pins: Option<&Pins>) -> Result<()> {
        match &self.link {
            Some(link) => sys::detach_link(link.as_fd())?,
            None => _ = remove_classic(&self.interface, self.place),
        }
        pins.map_or(Ok(()), |pins| files::remove(&pins.path(&self.pin_name())))
    }
}

/// Whether there was one.
pub fn remove_classic(interface: &Interface, place: Place) -> bool {
    tc::qdisc_detach_program(&interface.name, TcAttachType::Ingress, place.entry().name()).is_ok()
}

/// Returns how many there were.
pub fn remove_all_classic(interface: &Interface) -> usize {
    [Place::Tc, Place::Tagger].into_iter().filter(|place| remove_classic(interface, *place)).count()
}
