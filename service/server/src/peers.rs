//! Asking the servers of the other sites. One that does not answer is named, and holds up nothing for long.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::timeout;
use weir_inspection::{jobs::Answer, sites::Border};
use weir_model::{
    cluster::Run,
    fleet::{OtherSites, Unreached},
    units::Nanos,
};
use weir_rollout::Deed;

use crate::{Client, Failure};

pub(crate) const VERSION: u32 = 1;
const PATIENCE: Duration = Duration::from_secs(5);
/// A verdict reads hours of the chronicle.
const PATIENCE_FOR_VERDICTS: Duration = Duration::from_mins(1);

#[derive(Clone, Default)]
pub(crate) struct Peers(pub(crate) Arc<[Peer]>);

pub(crate) struct Peer {
    pub(crate) sites: Vec<String>,
    client: Result<Client, String>,
}

/// What a server tells the others, at each of their intervals.
#[derive(Serialize, Deserialize)]
pub(crate) struct News {
    pub(crate) version: u32,
    pub(crate) sites: Vec<String>,
    #[serde(rename = "interval_ns")]
    pub(crate) interval: Nanos,
    pub(crate) border: Arc<Border>,
    pub(crate) frozen: Option<Deed>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Turn {
    /// The one that is being written or tried.
    pub(crate) plan: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Runs {
    pub(crate) runs: Vec<Run>,
}

impl Peers {
    /// Fails if the token of any cannot be read.
    pub(crate) fn check(self) -> Result<Self, Failure> {
        let fault = self.0.iter().find_map(|peer| peer.client.as_ref().err().cloned());
        fault.map_or(Ok(self), |why| Err(Failure::usage(why)))
    }

    pub(crate) async fn turns(&self) -> OtherSites {
        let asked = self.0.iter().map(|peer| async move {
            let Turn { plan } = peer.get("turn", &(), PATIENCE).await?;
            Ok(plan.map(|id| {
                format!(
                    "site {} is being changed by plan {id:.16}, and one site changes at a time",
                    peer.name()
                )
            }))
        });
        let (reasons, unreached) = gather(Vec::from_iter(asked)).await;
        OtherSites { busy: reasons.into_iter().flatten().next(), unreached }
    }

    /// A freeze or a thaw.
    pub(crate) async fn pass_on(&self, order: &Deed) -> Vec<Unreached> {
        let told =
            self.0.iter().map(|peer| peer.post::<serde_json::Value>("freeze", order, PATIENCE));
        gather(told.collect()).await.1
    }

    /// Those of the first that knows the job.
    pub(crate) async fn runs_of(&self, id: &str) -> (Vec<Run>, Vec<Unreached>) {
        let query = [("id", id)];
        let asked = self.0.iter().map(|peer| {
            peer.if_it_answers(peer.get::<Runs>("runs", &query, PATIENCE_FOR_VERDICTS))
        });
        let (known, unreached) = gather(asked.collect()).await;
        (
            known
                .into_iter()
                .map(|known| known.runs)
                .find(|runs| !runs.is_empty())
                .unwrap_or_default(),
            unreached,
        )
    }

    /// From each that has one of those sites, for its own devices.
    pub(crate) async fn verdicts(
        &self,
        runs: &Runs,
        is_involved: impl Fn(&String) -> bool,
    ) -> (Vec<Answer>, Vec<Unreached>) {
        let involved = self.0.iter().filter(|peer| peer.sites.iter().any(&is_involved));
        gather(
            involved
                .map(|peer| peer.if_it_answers(peer.post("verdict", runs, PATIENCE_FOR_VERDICTS)))
                .collect(),
        )
        .await
    }
}

impl Peer {
    pub(crate) fn new(sites: Vec<String>, client: Result<Client, String>) -> Self {
        Self { sites, client }
    }

    pub(crate) fn name(&self) -> String {
        self.sites.join(",")
    }

    /// It fails too if the two configurations disagree, since devices would then have two owners or none.
    pub(crate) async fn news(&self) -> Result<News, String> {
        let news: News =
            self.get("border", &(), PATIENCE).await.map_err(|unreached| unreached.error)?;
        if news.version != VERSION {
            Err(format!("it speaks version {}, and this server {VERSION}", news.version))
        } else if news.sites.len() != self.sites.len()
            || !self.sites.iter().all(|site| news.sites.contains(site))
        {
            Err(format!(
                "it says that it owns site {:.200}: make `sites` agree",
                news.sites.join(",")
            ))
        } else {
            Ok(news)
        }
    }

    /// A quick question goes first, so that a link that is cut does not cost the whole wait for a slow one.
    async fn if_it_answers<T>(
        &self,
        slow: impl Future<Output = Result<T, Unreached>>,
    ) -> Result<T, Unreached> {
        self.get::<Turn>("turn", &(), PATIENCE).await?;
        slow.await
    }

    async fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &impl Serialize,
        patience: Duration,
    ) -> Result<T, Unreached> {
        self.within(patience, self.client()?.get(&["peer", route], query)).await
    }

    async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
        patience: Duration,
    ) -> Result<T, Unreached> {
        self.within(patience, self.client()?.post(&["peer", route], &(), body)).await
    }

    async fn within<T>(
        &self,
        patience: Duration,
        answer: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Unreached> {
        let answer = timeout(patience, answer)
            .await
            .map_err(|_| self.unreached(&format!("no answer within {patience:?}")))?;
        answer.map_err(|failure| self.unreached(&failure.message))
    }

    fn client(&self) -> Result<&Client, Unreached> {
        self.client.as_ref().map_err(|why| self.unreached(why))
    }

    fn unreached(&self, error: &str) -> Unreached {
        Unreached { site: self.name(), error: format!("{error:.500}") }
    }
}

async fn gather<T>(
    questions: Vec<impl Future<Output = Result<T, Unreached>>>,
) -> (Vec<T>, Vec<Unreached>) {
    let (mut answers, mut unreached) = (Vec::new(), Vec::new());
    for result in join_all(questions).await {
        match result {
            Ok(answer) => answers.push(answer),
            Err(peer) => unreached.push(peer),
        }
    }
    (answers, unreached)
}
