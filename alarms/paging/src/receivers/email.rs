//! Plain text, through an SMTP relay.

use lettre::{
    AsyncSmtpTransport, AsyncTransport, Tokio1Executor,
    address::Envelope,
    message::{Mailbox, header::ContentType},
    transport::smtp::{
        self,
        client::{Certificate, CertificateStore, Tls, TlsParameters},
    },
};
use tokio::time::timeout;
use url::Url;
use weir_model::fleet::DeviceError;

use super::{Again, Credentials, Refusal, TIMEOUT, is_local};
use crate::text::{cut, hash, line};

const MAX_RECIPIENTS: usize = 50;
const MAX_BODY_BYTES: usize = 60_000;

pub(super) struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    to: Vec<Mailbox>,
}

impl Mailer {
    pub(super) fn new(
        url: &Url,
        credentials: &Credentials,
        from: &str,
        to: &[String],
    ) -> Result<Self, String> {
        let mailbox =
            |text: &str| text.parse().map_err(|_| format!("{text:.80?} is not an email address"));
        if !(1..=MAX_RECIPIENTS).contains(&to.len()) {
            return Err(format!("`to` must have 1 to {MAX_RECIPIENTS} addresses"));
        }
        let host = url.host_str().ok_or("its `url` names no host")?.trim_matches(['[', ']']);
        let tls =
            || parameters(host, credentials).map_err(|error| DeviceError::caused("TLS", &error).0);
        let (port, tls) = match (url.scheme(), &credentials.login) {
            ("smtps", _) => (465, Tls::Wrapper(tls()?)),
            // A relay on this machine usually has a certificate that nobody signed.
            _ if is_local(url) && credentials.authorities.is_none() => (25, Tls::None),
            (_, Some(_)) => (587, Tls::Required(tls()?)),
            _ if credentials.authorities.is_some() => (25, Tls::Required(tls()?)),
            _ => (25, Tls::Opportunistic(tls()?)),
        };
        let mut builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(host)
            .port(url.port().unwrap_or(port))
            .tls(tls);
        if let Some(login) = credentials.login.clone() {
            builder = builder.credentials(login.into());
        }
        let to = to.iter().map(|text| mailbox(text)).collect::<Result<_, _>>()?;
        Ok(Self { transport: builder.build(), from: mailbox(from)?, to })
    }

    /// The first line is the subject. A repeat has the same `Message-ID`, so that mailboxes drop it.
    pub(super) async fn send(&self, id: i64, text: &str) -> Result<(), Refusal> {
        let unfit =
            |error: lettre::error::Error| Refusal { why: error.to_string(), again: Again::NotThis };
        let message = self
            .to
            .iter()
            .cloned()
            .fold(lettre::Message::builder(), |message, to| message.to(to))
            .from(self.from.clone())
            .message_id(Some(format!("<{id}.{}@{}>", hash(text, 16), self.from.email.domain())))
            .subject(line(text.lines().next().unwrap_or_default(), 200))
            .header(ContentType::TEXT_PLAIN)
            .body(cut(text, MAX_BODY_BYTES))
            .map_err(unfit)?
            .formatted();
        // One at a time, since a relay's refusal of one address would end the message for all.
        let mut worst: Option<Refusal> = None;
        for to in &self.to {
            let envelope = Envelope::new(Some(self.from.email.clone()), vec![to.email.clone()])
                .map_err(unfit)?;
            match timeout(TIMEOUT, self.transport.send_raw(&envelope, &message)).await {
                Ok(Ok(_)) => {}
                Ok(Err(error))
                    if worst.as_ref().is_none_or(|worst| worst.again == Again::NotThis) =>
                {
                    worst = Some(refusal(&error))
                }
                Ok(Err(_)) => {}
                Err(_) => {
                    return Err(Refusal {
                        why: format!("no answer within {TIMEOUT:?}"),
                        again: Again::Soon,
                    });
                }
            }
        }
        worst.map_or(Ok(()), Err)
    }
}

fn parameters(host: &str, credentials: &Credentials) -> Result<TlsParameters, smtp::Error> {
    let builder = TlsParameters::builder(host.to_owned());
    match &credentials.authorities {
        Some(pem) => builder
            .certificate_store(CertificateStore::None)
            .add_root_certificate(Certificate::from_pem(pem)?),
        None => builder,
    }
    .build_rustls()
}

/// By RFC 5321, 550 to 553 refuse the mailbox or the message. Other errors may pass, or be mended at the relay.
fn refusal(error: &smtp::Error) -> Refusal {
    let is_final = error.status().is_some_and(|code| (550..=553).contains(&u16::from(code)));
    Refusal {
        why: format!("the relay did not take it: {error}"),
        again: if is_final { Again::NotThis } else { Again::Soon },
    }
}
