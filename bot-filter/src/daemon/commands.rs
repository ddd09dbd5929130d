//! Answers the control socket.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    runtime::Handle,
};

use super::{networks, parts::Daemon, status, supervisor::off_thread, why};
use crate::{
    control::{Call, Configuration, NewEntries, SavedHistory, SnippetSettings},
    history::EventKind,
    policy::bans::{changes::Addition, ledger::Kind},
    system::memory,
};

const MAX_CALL_BYTES: u64 = 64 << 20;
/// After a call of this size, enough memory has been freed to be worth giving back.
const BULK_CALL_BYTES: usize = 1 << 20;

pub async fn serve(daemon: Arc<Daemon>, listener: std::os::unix::net::UnixListener) -> Result<()> {
    let listener = UnixListener::from_std(listener)?;
    loop {
        let connection = daemon.connections.accept(|| listener.accept()).await;
        let serving = serve_connection(daemon.clone(), connection);
        // An error here means only that the command has hung up.
        daemon.supervisor.spawn("a command", async { _ = serving.await });
    }
}

async fn serve_connection(daemon: Arc<Daemon>, mut connection: UnixStream) -> Result<()> {
    let mut line = String::new();
    BufReader::new((&mut connection).take(MAX_CALL_BYTES)).read_line(&mut line).await?;
    let answering = daemon.clone();
    let (reply, stops) = off_thread(move || {
        let call = serde_json::from_str(&line)
            .context("the daemon does not know this request; restart it after an upgrade");
        let is_bulk = line.len() > BULK_CALL_BYTES;
        drop(line);
        let stops = matches!(call, Ok(Call::Detach));
        let reply = call.and_then(|call| answer(&answering, call));
        if is_bulk {
            memory::release();
        }
        (reply, stops)
    })
    .await;
    let reply =
        reply.or_else(|error| serde_json::to_string(&Err::<(), _>(format!("{error:#}"))))?;
    let sent = connection.write_all((reply + "\n").as_bytes()).await;
    if stops {
        daemon.stop_asked.notify_one();
    }
    Ok(sent?)
}

fn success(value: impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&Ok::<_, ()>(value))?)
}

/// Runs on a thread that may wait.
fn answer(daemon: &Daemon, call: Call) -> Result<String> {
    let (runtime, settings) = (Handle::current(), daemon.current.view().settings.clone());
    match call {
        Call::Update { name, force } => {
            success(runtime.block_on(daemon.refresher.update(name.as_deref(), force))?)
        }
        Call::UpdateNetworks { force } => {
            success(runtime.block_on(networks::update(&daemon.current, force)))
        }
        Call::UpdateKeys => success(runtime.block_on(daemon.keys.update())),
        Call::Why { address, user_agent, host } => {
            let (records, agent) = (daemon.history.records_of(address), user_agent.as_deref());
            let question = why::Question { address, agent, host: host.as_deref() };
            success(runtime.block_on(why::explain(daemon, question, records))?)
        }
        Call::SaveHistory => success(SavedHistory {
            is_unasked: daemon.notifier.is_ongoing(EventKind::WebServerNotAsking),
            ..SavedHistory::new(&settings, daemon.history.save_for_a_report())
        }),
        Call::TestWebhook => success(runtime.block_on(daemon.notifier.send_a_test())?),
        Call::Site => success(SnippetSettings::from(&*settings)),
        Call::Configuration => {
            let on_disk = daemon.invocation.settings();
            success(Configuration {
                file_has_changed: !on_disk.is_ok_and(|on_disk| on_disk.written == settings.written),
                ..Configuration::new(&daemon.invocation.paths, &settings)
            })
        }
        Call::StartProbes => {
            ensure!(
                settings.fixed.listen.is_some(),
                "the daemon has no listener for a web server to ask; set `listen`, and run \
                 `systemctl restart bot-filter`"
            );
            success(daemon.gate.probes.start()?)
        }
        Call::FinishProbes => success(daemon.gate.probes.finish()),
        Call::Status => success(status::status(daemon)),
        Call::Stats => success(status::stats(daemon)?),
        Call::Reload => success(daemon.reload()?),
        Call::Detach => success(daemon.current.detach()?),
        Call::Entries { most } => success(daemon.bans.newest(most)),
        Call::LiftEntries { kind, prefixes, only_with_note } => {
            success(daemon.bans.lift(kind, &prefixes, only_with_note.as_deref())?)
        }
        Call::AddEntries(NewEntries { kind, prefixes, period, note, keep_longer }) => {
            let period = period.map(|period| period.0);
            let addition = Addition { kind, period, note: &note, keep_longer };
            let report = daemon.bans.add(&prefixes, addition)?;
            if kind == Kind::Ban && report.changed > 0 {
                daemon.effects.recorder.note_commanded_bans(report.changed as u64);
            }
            success(report)
        }
    }
}
