//! One program on one of an interface's hooks.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
};

use anyhow::Result;

use super::{
    classic,
    owner::Owner,
    pins::{PinnedLink, Pins},
    place::Place,
    program::{Entry, Program},
    sys,
};
use crate::system::files;

/// Where a program stands among the others on its hook. One that runs earlier can end the chain.
#[derive(Debug, PartialEq, Eq)]
pub enum Position {
    First,
    /// It is gone, or behind another program. A swap puts it first again.
    Displaced,
    /// It is behind a classic filter of this kind at priority 1, which nothing can precede.
    Behind(String),
}

pub struct Hook {
    pub place: Place,
    /// The interface's index, which a rename leaves alone.
    interface: u32,
    owner: Owner,
    /// `None` for a classic tc filter.
    link: Option<OwnedFd>,
    pin: Option<PathBuf>,
}

impl Hook {
    pub fn attach(
        program: &mut Program,
        interface: u32,
        place: Place,
        owner: Owner,
    ) -> Result<Self> {
        let mut hook = Self { place, interface, owner, link: None, pin: None };
        let program = program.load(place.entry())?;
        match hook.create_link(program) {
            Ok(link) => hook.link = Some(link),
            Err(error)
                if place.entry() != Entry::Xdp && error.kind() == io::ErrorKind::InvalidInput =>
            {
                classic::install(interface, place, owner, program)?;
            }
            Err(error) => return Err(error.into()),
        }
        Ok(hook)
    }

    fn create_link(&self, program: BorrowedFd) -> io::Result<OwnedFd> {
        let (hook, flags) = match self.place {
            Place::Native => (sys::XDP, sys::XDP_NATIVE),
            Place::Generic => (sys::XDP, sys::XDP_GENERIC),
            Place::Tc | Place::Tagger => (sys::TCX_INGRESS, sys::TCX_FIRST),
        };
        sys::create_link(program, self.interface, hook, flags)
    }

    /// Takes over a link that an earlier daemon left.
    pub fn adopt(left: PinnedLink, owner: Owner) -> Self {
        let interface = left.interface();
        Self { place: left.place, interface, owner, link: Some(left.link), pin: Some(left.path) }
    }

    pub fn position(&self) -> Result<Position> {
        let Some(link) = &self.link else { return self.classic_position() };
        let info = sys::link_info(link.as_fd())?;
        let is_first = info.interface == self.interface
            && (self.place.entry() == Entry::Xdp
                || sys::tcx_programs(self.interface)?.first() == Some(&info.program));
        Ok(if is_first { Position::First } else { Position::Displaced })
    }

    fn classic_position(&self) -> Result<Position> {
        let filters = classic::all(self.interface)?;
        let Some(own) = filters.iter().position(|filter| filter.place == Some(self.place)) else {
            return Ok(Position::Displaced);
        };
        Ok(match filters[..own].iter().find(|filter| filter.place.is_none()) {
            None => Position::First,
            Some(other) if other.priority > 1 => Position::Displaced,
            Some(other) => Position::Behind(other.kind.clone()),
        })
    }

    pub fn is_classic(&self) -> bool {
        self.link.is_none()
    }

    /// Makes the link outlive this process. Any pin that it had elsewhere goes.
    pub fn pin(&mut self, pins: &Pins) -> Result<()> {
        let Some(link) = &self.link else { return Ok(()) };
        let path = pins.pin_link(self.place, self.interface, link.as_fd())?;
        if self.pin.as_ref() != Some(&path) {
            self.unpin()?;
            self.pin = Some(path);
        }
        Ok(())
    }

    pub fn unpin(&mut self) -> Result<()> {
        self.pin.take().map_or(Ok(()), |path| files::remove(&path))
    }

    /// Replaces the running program, with no packet in between, and goes first if it can.
    pub fn swap(&mut self, program: &mut Program, pins: Option<&Pins>) -> Result<()> {
        let program = program.load(self.place.entry())?;
        let Some(link) = &self.link else {
            return Ok(classic::install(self.interface, self.place, self.owner, program)?);
        };
        if self.position()? == Position::First {
            return Ok(sys::swap_program(link.as_fd(), program)?);
        }
        let first = match self.create_link(program) {
            Ok(first) => first,
            // A program can be on a hook only once, so it moves with its next generation.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Ok(sys::swap_program(link.as_fd(), program)?);
            }
            Err(error) => return Err(error.into()),
        };
        let old = self.link.replace(first);
        if let Some(pins) = pins {
            self.pin(pins)?;
        }
        Ok(old.map_or(Ok(()), |old| sys::detach_link(old.as_fd()))?)
    }

    pub fn detach(mut self) -> Result<()> {
        match &self.link {
            Some(link) => sys::detach_link(link.as_fd())?,
            None => classic::remove(self.interface, self.place)?,
        }
        self.unpin()
    }
}
