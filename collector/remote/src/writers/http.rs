//! JSON over HTTPS, with Basic authentication.

use std::time::Duration;

use reqwest::{Client, Method, Url, redirect::Policy};
use serde_json::Value;
use tokio::sync::OnceCell;
use weir_model::fleet::DeviceError;

use super::Access;
use crate::tls::Security;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 16 << 20;

pub(super) struct Http {
    access: Access,
    /// What messages call it.
    name: &'static str,
    client: OnceCell<Client>,
}

impl Http {
    pub(super) fn new(access: &Access, name: &'static str) -> Self {
        Self { access: access.clone(), name, client: OnceCell::new() }
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<Value, DeviceError> {
        let failed = |error: reqwest::Error| {
            self.error(DeviceError::caused("no answer", &error.without_url()))
        };
        let mut request = self
            .client
            .get_or_try_init(async || self.open())
            .await?
            .request(method, self.url(path)?)
            .query(query);
        if let Some(login) = &self.access.login {
            request = request.basic_auth(&login.username, Some(&login.password));
        }
        if let Some(body) = body {
            request = request.json(&body);
        }
        let (mut reply, mut bytes) = (request.send().await.map_err(failed)?, Vec::new());
        while let Some(chunk) = reply.chunk().await.map_err(failed)? {
            bytes.extend(chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                return Err(
                    self.error(format!("an answer may have at most {MAX_REPLY_BYTES} bytes"))
                );
            }
        }
        if !reply.status().is_success() {
            return Err(self.error(format!(
                "{}: {}",
                reply.status(),
                String::from_utf8_lossy(&bytes)
            )));
        }
        serde_json::from_slice(&bytes)
            .map_err(|error| self.error(format!("its answer is not JSON: {error}")))
    }

    /// A device may quote what it was sent.
    pub(super) fn error(&self, why: impl ToString) -> DeviceError {
        let password = self
            .access
            .login
            .as_ref()
            .map(|login| login.password.as_str())
            .filter(|password| !password.is_empty());
        let why = password
            .map_or(why.to_string(), |password| why.to_string().replace(password, "[redacted]"));
        DeviceError(format!("{} at {}: {why:.400}", self.name, self.access.host))
    }

    fn url(&self, path: &[&str]) -> Result<Url, DeviceError> {
        let Access { host, port, security, .. } = &self.access;
        let scheme = if *security == Security::Plaintext { "http" } else { "https" };
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        let mut url =
            Url::parse(&format!("{scheme}://{host}:{port}")).map_err(|error| self.error(error))?;
        url.path_segments_mut().map_err(|()| self.error("not an address"))?.extend(path);
        Ok(url)
    }

    fn open(&self) -> Result<Client, DeviceError> {
        let builder = Client::builder()
            .connect_timeout(Duration::from_secs(5))
            .timeout(TIMEOUT)
            .redirect(Policy::none())
            .no_proxy();
        let builder = match &self.access.security {
            Security::Plaintext => builder.tls_certs_only([]),
            Security::Tls(tls) => builder.tls_backend_preconfigured(tls.client_config()?),
        };
        builder.build().map_err(|error| self.error(DeviceError::caused("TLS", &error)))
    }
}
