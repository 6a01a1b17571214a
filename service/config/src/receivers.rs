//! The `receivers` of the `alarms` section.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;
use weir_formats::{
    read_bytes,
    yaml::{Text, Words},
};
use weir_model::{input::Invalid, invalid, units::Nanos};
use weir_paging::{Credentials, Kind, Receiver};

use crate::credentials::Secret;

/// Secrets and the URLs of chats are never logged. `HTTPS_PROXY` and `NO_PROXY` are honoured.
///
/// | `kind` | Needs | Pause between requests | Notes |
/// |---|---|---|---|
/// | `alertmanager` | `url` | none | List each member of a cluster. The labels are `alertname`, `severity`, `source`, `key`, `site`, `device` and `port` |
/// | `pagerduty` | `key` | 0.55 s | `dedup_key` is `NAME/KEY`. An alarm that gets worse is closed and opened again, since a repeat wakes nobody |
/// | `jira` | `key` | 0.2 s | Likewise. `critical` is P1, `warning` P3 and `info` P5. A request that Jira accepts and then fails is repeated |
/// | `slack` | `url` | 1 s | |
/// | `teams` | `url` | 1 s; after 50 in a row, 75 s | A workflow can fail after it accepts, so do not page by it alone |
/// | `feishu` | `url` | 0.65 s | Lark too |
/// | `dingtalk` | `url` | 3.6 s | Every message begins `[Weir]`, for a robot that demands a keyword |
/// | `wecom` | `url` | 3.6 s | |
/// | `webhook` | `url`, `secret` | none | Standard Webhooks. The body has `type`, `timestamp` and `data` |
/// | `email` | `url`, `from`, `to` | 1 s | It gets the text that a chat would |
///
/// Chats get plain text, cut to their limit, in which nothing pings anyone. More than three waiting messages go as one
/// digest. Give each chat's URL to one receiver only, since each paces itself.
///
/// A webhook's types are `alarm.firing`, `alarm.acknowledged`, `alarm.resolved`, `heartbeat` and `report`. An alarm's
/// data is its finding, with `id`, `link`, `source`, `opened`, `affected_ports` and `acknowledged`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listed {
    /// For routes and schedules. One that is removed or renamed loses its queue, and a new one is told of all that is
    /// open.
    pub(crate) name: String,
    /// One of those above.
    #[schemars(with = "String")]
    pub(crate) kind: Kind,
    /// A secret for a chat. For PagerDuty and Jira, that of another region or of Opsgenie. For email, `smtps://` is TLS
    /// on port 465, and `smtp://` is STARTTLS on port 587 with a login and on 25 without. STARTTLS is demanded if there
    /// is a `ca`, or a login to another machine.
    #[schemars(with = "String")]
    url: Option<Address>,
    /// A secret: PagerDuty's integration key, or Jira's API key.
    key: Option<Secret>,
    /// A secret that signs messages to Feishu, DingTalk or a webhook. Make a webhook's with `echo whsec_$(openssl rand
    /// -base64 32)`.
    secret: Option<Secret>,
    /// A webhook's earlier secret, while you rotate.
    old_secret: Option<Secret>,
    /// A secret, for Alertmanager.
    token: Option<Secret>,
    /// For Alertmanager or email.
    username: Option<String>,
    /// A secret, with `username`.
    password: Option<Secret>,
    /// A file of authorities to trust.
    ca: Option<PathBuf>,
    /// How often Alertmanager is told again of open alarms. They end four times as far ahead, so they resolve there if
    /// Weir stays down. Default: `1m`.
    resend: Option<Text<Nanos>>,
    /// The sender of email.
    from: Option<String>,
    /// The recipients of email.
    to: Option<Words>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`url` is a URL, or {file: PATH} or {env: NAME}")]
enum Address {
    Plain(String),
    Secret(Secret),
}

impl Listed {
    /// Checks all but the secrets.
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        let kind = self.kind;
        let (needed, optional): (&[&str], &[&str]) = match kind {
            Kind::Alertmanager => (&["url"], &["token", "username", "password", "resend"]),
            Kind::PagerDuty | Kind::Jira => (&["key"], &["url"]),
            Kind::Slack | Kind::Teams | Kind::WeCom => (&["url"], &[]),
            Kind::Feishu | Kind::DingTalk => (&["url"], &["secret"]),
            Kind::Webhook => (&["url", "secret"], &["old_secret"]),
            Kind::Email => (&["url", "from", "to"], &["username", "password"]),
        };
        for (key, is_given) in [
            ("url", self.url.is_some()),
            ("key", self.key.is_some()),
            ("secret", self.secret.is_some()),
            ("old_secret", self.old_secret.is_some()),
            ("token", self.token.is_some()),
            ("username", self.username.is_some()),
            ("password", self.password.is_some()),
            ("resend", self.resend.is_some()),
            ("from", self.from.is_some()),
            ("to", self.to.is_some()),
        ] {
            if !is_given && needed.contains(&key) {
                return Err(invalid!("a receiver of the kind {kind} needs `{key}`"));
            }
            if is_given && !needed.contains(&key) && !optional.contains(&key) {
                return Err(invalid!("a receiver of the kind {kind} has no `{key}`: remove it"));
            }
        }
        if self.username.is_some() != self.password.is_some()
            || (self.username.is_some() && self.token.is_some())
        {
            return Err("give a `username` and a `password`, or a `token` alone".into());
        }
        let usable = Nanos::millis(500)..=Nanos::seconds(3600);
        if self.resend.is_some_and(|Text(resend)| !usable.contains(&resend)) {
            return Err("`resend` must be from 500ms to 1h".into());
        }
        match &self.url {
            Some(Address::Plain(url)) if kind.is_chat() || url.contains(['@', '?']) => {
                Err("this `url` is a secret: write {file: PATH} or {env: NAME}".into())
            }
            _ => Ok(()),
        }
    }

    /// Reads its secrets.
    pub(crate) fn connect(&self, folder: &Path) -> Result<Receiver, Invalid> {
        let read = |secret: &Secret| match secret.read(folder)? {
            text if text.trim().is_empty() => Err(Invalid::from("one of its secrets is empty")),
            text => Ok(text),
        };
        // A key or a token cannot hold a space, as a password can.
        let read_word = |secret: &Secret| read(secret).map(|text| text.trim_ascii().to_owned());
        let url = match &self.url {
            Some(Address::Plain(url)) => url.clone(),
            Some(Address::Secret(secret)) => read(secret)?,
            None => self.kind.default_url().unwrap_or_default().to_owned(),
        };
        let authorities = self.ca.as_ref().map(|file| read_bytes(&folder.join(file)));
        let credentials = Credentials {
            key: self.key.as_ref().or(self.token.as_ref()).map(read_word).transpose()?,
            secrets: self
                .secret
                .iter()
                .chain(&self.old_secret)
                .map(read_word)
                .collect::<Result<_, _>>()?,
            login: self.username.clone().zip(self.password.as_ref().map(read).transpose()?),
            authorities: authorities.transpose().map_err(|error| error.to_string())?,
        };
        let mut receiver = Receiver::new(&self.name, self.kind, &url, credentials)?;
        receiver.resend = self.resend.map_or(receiver.resend, |Text(given)| Duration::from(given));
        match self.from.as_ref().zip(self.to.as_ref()) {
            Some((from, Words(to))) => receiver.with_addresses(from, to),
            None => Ok(receiver),
        }
    }
}
