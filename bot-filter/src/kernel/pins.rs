//! The folders in the BPF file system where links and maps outlive the daemon.
//!
//! Each network namespace has a folder, which a daemon with `--persist` keeps locked. In it, each
//! state folder has its own. Older versions pinned straight into the namespace's folder.

use std::{
    fs,
    fs::{DirBuilder, File},
    io::ErrorKind,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{fs::DirBuilderExt, net::UnixDatagram},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use aya::maps::MapInfo;
use bot_filter_common::PIN_LAYOUT;
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use super::{
    interface::Interface, maps, maps::Maps, owner::Owner, place::Place, program::Entry, sys,
    sys::LinkInfo,
};
use crate::system::files;

const BPFFS: &str = "/sys/fs/bpf";

pub fn require_bpffs() -> Result<()> {
    ensure!(
        statfs(BPFFS).is_ok_and(|info| info.filesystem_type() == BPF_FS_MAGIC),
        "--persist needs a BPF file system, to keep the filter in force while the daemon is \
         stopped; run `mount -t bpf bpf {BPFFS}`"
    );
    Ok(())
}

/// Namespaces can share one file system.
fn namespace_folder() -> Result<PathBuf> {
    let namespace = sys::namespace_cookie(UnixDatagram::unbound()?.as_fd())?;
    Ok(Path::new(BPFFS).join(format!("bot-filter/v{PIN_LAYOUT}/net-{namespace}")))
}

fn lock_namespace() -> Result<File> {
    let lock = File::open(namespace_folder()?)?;
    ensure!(
        lock.try_lock().is_ok(),
        "another bot-filter is already running with --persist; stop it first"
    );
    Ok(lock)
}

fn create_folder(folder: &Path) -> Result<()> {
    (DirBuilder::new().recursive(true).mode(0o700).create(folder))
        .with_context(|| format!("cannot create {}", folder.display()))
}

/// Also removes the parents that this leaves empty.
fn remove_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)
            .with_context(|| format!("cannot remove {}", folder.display()))?;
        for parent in folder.ancestors().skip(1).take_while(|parent| *parent != Path::new(BPFFS)) {
            // It stays if something else uses it, or if it is a mount point.
            let _ = fs::remove_dir(parent);
        }
    }
    Ok(())
}

/// Empty if the folder is absent, or is not this user's to read.
fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The file system forbids dots, and interface names forbid colons.
fn file_name(name: &str) -> String {
    name.replace('.', ":")
}

/// Pins at `staged` and then renames, so that `path` always holds the old object or the new.
pub(super) fn replace_pin(path: &Path, staged: &Path, object: BorrowedFd) -> Result<()> {
    files::remove(staged)?;
    (sys::pin(object, staged).and_then(|()| fs::rename(staged, path)))
        .with_context(|| format!("cannot pin {}", path.display()))
}

pub struct PinnedLink {
    pub path: PathBuf,
    pub place: Place,
    pub link: OwnedFd,
    info: LinkInfo,
    has_owner: bool,
}

impl PinnedLink {
    /// The interface's index; zero once the link is on none.
    pub fn interface(&self) -> u32 {
        self.info.interface
    }

    /// The index alone could be that of a device which has since moved to another namespace.
    pub fn is_on(&self, interface: &Interface) -> bool {
        let is_running = || match self.place.entry() {
            Entry::Xdp => interface.xdp_programs.contains(&self.info.program),
            Entry::Tc | Entry::Tagger => sys::tcx_programs(interface.index)
                .is_ok_and(|programs| programs.contains(&self.info.program)),
        };
        self.interface() == interface.index && is_running()
    }

    /// Whether an older version pinned it for this device, or for one that had this name then.
    pub fn was_left_unowned_on(&self, interface: &Interface) -> bool {
        let name = file_name(&format!("link-{}-{}", self.place, interface.name));
        !self.has_owner && (self.is_on(interface) || self.path.ends_with(name))
    }

    pub fn detach(&self) -> Result<()> {
        sys::detach_link(self.link.as_fd())?;
        files::remove(&self.path)
    }
}

