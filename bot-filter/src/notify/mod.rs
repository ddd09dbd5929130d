//! Tells the operator of trouble: what counts as news, when it is sent, and the message itself.

mod message;
mod news;
mod outbox;
mod silence;
mod webhook;

pub use message::Message;
pub use news::{News, Trouble};
pub use outbox::{LastSent, Outbox};
pub use silence::{Served, Silence};
pub use webhook::{Delivery, Webhook};
