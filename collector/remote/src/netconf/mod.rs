//! A NETCONF session (RFC 6241) over SSH.

mod framing;
mod ssh;
mod xml;

use std::{io, path::Path, time::Duration};

use tokio::{io::AsyncWriteExt, time::timeout};

pub use self::ssh::SshLogin;
pub(crate) use self::{framing::Framing, xml::Element};
use self::{ssh::Ssh, xml::XmlError};

const NAMESPACE: &str = "urn:ietf:params:xml:ns:netconf:base:1.0";
const CAPABILITIES: &str = "urn:ietf:params:netconf:";
const GREETING_TIMEOUT: Duration = Duration::from_secs(20);
/// A commit of a large configuration is slow.
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub(crate) enum NetconfError {
    #[error("OpenSSH's `ssh` cannot be run: {0}")]
    NoSsh(io::Error),
    #[error("{0}. {1}")]
    Lost(io::Error, String),
    #[error("no answer in {0:?}")]
    Late(Duration),
    #[error("its answer is not XML: {0}")]
    Malformed(#[from] XmlError),
    #[error("it answered another request than ours")]
    OutOfTurn,
    /// The switch's own words.
    #[error("{0}")]
    Refused(String),
}

/// The switch releases its locks, and discards what was edited under them, when it ends.
pub(crate) struct Session {
    ssh: Ssh,
    framing: Framing,
    capabilities: Vec<String>,
    last_id: u64,
}

impl Session {
    pub(crate) async fn open(
        host: &str,
        port: u16,
        login: &SshLogin,
        known_hosts: Option<&Path>,
    ) -> Result<Self, NetconfError> {
        let ssh = Ssh::start(host, port, login, known_hosts).map_err(NetconfError::NoSsh)?;
        let mut session =
            Self { ssh, framing: Framing::EndMarker, capabilities: Vec::new(), last_id: 0 };
        let ours = format!(
            "<hello xmlns=\"{NAMESPACE}\"><capabilities><capability>{CAPABILITIES}base:1.0</capability>\
             <capability>{CAPABILITIES}base:1.1</capability></capabilities></hello>"
        );
        let theirs = session.exchange(&ours, GREETING_TIMEOUT).await?;
        let offered = theirs.all("capabilities/capability").into_iter();
        session.capabilities = offered
            .filter_map(|capability| capability.text().strip_prefix(CAPABILITIES))
            .map(str::to_owned)
            .collect();
        if session.offers("base:1.1") {
            session.framing = Framing::Chunked;
        }
        Ok(session)
    }

    /// Such as `capability:candidate:1.0`.
    pub(crate) fn offers(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|offered| offered == capability)
    }

    /// NETCONF's own elements have the prefix `nc`, and there is no default namespace. Warnings are passed over.
    pub(crate) async fn call(&mut self, operation: &str) -> Result<Element, NetconfError> {
        self.last_id += 1;
        let id = self.last_id.to_string();
        let request =
            format!("<nc:rpc xmlns:nc=\"{NAMESPACE}\" message-id=\"{id}\">{operation}</nc:rpc>");
        let reply = self.exchange(&request, TIMEOUT).await?;
        let errors = reply.descendants("rpc-error").into_iter();
        let errors: Vec<_> = errors
            .filter(|error| error.text_at("error-severity") != Some("warning"))
            .map(|error| error.text_at("error-message").or(error.text_at("error-tag")))
            .map(|message| message.unwrap_or("an error").split_whitespace().collect::<Vec<_>>())
            .map(|words| words.join(" "))
            .collect();
        if !errors.is_empty() {
            Err(NetconfError::Refused(errors.join("; ")))
        } else if reply.attribute("message-id") != Some(&id) {
            Err(NetconfError::OutOfTurn)
        } else {
            Ok(reply)
        }
    }

    /// Waits for the switch, so that the next session finds the locks free.
    pub(crate) async fn close(mut self) {
        let _ = timeout(Duration::from_secs(5), self.call("<nc:close-session/>")).await;
    }

    async fn exchange(&mut self, message: &str, limit: Duration) -> Result<Element, NetconfError> {
        let exchange = async {
            self.ssh.stream.write_all(self.framing.frame(message).as_bytes()).await?;
            self.framing.read(&mut self.ssh.stream).await
        };
        match timeout(limit, exchange).await.map_err(|_| NetconfError::Late(limit))? {
            Ok(reply) => Ok(Element::parse(&reply)?),
            Err(error) => Err(NetconfError::Lost(error, self.ssh.complaint().await)),
        }
    }
}
