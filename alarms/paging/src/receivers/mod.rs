//! The services that alarms go to. Each has a module that puts messages in its form.

mod alertmanager;
mod answers;
mod chat;
mod email;
mod jira;
mod pagerduty;
mod signing;
mod webhook;
mod words;

use std::{net::IpAddr, time::Duration};

use reqwest::{Certificate, Client, RequestBuilder, redirect::Policy};
use serde::Deserialize;
use url::Url;
use weir_model::{
    finding::{Check, Finding, Severity},
    fleet::DeviceError,
    input::Invalid,
    units::Timestamp,
};

pub(crate) use self::answers::{Again, Refusal};
use crate::{Alarm, Event, Message, text::line};

const TIMEOUT: Duration = Duration::from_secs(20);
/// With more than this waiting, a chat gets them as one digest.
const TOLD_SINGLY: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Alertmanager,
    PagerDuty,
    Jira,
    Slack,
    Teams,
    Feishu,
    DingTalk,
    WeCom,
    Webhook,
    Email,
}

pub struct Receiver {
    pub name: String,
    pub kind: Kind,
    /// Where people find the server's console.
    pub link: Option<Url>,
    /// How often Alertmanager is told again of what is open.
    pub resend: Duration,
    url: Url,
    credentials: Credentials,
    client: Client,
    mailer: Option<email::Mailer>,
}

#[derive(Default)]
pub struct Credentials {
    /// PagerDuty's routing key, Jira's API key, or Alertmanager's bearer token.
    pub key: Option<String>,
    /// What messages are signed with. A webhook has two while one replaces the other.
    pub secrets: Vec<String>,
    /// Alertmanager's or the mail relay's user and password.
    pub login: Option<(String, String)>,
    /// Certificates to trust in place of the system's, as PEM.
    pub authorities: Option<Vec<u8>>,
}

impl Kind {
    pub fn default_url(self) -> Option<&'static str> {
        match self {
            Self::PagerDuty => Some("https://events.pagerduty.com"),
            Self::Jira => Some("https://api.atlassian.com/jsm/ops/integration"),
            _ => None,
        }
    }

    pub fn is_chat(self) -> bool {
        matches!(self, Self::Slack | Self::Teams | Self::Feishu | Self::DingTalk | Self::WeCom)
    }

    /// Whether it can be sent heartbeats. At other kinds, one would be an incident that never ends.
    pub fn takes_heartbeats(self) -> bool {
        !matches!(self, Self::PagerDuty | Self::Jira)
    }

    /// Whether it can be sent reports. At other kinds, one would page someone.
    pub fn takes_reports(self) -> bool {
        !matches!(self, Self::Alertmanager | Self::Jira)
    }

    /// The pause after each request. It keeps under the service's limit, with room for a test.
    pub(crate) fn spacing(self) -> Duration {
        Duration::from_millis(match self {
            Self::Alertmanager | Self::Webhook => 0,
            Self::Jira => 200,
            Self::PagerDuty => 550,
            Self::Feishu => 650,
            Self::Slack | Self::Teams | Self::Email => 1000,
            Self::DingTalk | Self::WeCom => 3600,
        })
    }

    /// A service's hourly quota: how many messages may go at once, and the pause after those.
    pub(crate) fn quota(self) -> Option<(u32, Duration)> {
        // Teams' connectors take 100 in an hour, and 150 in two.
        (self == Self::Teams).then_some((50, Duration::from_secs(75)))
    }

    /// Chooses, from the messages that are ready, those for the next request.
    pub(crate) fn batch(self, mut ready: Vec<&Message>) -> Vec<Message> {
        let is_of_an_alarm = |message: &&Message| message.event.alarm().is_some();
        if (self.is_chat() || self == Self::Email)
            && ready.iter().copied().filter(is_of_an_alarm).count() > TOLD_SINGLY
        {
            ready.retain(is_of_an_alarm);
        } else if self != Self::Alertmanager {
            ready.truncate(1);
        }
        ready.into_iter().cloned().collect()
    }
}

