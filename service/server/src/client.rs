//! The other end of the API, for commands that are given `--server`.

use std::{path::Path, time::Duration};

use reqwest::{Certificate, Method, redirect::Policy};
use serde::{Serialize, de::DeserializeOwned};
use url::Url;
use weir_model::{
    fleet::DeviceError,
    input::{Source, read_bytes},
};

use crate::Failure;

pub struct Client {
    http: reqwest::Client,
    server: Url,
    token: Option<String>,
}

impl Client {
    pub fn new(server: Url, token_file: Option<&Path>, ca: Option<&Path>) -> Result<Self, Failure> {
        let mut builder = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(10))
            .redirect(Policy::none())
            .no_proxy();
        if let Some(file) = ca {
            let authorities = Certificate::from_pem_bundle(&read_bytes(file)?)
                .map_err(|error| Failure::usage(DeviceError::caused(file.display(), &error)))?;
            builder = builder.tls_certs_only(authorities);
        } else if server.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let token =
            token_file.map(Source::read).transpose()?.map(|file| file.text().trim().to_owned());
        Ok(Self {
            http: builder
                .build()
                .map_err(|error| Failure::incomplete(DeviceError::caused("TLS", &error)))?,
            server,
            token,
        })
    }

    /// `route` is what follows `/api/v1/`.
    pub async fn get<T: DeserializeOwned>(
        &self,
        route: &[&str],
        query: &impl Serialize,
    ) -> Result<T, Failure> {
        self.parse(&self.call(Method::GET, route, query, None::<&()>).await?)
    }

    /// For an answer with a JSON value on each line.
    pub async fn get_lines<T: DeserializeOwned>(
        &self,
        route: &[&str],
        query: &impl Serialize,
    ) -> Result<Vec<T>, Failure> {
        self.call(Method::GET, route, query, None::<&()>)
            .await?
            .lines()
            .map(|line| self.parse(line))
            .collect()
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        route: &[&str],
        query: &impl Serialize,
        body: &impl Serialize,
    ) -> Result<T, Failure> {
        self.parse(&self.call(Method::POST, route, query, Some(body)).await?)
    }

    async fn call(
        &self,
        method: Method,
        route: &[&str],
        query: &impl Serialize,
        body: Option<&impl Serialize>,
    ) -> Result<String, Failure> {
        let mut url = self.server.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["api", "v1"]).extend(route);
        }
        let mut request = self.http.request(method, url).query(query);
        request = if let Some(token) = &self.token { request.bearer_auth(token) } else { request };
        // A write takes as long as it takes. A read must not hang a script.
        request = if let Some(body) = body {
            request.json(body)
        } else {
            request.timeout(Duration::from_secs(300))
        };
        let unreachable = |error: reqwest::Error| {
            Failure::incomplete(DeviceError::caused(&self.server, &error.without_url()))
        };
        let response = request.send().await.map_err(unreachable)?;
        let (status, text) = (response.status(), response.text().await.map_err(unreachable)?);
        if status.is_success() {
            return Ok(text);
        }
        Err(serde_json::from_str(&text).unwrap_or_else(|_| {
            Failure::incomplete(format!("{}: {status}: {text:.200}", self.server))
        }))
    }

    fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T, Failure> {
        serde_json::from_str(text).map_err(|error| {
            Failure::incomplete(format!("{}: its answer is not Weir's: {error}", self.server))
        })
    }
}
