//! Sends the events to the webhook, from a task of its own, so that a slow receiver delays nothing.
//!
//! When each kind was last sent is kept in `notified.json`, in format 1.

use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::{current::Current, supervisor::off_thread};
use crate::{
    history::{Event, EventKind},
    notify::{Delivery, LastSent, Message, News, Outbox, Trouble, Webhook},
    policy::time::Now,
    system::{clock, files, sync::locked},
};

const FORMAT: u32 = 1;
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    last_sent: LastSent,
}

#[derive(Default)]
struct State {
    news: News,
    outbox: Outbox,
    /// The one that the outbox is for.
    webhook: Option<Webhook>,
    /// Why the latest message did not arrive, if it did not.
    problem: Option<String>,
}

pub struct Notifier {
    current: Arc<Current>,
    path: PathBuf,
    state: Mutex<State>,
}

impl Notifier {
    pub fn new(current: Arc<Current>) -> Self {
        let path = current.view().settings.fixed.state_dir.join("notified.json");
        // Without the file, a kind is at worst sent once more.
        let stored = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let mut state = State::default();
        if let Some(Stored { format: FORMAT, last_sent }) = stored {
            state.outbox.last_sent = last_sent;
        }
        Self { current, path, state: Mutex::new(state) }
    }

    /// Takes the troubles that hold now, and returns the events that they make.
    pub fn update(&self, troubles: &BTreeSet<Trouble>, now: Now) -> Vec<Event> {
        let (view, state) = (self.current.view(), &mut *locked(&self.state));
        let events = state.news.update(troubles, now);
        let mut to_send = events.clone();
        if state.webhook != view.settings.webhook {
            // A new receiver has not heard of what is wrong already.
            to_send.extend(state.news.ongoing());
            state.webhook.clone_from(&view.settings.webhook);
            state.problem = None;
            state.outbox.forget_failures();
        }
        if state.webhook.is_some() {
            for event in to_send {
                state.outbox.post(event);
            }
        }
        events
    }

    pub fn is_ongoing(&self, kind: EventKind) -> bool {
        locked(&self.state).news.ongoing().any(|event| event.kind == kind)
    }

    pub async fn keep_sending(self: Arc<Self>) -> Result<()> {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let settings = self.current.view().settings.clone();
            let events = locked(&self.state).outbox.due(clock::now());
            let message = Message::of(&events, &settings.fixed.host);
            let Some((webhook, message)) = settings.webhook.as_ref().zip(message) else { continue };
            let delivery = webhook.send(&message).await;
            let event = events[0].kind.to_string();
            if let Some(problem) = delivery.problem() {
                warn!(event, "the webhook failed: {problem}");
            } else {
                info!(event, "notified");
            }
            let last_sent = self.settle(&events, &delivery);
            let path = self.path.clone();
            // `status` reports a full disk already, through the history.
            let _ = off_thread(move || {
                let json = serde_json::to_vec(&Stored { format: FORMAT, last_sent })?;
                files::replace(&path, |file| Ok(file.write_all(&json)?))
            })
            .await;
        }
    }

    fn settle(&self, events: &[Event], delivery: &Delivery) -> LastSent {
        let mut state = locked(&self.state);
        state.outbox.settle(events, delivery, clock::now());
        state.problem = delivery.problem();
        state.outbox.last_sent.clone()
    }

    pub async fn send_a_test(&self) -> Result<()> {
        let settings = self.current.view().settings.clone();
        let webhook = settings.webhook.as_ref().context(
            "the daemon has no webhook; set `notify` or `notify-file`, and run `bot-filter reload`",
        )?;
        if let Some(problem) = webhook.send(&Message::test(&settings.fixed.host)).await.problem() {
            bail!("the webhook failed: {problem}");
        }
        let mut state = locked(&self.state);
        state.problem = None;
        state.outbox.forget_failures();
        Ok(())
    }

    pub fn warning(&self) -> Option<String> {
        let problem = locked(&self.state).problem.clone()?;
        Some(format!("the webhook failed: {problem}. `bot-filter notify` tries it again"))
    }
}
