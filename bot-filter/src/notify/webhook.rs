//! Where the messages go. The URL is a secret, so no error and no `Debug` shows it.

use std::{
    fmt,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use reqwest::{header::CONTENT_TYPE, redirect};
use url::Url;

use super::message::Message;
use crate::{formats::text::decode, lists::download, system::stalls};

const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_FILE_BYTES: usize = 16 << 10;

#[derive(Clone, PartialEq, Eq)]
pub enum Webhook {
    Url(Url),
    /// It is read for each message, so that the URL can change while the daemon runs.
    InFile(PathBuf),
}

pub enum Delivery {
    Accepted,
    /// The receiver was too slow. It may have the message, so another try could repeat it.
    Unanswered,
    /// With the cause.
    Failed(String),
}

impl Delivery {
    pub fn problem(&self) -> Option<String> {
        match self {
            Self::Accepted => None,
            Self::Unanswered => Some(format!("it did not answer in {} s", TIME_LIMIT.as_secs())),
            Self::Failed(cause) => Some(cause.clone()),
        }
    }
}

fn parse(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok().filter(|_| !text.contains(char::is_whitespace))?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

impl Webhook {
    pub fn new(url: Option<&str>, file: Option<&Path>) -> Result<Option<Self>> {
        match (url.map(str::trim).filter(|url| !url.is_empty()), file) {
            (Some(_), Some(_)) => bail!("`notify` and `notify-file` are both set; take one out"),
            (Some(url), None) => Ok(Some(Self::Url(parse(url).context(
                "`notify` takes one URL that starts with https:// or http://; for a file that \
                 holds it, use `notify-file`",
            )?))),
            (None, Some(file)) if file.to_string_lossy().contains("://") => {
                bail!("`notify-file` takes a file's name; a URL goes in `notify`")
            }
            (None, file) => Ok(file.map(|file| Self::InFile(file.into()))),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        if let Self::InFile(path) = self { Some(path) } else { None }
    }

    pub fn url(&self) -> Result<Url> {
        let path = match self {
            Self::Url(url) => return Ok(url.clone()),
            Self::InFile(path) => path,
        };
        let mut text = String::new();
        stalls::read_up_to(path, MAX_FILE_BYTES)
            .and_then(|bytes| decode(&*bytes).read_to_string(&mut text))
            .with_context(|| format!("cannot read {}", path.display()))?;
        parse(text.trim()).with_context(|| {
            format!("{} must hold the webhook's URL, and nothing else", path.display())
        })
    }

    pub async fn send(&self, message: &Message) -> Delivery {
        let request = || {
            // A limit of its own on connecting tells a host that is down from one that is slow.
            let client = download::client_builder(redirect::Policy::none())
                .connect_timeout(TIME_LIMIT / 2)
                .timeout(TIME_LIMIT)
                .build()?;
            let request = client.post(self.url()?).header(CONTENT_TYPE, "application/json");
            anyhow::Ok(request.body(serde_json::to_vec(message)?))
        };
        let request = match request() {
            Ok(request) => request,
            Err(error) => return Delivery::Failed(format!("{error:#}")),
        };
        match request.send().await {
            Ok(answer) if answer.status().is_success() => Delivery::Accepted,
            Ok(answer) => Delivery::Failed(format!("it answered {}", answer.status())),
            Err(error) if error.is_timeout() && !error.is_connect() => Delivery::Unanswered,
            Err(error) => {
                Delivery::Failed(format!("{:#}", anyhow::Error::from(error.without_url())))
            }
        }
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("(hidden)")
    }
}