impl Receiver {
    /// No error repeats the URL or a secret.
    pub fn new(
        name: &str,
        kind: Kind,
        url: &str,
        credentials: Credentials,
    ) -> Result<Self, Invalid> {
        let [secure, plain] =
            if kind == Kind::Email { ["smtps", "smtp"] } else { ["https", "http"] };
        // Jira's documents give the URL with the path that Weir adds.
        let url = url
            .trim()
            .strip_suffix("/v2/alerts")
            .filter(|_| kind == Kind::Jira)
            .unwrap_or(url.trim());
        let url = Url::parse(url).ok().filter(|url| [secure, plain].contains(&url.scheme()));
        let url = url.ok_or_else(|| {
            format!("its `url` is not a URL that begins {secure}:// or {plain}://")
        })?;
        if credentials.key.as_ref().is_some_and(|key| !key.bytes().all(|b| b.is_ascii_graphic())) {
            return Err("its key must be one word of ASCII".into());
        }
        match kind {
            Kind::PagerDuty if credentials.key.as_ref().is_none_or(|key| key.len() != 32) => {
                return Err("its `key` must be an integration key of 32 characters".into());
            }
            Kind::Webhook
                if !credentials.secrets.iter().all(|s| signing::webhook_key(s).is_some()) =>
            {
                return Err("its secret must be `whsec_` and then 24 to 64 bytes in base64: make one with `echo whsec_$(openssl rand -base64 32)`".into());
            }
            _ => {}
        }
        let client = client(&url, credentials.authorities.as_deref())
            .map_err(|error| DeviceError::caused("TLS", &error).0)?;
        let resend = Duration::from_secs(60);
        Ok(Self {
            name: name.to_owned(),
            kind,
            link: None,
            resend,
            url,
            credentials,
            client,
            mailer: None,
        })
    }

    /// Completes a receiver of the kind `Email`.
    pub fn with_addresses(self, from: &str, to: &[String]) -> Result<Self, Invalid> {
        Ok(Self {
            mailer: Some(email::Mailer::new(&self.url, &self.credentials, from, to)?),
            ..self
        })
    }

    /// The keys of PagerDuty's rulesets and orchestrations begin with R, and take no change events.
    pub fn drops_reports(&self) -> bool {
        self.kind == Kind::PagerDuty
            && self.credentials.key.as_ref().is_some_and(|key| key.starts_with('R'))
    }

    /// Sends an alarm that says that it is a test, and then its resolve, past the outbox.
    pub async fn test(
        &self,
        source: &str,
        by: &str,
        severity: Severity,
    ) -> Result<(), DeviceError> {
        let now = Timestamp::now();
        let finding = Finding {
            key: format!("test/{}", now.as_millisecond()),
            summary: format!("This is a test by {by}. Nothing is wrong."),
            action: "Nothing.".to_owned(),
            ..Finding::new(Check::Unreachable, severity, "test", None, now)
        };
        let alarm = std::sync::Arc::new(Alarm::open(&finding, source, now));
        let trigger = Event::Trigger { alarm: alarm.clone(), replaces: None };
        let first = Message { id: now.as_microsecond(), time: now, event: trigger };
        self.post(std::slice::from_ref(&first)).await.map_err(|refusal| refusal.why)?;
        // A resolve would come before Alertmanager's `group_wait` was over. It ends by itself.
        if self.kind == Kind::Alertmanager {
            return Ok(());
        }
        tokio::time::sleep(self.kind.spacing()).await;
        let resolve = Event::Resolve { alarm, told: severity };
        let last = Message { id: first.id + 1, time: Timestamp::now(), event: resolve };
        self.post(&[last]).await.map_err(|refusal| refusal.why).map_err(DeviceError::from)
    }

