//! The filter on one interface: which mode it gets, and the tagger beside it.

use anyhow::{Context, Result, bail};
use tracing::{info, warn};

use super::{
    claim::Claim,
    classic,
    hook::Hook,
    interface::Interface,
    owner::Owner,
    pins,
    pins::Pins,
    place::Place,
    program::{Entry, Program},
};
use crate::policy::packets::Attach;

pub struct Attachment {
    pub interface: Interface,
    pub filter: Hook,
    pub tagger: Option<Hook>,
    /// An earlier daemon was already filtering here.
    pub was_adopted: bool,
    pub claim: Claim,
    owner: Owner,
}

impl Attachment {
    /// Takes over whatever a stopped daemon left on the interface, so that two filters never stack.
    /// `pins` is given under `--persist`.
    pub fn new(
        program: &mut Program,
        interface: &Interface,
        mode: Attach,
        owner: Owner,
        pins: Option<&Pins>,
    ) -> Result<Self> {
        let claim = Claim::take(interface)?;
        let left = pins::links()?.into_iter().filter(|link| link.is_on(interface));
        let mut left: Vec<Hook> = left.map(|link| Hook::adopt(link, owner)).collect();
        let was_adopted = !left.is_empty() || !classic::ours(interface.index)?.is_empty();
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
        } else if wanted == Place::Tc {
            attach_tc(program, interface, owner)?
        } else {
            // The two kinds of XDP exclude each other, so tc filters while one replaces the other.
            let mut stand_in = None;
            if let Some(other) = take(&|place| place.entry() == Entry::Xdp) {
                stand_in = Some(attach_tc(program, interface, owner)?);
                other.detach()?;
            }
            program.load(Entry::Xdp)?;
            match Hook::attach(program, interface.index, wanted, owner) {
                Ok(hook) => {
                    left.extend(stand_in);
                    hook
                }
                Err(error) => {
                    let reason = refusal(interface, wanted, &error);
                    if mode != Attach::Auto {
                        bail!("{reason}; use --attach auto or --attach tc");
                    }
                    warn!("{reason}; falling back to tc");
                    stand_in.map_or_else(|| attach_tc(program, interface, owner), Ok)?
                }
            }
        };
        let mut attachment =
            Self { interface: interface.clone(), filter, tagger, was_adopted, claim, owner };
        attachment.swap(program, pins)?;
        if let Some(pins) = pins {
            attachment.hooks_mut().try_for_each(|hook| hook.pin(pins))?;
        }
        left.into_iter().try_for_each(Hook::detach)?;
        for place in [Place::Tc, Place::Tagger] {
            if !attachment.hooks().any(|hook| hook.place == place && hook.is_classic()) {
                classic::remove(interface.index, place)?;
            }
        }
        let mode = attachment.filter.place;
        info!(interface = interface.name, %mode, took_over = was_adopted, "attached");
        Ok(attachment)
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        std::iter::once(&self.filter).chain(&self.tagger)
    }

    pub fn hooks_mut(&mut self) -> impl Iterator<Item = &mut Hook> {
        std::iter::once(&mut self.filter).chain(&mut self.tagger)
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
            self.tagger.take().map(Hook::detach).transpose()?;
        } else if let Some(tagger) = &mut self.tagger {
            tagger.swap(program, pins)?;
        } else {
            let mut tagger = Hook::attach(program, self.interface.index, Place::Tagger, self.owner)
                .context("cannot attach the tc program that tags; --no-tag runs without it")?;
            if let Some(pins) = pins {
                tagger.pin(pins)?;
            }
            self.tagger = Some(tagger);
        }
        self.filter.swap(program, pins)
    }

    pub fn detach(self) -> Result<()> {
        let tagger = self.tagger.map_or(Ok(()), Hook::detach);
        self.filter.detach().and(tagger)
    }
}

fn attach_tc(program: &mut Program, interface: &Interface, owner: Owner) -> Result<Hook> {
    program.load(Entry::Tc)?;
    Hook::attach(program, interface.index, Place::Tc, owner)
        .with_context(|| format!("cannot attach to tc on {}", interface.name))
}

fn refusal(interface: &Interface, place: Place, error: &anyhow::Error) -> String {
    let name = &interface.name;
    match interface.occupant() {
        Some(other) => format!("another XDP program, {other}, is attached to {name}"),
        None => format!("{name} refused {place} XDP at MTU {}: {error}", interface.mtu),
    }
}
