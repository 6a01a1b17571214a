//! The `receivers` of the `alarms` section.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use weir_formats::{
    read_bytes,
    yaml::{Text, Words},
};
use weir_model::{input::Invalid, invalid, units::Nanos};
use weir_paging::{Credentials, Kind, Receiver};

use crate::credentials::Secret;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    url: Option<Address>,
    key: Option<Secret>,
    secret: Option<Secret>,
    old_secret: Option<Secret>,
    token: Option<Secret>,
    username: Option<String>,
    password: Option<Secret>,
    ca: Option<PathBuf>,
    resend: Option<Text<Nanos>>,
    from: Option<String>,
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