/// Every link that is pinned in this network namespace, whoever owns it.
pub fn links() -> Result<Vec<PinnedLink>> {
    let namespace = namespace_folder()?;
    let unowned = entries(&namespace);
    let owned: Vec<PathBuf> = unowned.iter().flat_map(|folder| entries(folder)).collect();
    let mut links = Vec::new();
    for path in owned.into_iter().chain(unowned) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_named = |place: &Place| name.starts_with(&format!("link-{place}"));
        let Some(place) = Place::ALL.into_iter().find(is_named) else { continue };
        let link = match sys::open_pin(&path) {
            // Another installation's daemon may be changing its pins.
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            other => other.with_context(|| format!("cannot open {}", path.display()))?,
        };
        let (info, has_owner) = (sys::link_info(link.as_fd())?, path.parent() != Some(&namespace));
        links.push(PinnedLink { path, place, link, info, has_owner });
    }
    Ok(links)
}

/// Removes every installation's pins, and returns how many links there were.
pub fn remove_all() -> Result<usize> {
    let folder = namespace_folder()?;
    if !folder.exists() {
        return Ok(0);
    }
    let _lock = lock_namespace()?;
    let links = links()?;
    links.iter().try_for_each(PinnedLink::detach)?;
    remove_folder(&folder)?;
    Ok(links.len())
}

/// One installation's pins. Without `--persist`, its folder need not exist.
pub struct Pins {
    pub owner: Owner,
    folder: PathBuf,
    _lock: Option<File>,
}

impl Pins {
    pub fn open(owner: Owner, persist: bool) -> Result<Self> {
        let namespace = namespace_folder()?;
        let folder = namespace.join(format!("state-{:07x}", owner.0));
        let mut lock = None;
        if persist {
            require_bpffs()?;
            create_folder(&namespace)?;
            lock = Some(lock_namespace()?);
            create_folder(&folder)?;
        }
        Ok(Self { owner, folder, _lock: lock })
    }

    /// Moves an older version's pins into this folder.
    pub fn take_unowned(&self) -> Result<()> {
        let mut unowned = entries(&namespace_folder()?);
        unowned.retain(|path| !path.is_dir());
        if unowned.is_empty() {
            return Ok(());
        }
        create_folder(&self.folder)?;
        // The links sort after the maps. They show whose the maps are if this is cut short.
        unowned.sort();
        for path in unowned {
            fs::rename(&path, self.folder.join(path.file_name().unwrap_or_default()))
                .with_context(|| format!("cannot take over {}", path.display()))?;
        }
        Ok(())
    }

    pub fn holds(&self, link: &PinnedLink) -> bool {
        link.path.starts_with(&self.folder)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(file_name(name))
    }

    /// Replaces any older pin of that name.
    pub fn pin(&self, name: &str, object: BorrowedFd) -> Result<()> {
        replace_pin(&self.path(name), &self.path("staged"), object)
    }

    pub fn pin_link(&self, place: Place, interface: u32, link: BorrowedFd) -> Result<PathBuf> {
        let name = format!("link-{place}@{interface}");
        self.pin(&name, link)?;
        Ok(self.path(&name))
    }

    /// The pinned maps, without those whose size no longer suits `max_bans`.
    pub fn maps(&self, max_bans: u32) -> Result<Maps> {
        let mut found = Maps::default();
        for name in maps::pinned() {
            let fits = |size: u32| {
                if maps::BAN_HOSTS.contains(&name) {
                    size == max_bans || size == maps::first_host_capacity(max_bans)
                } else {
                    size == max_bans || !maps::BAN_RANGES.contains(&name)
                }
            };
            if MapInfo::from_pin(self.path(name)).is_ok_and(|info| fits(info.max_entries())) {
                found.insert(name, sys::open_pin(&self.path(name))?.as_fd())?;
            }
        }
        Ok(found)
    }

    pub fn remove(&self) -> Result<()> {
        remove_folder(&self.folder)
    }
}
