//! The other end of the API, for commands that are given `--server`.

use std::{path::Path, time::Duration};

use reqwest::{Certificate, Method, RequestBuilder, header::HeaderMap, redirect::Policy};
use serde::de::DeserializeOwned;
use url::Url;
use weir_formats::{read_bytes, read_text};
use weir_model::{fleet::DeviceError, history::Answer};

use crate::{
    fabric::HistoryParams,
    failure::Failure,
    plans::{ProgressLine, WriteOutcome, WriteParams},
    route::Route,
    routes::GetHistory,
};

/// The longest that a read may take, and the largest answer.
const FOR_COMMANDS: (Duration, usize) = (Duration::from_mins(5), 2 << 30);
const FOR_PEERS: (Duration, usize) = (Duration::from_mins(1), 32 << 20);

pub const DAMAGED_HEADER: &str = "weir-damaged";

pub struct Client {
    limits: (Duration, usize),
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
            token_file.map(read_text).transpose()?.map(|file| file.text().trim().to_owned());
        Ok(Self {
            http: builder
                .build()
                .map_err(|error| Failure::incomplete(DeviceError::caused("TLS", &error)))?,
            server,
            token,
            limits: FOR_COMMANDS,
        })
    }

    pub fn for_peer(server: Url, token: &str, ca: Option<&Path>) -> Result<Self, Failure> {
        Ok(Self {
            token: Some(token.trim().to_owned()),
            limits: FOR_PEERS,
            ..Self::new(server, None, ca)?
        })
    }

    pub async fn call<R: Route<Response: DeserializeOwned>>(
        &self,
        params: R::Params,
        body: &R::Body,
    ) -> Result<R::Response, Failure> {
        self.parse(&self.send::<R>(params, body, None).await?.0)
    }

    pub async fn history(&self, params: HistoryParams) -> Result<Answer, Failure> {
        let (text, headers) = self.send::<GetHistory>(params, &(), None).await?;
        let damaged = headers.get_all(DAMAGED_HEADER).iter().filter_map(|name| name.to_str().ok());
        Ok(Answer {
            snapshots: text.lines().map(|line| self.parse(line)).collect::<Result<_, _>>()?,
            damaged: damaged.map(str::to_owned).collect(),
        })
    }

    /// Applies, tries or rolls back a plan, and passes on the server's lines of progress.
    pub async fn write<R: Route<Params = WriteParams, Body = ()>>(
        &self,
        params: WriteParams,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<WriteOutcome, Failure> {
        let params = WriteParams { progress: true, ..params };
        let (last, _) = self.send::<R>(params, &(), Some(progress)).await?;
        serde_json::from_str::<Failure>(&last).map_or_else(|_| self.parse(&last), Err)
    }

    fn request<R: Route>(&self, params: R::Params) -> RequestBuilder {
        let (mut url, mut query) = (self.server.clone(), serde_json::json!(params));
        if let Some((mut path, query)) = url.path_segments_mut().ok().zip(query.as_object_mut()) {
            let id =
                R::PATH.contains("{id}").then(|| query.remove("id")).flatten().unwrap_or_default();
            let fill =
                |segment| if segment == "{id}" { id.as_str().unwrap_or_default() } else { segment };
            path.pop_if_empty().extend(R::PATH.split('/').skip(1).map(fill));
            query.retain(|_, value| !value.is_null());
        }
        self.http.request(R::METHOD, url).query(&query)
    }

    async fn send<R: Route>(
        &self,
        params: R::Params,
        body: &R::Body,
        mut progress: Option<&(dyn Fn(&str) + Sync)>,
    ) -> Result<(String, HeaderMap), Failure> {
        let (mut request, (timeout, max_bytes)) = (self.request::<R>(params), self.limits);
        request = if let Some(token) = &self.token { request.bearer_auth(token) } else { request };
        // A write takes as long as it takes. A read must not hang a script.
        request =
            if R::METHOD == Method::GET { request.timeout(timeout) } else { request.json(body) };
        let unreachable = |error: reqwest::Error| {
            Failure::incomplete(DeviceError::caused(&self.server, &error.without_url()))
        };
        let (mut response, mut bytes) = (request.send().await.map_err(unreachable)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if bytes.len() + chunk.len() > max_bytes {
                return Err(Failure::incomplete(format!(
                    "{}: its answer is over the limit of {} MiB",
                    self.server,
                    max_bytes >> 20
                )));
            }
            bytes.extend_from_slice(&chunk);
            while let Some(report) = progress.filter(|_| chunk.contains(&b'\n'))
                && let Some(end) = bytes.iter().position(|&byte| byte == b'\n')
            {
                match serde_json::from_slice::<ProgressLine>(&bytes[..end]) {
                    Ok(note) => {
                        report(&note.progress);
                        bytes.drain(..=end);
                    }
                    Err(_) => progress = None,
                }
            }
        }
        let status = response.status();
        let text = String::from_utf8(bytes)
            .map_err(|_| Failure::incomplete(format!("{}: its answer is not text", self.server)))?;
        if status.is_success() {
            return Ok((text, response.headers().clone()));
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
