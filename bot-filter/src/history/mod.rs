//! What the daemon has done, hour by hour. `report` and `why` read it.
//!
//! Each hour has its [`Totals`], which name no client, and its [`Sample`] of the clients that were
//! stopped. The names of these types' fields are the stored format, so they never change within a
//! version of it.

mod events;
mod folder;
mod hour;
mod sample;
mod stop;
mod totals;

pub use events::{Event, EventKind};
pub use folder::{Folder, HourFile};
pub use hour::Hour;
pub use sample::{Ban, Client, Sample, StoppedRequest};
pub use stop::{CauseKind, Decided, OTHER_BANS, Stop};
pub use totals::{
    BanCount, CrawlerCount, Group, OTHER_HOSTS, PacketCount, RequestCount, Run, SolvedCount, Totals,
};
