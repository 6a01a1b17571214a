//! Reaching NATS, and logging in.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use async_nats::{Client, ConnectOptions, jetstream};
use backon::{ConstantBuilder, Retryable};
use tokio::time::timeout;
use url::Url;
use weir_formats::read_text;
use weir_model::input::Invalid;

use crate::{NatsError, queues::Queues};

const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Access {
    /// Those of one cluster.
    pub urls: Vec<String>,
    pub ca: Option<PathBuf>,
    /// The text of a `.creds` file, a token, or the password of `user`.
    pub secret: Option<String>,
    pub user: Option<String>,
}

/// It connects again by itself, for as long as it takes.
#[derive(Clone)]
pub struct Nats {
    pub(crate) client: Client,
    pub(crate) jetstream: jetstream::Context,
}

impl Access {
    /// The message never repeats a URL, which might hold a password.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.urls.is_empty() || (self.user.is_some() && self.secret.is_none()) {
            return Err("NATS needs an address, and a user needs a secret".into());
        }
        for url in &self.urls {
            let url =
                Url::parse(url).ok().filter(|url| matches!(url.scheme(), "nats" | "tls")).ok_or(
                    "the address of NATS takes tls://HOST:PORT, or on loopback nats://HOST:PORT",
                )?;
            let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
            if !url.username().is_empty() || url.password().is_some() {
                return Err("a URL can be seen by other users: give --nats-secret and --nats-user, or in weir.yaml `secret` and `user`".into());
            } else if url.scheme() == "nats"
                && host != "localhost"
                && !host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
            {
                return Err("NATS on another machine needs tls://".into());
            }
        }
        self.options().map(drop).map_err(Invalid)
    }

    /// It also makes the queues, so that a lack of JetStream or of rights shows at once.
    pub async fn connect(&self) -> Result<Nats, NatsError> {
        self.check().map_err(String::from)?;
        let at = self.urls.join(", ");
        let client = self
            .options()?
            .connect(&self.urls)
            .await
            .map_err(|error| format!("NATS at {at}: {error}"))?;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(TIMEOUT);
        let nats = Nats { client, jetstream };
        // Of two processes that make the same queue at once, NATS can refuse one.
        let retries =
            ConstantBuilder::new().with_delay(Duration::from_millis(200)).with_max_times(25);
        let opened = (|| Queues::open(&nats.jetstream)).retry(retries);
        let opened = timeout(2 * TIMEOUT, opened).await.unwrap_or_else(|error| Err(error.into()));
        opened.map_err(|error| {
            NatsError(format!(
                "NATS at {at} needs JetStream (`nats-server -js`), and leave to use it: {error}"
            ))
        })?;
        Ok(nats)
    }

    fn options(&self) -> Result<ConnectOptions, String> {
        let mut options = ConnectOptions::new()
            .name("weir")
            .connection_timeout(TIMEOUT)
            .require_tls(self.urls.iter().any(|url| url.starts_with("tls:")));
        if let Some(file) = &self.ca {
            options = read_text(file)
                .map(|_| options.add_root_certificates(file.clone()))
                .map_err(|error| error.to_string())?;
        }
        let Some(secret) = &self.secret else { return Ok(options) };
        match (secret.trim_ascii().to_owned(), &self.user) {
            (_, Some(user)) => Ok(options.user_and_password(user.clone(), secret.clone())),
            (text, None) if text.contains("BEGIN NATS USER JWT") => options
                .credentials(&format!("{text}\n"))
                .map_err(|_| "the secret is not a whole .creds file".to_owned()),
            (token, None) => Ok(options.token(token)),
        }
    }
}
