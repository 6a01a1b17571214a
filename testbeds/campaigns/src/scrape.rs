//! Asks for metrics as Prometheus does, and looks into the answer.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use tokio::time::sleep;

use crate::process::Process;

const TIMEOUT: Duration = Duration::from_secs(60);

/// It keeps its connections, and asks for no compression.
pub(crate) struct Scraper(reqwest::Client);

pub(crate) struct Scrape {
    pub(crate) began: Instant,
    /// Until the last byte.
    pub(crate) took: Duration,
    pub(crate) text: String,
}

impl Scraper {
    pub(crate) fn new() -> Result<Self> {
        Self::with_headers(HeaderMap::new())
    }

    pub(crate) fn with_token(token: &str) -> Result<Self> {
        Self::with_headers(
            [(AUTHORIZATION, format!("Bearer {token}").parse()?)].into_iter().collect(),
        )
    }

    fn with_headers(headers: HeaderMap) -> Result<Self> {
        Ok(Self(
            reqwest::Client::builder()
                .no_proxy()
                .timeout(TIMEOUT)
                .default_headers(headers)
                .build()?,
        ))
    }

    pub(crate) async fn get(&self, address: SocketAddr, path: &str) -> Result<Scrape> {
        let began = Instant::now();
        let request = self.0.get(format!("http://{address}{path}"));
        let (mut reply, mut body) = (request.send().await?.error_for_status()?, Vec::new());
        while let Some(chunk) = reply.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(Scrape { began, took: began.elapsed(), text: String::from_utf8(body)? })
    }

    pub(crate) async fn metrics(&self, process: &Process) -> Result<Scrape> {
        self.get(process.address, "/metrics").await
    }

    /// Waits until the series of `name` add up to `count`.
    pub(crate) async fn until(&self, process: &Process, name: &str, count: usize) -> Result<()> {
        let began = Instant::now();
        loop {
            let scrape = self.metrics(process).await?;
            let found = scrape.sum(name);
            if found == count as f64 {
                return Ok(());
            }
            if began.elapsed() > TIMEOUT {
                bail!("{name} came to {found}, and not {count}:\n{}", process.last_words());
            }
            sleep(Duration::from_millis(50).max(4 * scrape.took)).await;
        }
    }
}

impl Scrape {
    /// The labels and the value of each series of one metric, whose lines stand together.
    pub(crate) fn series<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
        let start = self.text.find(&format!("# TYPE {name} ")).unwrap_or(self.text.len());
        self.text[start..].lines().skip(1).map_while(move |line| {
            let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            Some((labels, value.parse().ok()?))
        })
    }

    pub(crate) fn sum(&self, name: &str) -> f64 {
        self.series(name).fold(0.0, |sum, (_, value)| sum + value)
    }

    pub(crate) fn count(&self, name: &str) -> usize {
        self.series(name).count()
    }

    pub(crate) fn all_series(&self) -> usize {
        self.text.lines().filter(|line| !line.starts_with('#')).count()
    }
}
