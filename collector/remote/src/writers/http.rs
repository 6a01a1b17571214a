//! JSON over HTTPS, with Basic authentication.

use std::time::Duration;

use reqwest::{
    Client, Method, StatusCode, Url,
    header::{ACCEPT, CONTENT_TYPE},
    redirect::Policy,
};
use serde_json::Value;
use tokio::sync::OnceCell;
use weir_model::fleet::DeviceError;

use super::{Access, Api};
use crate::tls::{self, Security};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 16 << 20;
const YANG_JSON: &str = "application/yang-data+json";

pub(super) struct Http {
    access: Access,
    client: OnceCell<Client>,
}

impl Http {
    pub(super) fn new(access: Access) -> Self {
        Self { access, client: OnceCell::new() }
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<Value, DeviceError> {
        let failed = |error: reqwest::Error| {
            let DeviceError(why) = DeviceError::caused("no answer", &error.without_url());
            let DeviceError(text) = self.error(&why);
            DeviceError(
                tls::advice(&why).map_or(text.clone(), |advice| format!("{text}; {advice}")),
            )
        };
        let mut request = self
            .client
            .get_or_try_init(async || self.open())
            .await?
            .request(method, self.url(path)?)
            .query(query);
        if let Some(login) = self.access.login() {
            request = request.basic_auth(&login.username, Some(&login.password));
        }
        if self.access.api == Api::DellRestconf {
            request = request.header(ACCEPT, YANG_JSON).header(CONTENT_TYPE, YANG_JSON);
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
        if reply.status() == StatusCode::NO_CONTENT {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&bytes)
            .map_err(|error| self.error(format!("its answer is not JSON: {error}")))
    }

    pub(super) fn error(&self, why: impl ToString) -> DeviceError {
        self.access.error(why)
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
