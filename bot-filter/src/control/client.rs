//! A command's side of the control socket.

use std::{
    io::{BufRead, BufReader, ErrorKind, Write},
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;

use super::messages::Call;

pub struct ControlClient(UnixStream);

impl ControlClient {
    /// `None` if no daemon is running.
    pub fn find(socket: &Path) -> Result<Option<Self>> {
        match UnixStream::connect(socket) {
            Ok(stream) => Ok(Some(Self(stream))),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
            {
                Ok(None)
            }
            Err(error) => Err(error).with_context(|| {
                format!(
                    "cannot open {}; run this as the daemon's user, with sudo",
                    socket.display()
                )
            }),
        }
    }

    pub fn ask<T: DeserializeOwned>(mut self, call: &Call) -> Result<T> {
        let downloads =
            matches!(call, Call::Update { .. } | Call::UpdateNetworks { .. } | Call::UpdateKeys);
        let timeout = if downloads { 300 } else { 30 };
        self.0.set_read_timeout(Some(Duration::from_secs(timeout)))?;
        self.0.set_write_timeout(Some(Duration::from_secs(timeout)))?;
        let mut reply = String::new();
        (self.0.write_all((serde_json::to_string(call)? + "\n").as_bytes()))
            .and_then(|()| BufReader::new(&self.0).read_line(&mut reply))
            .ok()
            .filter(|_| reply.ends_with('\n'))
            .context("the daemon did not answer; it has stopped or is frozen")?;
        serde_json::from_str::<Result<T, String>>(&reply)
            .context("the daemon is of another version; restart it")?
            .map_err(|error| anyhow!(error))
    }
}
