//! `notify`: has the daemon send a test message.

use anyhow::Result;

use super::context::Context;
use crate::control::Call;

pub fn run(context: &Context) -> Result<()> {
    context.ask::<()>(&Call::TestWebhook)?;
    let done = |_: &_| "The webhook has accepted a test message.".into();
    context.output.report(&serde_json::json!({ "sent": true }), done)
}
