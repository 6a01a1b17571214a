//! The other end of the API, for commands that are given `--server`.

use std::{path::Path, time::Duration};

use reqwest::{Certificate, Method, header::HeaderMap, redirect::Policy};
use serde::{Serialize, de::DeserializeOwned};
use url::Url;
use weir_model::{
    fleet::DeviceError,
    history::Answer,
    input::{Source, read_bytes},
};

use crate::{Failure, writing::Note};

/// The longest that a read may take, and the largest answer.
const FOR_COMMANDS: (Duration, usize) = (Duration::from_mins(5), 2 << 30);
const FOR_PEERS: (Duration, usize) = (Duration::from_mins(1), 32 << 20);

pub(crate) const DAMAGED_HEADER: &str = "weir-damaged";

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
            token_file.map(Source::read).transpose()?.map(|file| file.text().trim().to_owned());
        Ok(Self {
            http: builder
                .build()
                .map_err(|error| Failure::incomplete(DeviceError::caused("TLS", &error)))?,
            server,
            token,
            limits: FOR_COMMANDS,
        })
    }

    pub(crate) fn for_peer(server: Url, token: &str, ca: Option<&Path>) -> Result<Self, Failure> {
        Ok(Self {
            token: Some(token.trim().to_owned()),
            limits: FOR_PEERS,
            ..Self::new(server, None, ca)?
        })
    }

    /// `route` is what follows `/api/v1/`.
    pub async fn get<T: DeserializeOwned>(
        &self,
        route: &[&str],
        query: &impl Serialize,
    ) -> Result<T, Failure> {
        self.parse(&self.call(Method::GET, route, query, None::<&()>, None).await?.0)
    }

    pub async fn history(&self, query: &impl Serialize) -> Result<Answer, Failure> {
        let (text, headers) =
            self.call(Method::GET, &["history"], query, None::<&()>, None).await?;
        let damaged = headers.get_all(DAMAGED_HEADER).iter().filter_map(|name| name.to_str().ok());
        Ok(Answer {
            snapshots: text.lines().map(|line| self.parse(line)).collect::<Result<_, _>>()?,
            damaged: damaged.map(str::to_owned).collect(),
        })
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        route: &[&str],
        query: &impl Serialize,
        body: &impl Serialize,
    ) -> Result<T, Failure> {
        self.parse(&self.call(Method::POST, route, query, Some(body), None).await?.0)
    }

    /// For an answer whose lines tell of progress, and end with the result or a failure.
    pub async fn post_with_progress<T: DeserializeOwned>(
        &self,
        route: &[&str],
        query: &impl Serialize,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<T, Failure> {
        let (last, _) = self.call(Method::POST, route, query, Some(&()), Some(progress)).await?;
        serde_json::from_str::<Failure>(&last).map_or_else(|_| self.parse(&last), Err)
    }

    async fn call(
        &self,
        method: Method,
        route: &[&str],
        query: &impl Serialize,
        body: Option<&impl Serialize>,
        mut progress: Option<&(dyn Fn(&str) + Sync)>,
    ) -> Result<(String, HeaderMap), Failure> {
        let (mut url, (patience, most_bytes)) = (self.server.clone(), self.limits);
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["api", "v1"]).extend(route);
        }
        let mut request = self.http.request(method, url).query(query);
        request = if let Some(token) = &self.token { request.bearer_auth(token) } else { request };
        // A write takes as long as it takes. A read must not hang a script.
        request =
            if let Some(body) = body { request.json(body) } else { request.timeout(patience) };
        let unreachable = |error: reqwest::Error| {
            Failure::incomplete(DeviceError::caused(&self.server, &error.without_url()))
        };
        let (mut response, mut bytes) = (request.send().await.map_err(unreachable)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if bytes.len() + chunk.len() > most_bytes {
                return Err(Failure::incomplete(format!(
                    "{}: its answer is over the limit of {} MiB",
                    self.server,
                    most_bytes >> 20
                )));
            }
            bytes.extend_from_slice(&chunk);
            while let Some(report) = progress.filter(|_| chunk.contains(&b'\n'))
                && let Some(end) = bytes.iter().position(|&byte| byte == b'\n')
            {
                match serde_json::from_slice::<Note>(&bytes[..end]) {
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