    /// It is signed again at each attempt.
    pub(crate) async fn post(&self, batch: &[Message]) -> Result<(), Refusal> {
        // These two join a repeat to the open alert, and wake nobody for it.
        if let [Message { id, time, event: Event::Trigger { alarm, replaces: Some(told) } }] = batch
            && matches!(self.kind, Kind::PagerDuty | Kind::Jira)
        {
            let event = Event::Resolve { alarm: alarm.clone(), told: *told };
            // Whatever becomes of that, the worse news must go out.
            let _ = self.send(&[Message { id: *id, time: *time, event }]).await;
            tokio::time::sleep(self.kind.spacing()).await;
        }
        self.send(batch).await
    }

    /// The alarm's page in the console. A test has none, and gets the first page.
    fn link_to(&self, alarm: &Alarm) -> Option<String> {
        let mut link = self.link.clone()?;
        if words::class(alarm) != "test" {
            link.query_pairs_mut().clear().append_pair("alarm", &alarm.id);
        }
        Some(link.into())
    }

    async fn send(&self, batch: &[Message]) -> Result<(), Refusal> {
        let Some(first) = batch.first() else { return Ok(()) };
        let result = match &self.mailer {
            Some(mailer) => mailer.send(first.id, &words::text(batch, self)).await,
            None => self.send_by_http(first, batch).await,
        };
        result.map_err(|refusal| Refusal { why: self.redacted(&refusal.why), ..refusal })
    }

    async fn send_by_http(&self, first: &Message, batch: &[Message]) -> Result<(), Refusal> {
        let now = Timestamp::now();
        let request = match self.kind {
            Kind::Alertmanager => Some(alertmanager::request(self, batch, now)),
            Kind::PagerDuty => pagerduty::request(self, first),
            Kind::Jira => jira::request(self, first),
            Kind::Webhook => Some(webhook::request(self, first, now)),
            _ => Some(chat::request(self, &words::text(batch, self), now)),
        };
        let Some(request) = request else { return Ok(()) };
        let answer = answers::judge(self.kind, request.send().await, now).await?;
        if self.kind == Kind::Jira { jira::confirm(self, first, &answer).await } else { Ok(()) }
    }

    fn to(&self, path: &[&str], body: Vec<u8>) -> RequestBuilder {
        self.client.post(self.url_of(path)).header("content-type", "application/json").body(body)
    }

    /// `path` goes after the receiver's URL, unless that ends with it already.
    fn url_of(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        let is_whole = path.is_empty() || url.path().ends_with(&format!("/{}", path.join("/")));
        if !is_whole && let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    /// An answer may repeat any part of the request.
    fn redacted(&self, text: &str) -> String {
        const MIN_SECRET_LENGTH: usize = 8;
        let Credentials { key, secrets, login, .. } = &self.credentials;
        let query = self.url.query().unwrap_or_default().split(['&', '=']);
        let decoded: Vec<_> = self.url.query_pairs().map(|(_, value)| value).collect();
        let in_url = self.url.path().split('/').chain(query).chain(decoded.iter().map(|v| &**v));
        let given = key.iter().chain(secrets).chain(login.iter().map(|(_, password)| password));
        let hidden = [self.url.as_str()]
            .into_iter()
            .chain(in_url.filter(|part| part.len() >= MIN_SECRET_LENGTH))
            .chain(given.map(String::as_str).chain(self.url.password()))
            .filter(|secret| !secret.is_empty());
        line(&hidden.fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]")), 300)
    }
}

fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Proxies are those of the environment, but never for this machine.
fn client(url: &Url, authorities: Option<&[u8]>) -> reqwest::Result<Client> {
    let agent = concat!("weir/", env!("CARGO_PKG_VERSION"));
    let builder = Client::builder().timeout(TIMEOUT).redirect(Policy::none()).user_agent(agent);
    let builder = if is_local(url) { builder.no_proxy() } else { builder };
    match authorities {
        Some(pem) => builder.tls_certs_only(Certificate::from_pem_bundle(pem)?),
        None if url.scheme() != "https" => builder.tls_certs_only([]),
        None => builder,
    }
    .build()
}
