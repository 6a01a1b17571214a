//! Asking the servers of the other sites. One that does not answer is named, and holds up nothing for long.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use weir_inspection::jobs::Answer;
use weir_model::{
    cluster::Run,
    fleet::{OtherSites, Unreached},
    input::InputError,
};
use weir_rollout::AuditEntry;

use crate::{
    client::Client,
    route::{Id, NoParams, Route},
    routes::{PeerBorder, PeerFreeze, PeerRuns, PeerTurn, PeerVerdict},
    sites::{PEER_VERSION, Runs, SiteReport, Turn},
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// A verdict reads hours of the chronicle.
const VERDICT_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Clone, Default)]
pub struct Peers(pub Arc<[Peer]>);

pub struct Peer {
    pub sites: Vec<String>,
    /// A peer whose token cannot be read is out of reach, for that reason.
    pub client: Result<Client, InputError>,
}

impl Peers {
    /// Asks each whether it is changing devices now.
    pub async fn activity(&self) -> OtherSites {
        let asked = self.0.iter().map(|peer| async move {
            let Turn { plan } = peer.call::<PeerTurn>(NoParams {}, &(), TIMEOUT).await?;
            let site = peer.name();
            Ok(plan.map(|id| {
                format!(
                    "site {site} is being changed by plan {id:.16}, and one site changes at a time"
                )
            }))
        });
        let (reasons, unreached) = gather(asked.collect()).await;
        OtherSites { busy: reasons.into_iter().flatten().next(), unreached }
    }

    /// Passes on a freeze or a thaw.
    pub async fn pass_on(&self, order: &AuditEntry) -> Vec<Unreached> {
        let told = self.0.iter().map(|peer| peer.call::<PeerFreeze>(NoParams {}, order, TIMEOUT));
        gather(told.collect()).await.1
    }

    /// Gives a job's runs from the first peer that knows it.
    pub async fn runs_of(&self, id: &str) -> (Vec<Run>, Vec<Unreached>) {
        let asked =
            self.0.iter().map(|peer| peer.call_slow::<PeerRuns>(Id { id: id.to_owned() }, &()));
        let (known, unreached) = gather(asked.collect()).await;
        let runs = known.into_iter().map(|known| known.runs).find(|runs| !runs.is_empty());
        (runs.unwrap_or_default(), unreached)
    }

    /// Asks each peer that has one of the job's sites for the verdict on its own devices.
    pub async fn verdicts(
        &self,
        runs: &Runs,
        is_involved: impl Fn(&String) -> bool,
    ) -> (Vec<Answer>, Vec<Unreached>) {
        let involved = self.0.iter().filter(|peer| peer.sites.iter().any(&is_involved));
        gather(involved.map(|peer| peer.call_slow::<PeerVerdict>(NoParams {}, runs)).collect())
            .await
    }
}

impl Peer {
    pub fn name(&self) -> String {
        self.sites.join(",")
    }

    /// It fails too if the two configurations disagree, since devices would then have two owners or none.
    pub async fn report(&self) -> Result<SiteReport, Unreached> {
        let report = self.call::<PeerBorder>(NoParams {}, &(), TIMEOUT).await?;
        let SiteReport { version, sites, .. } = &report;
        if *version != PEER_VERSION {
            Err(self
                .unreached(format!("it speaks version {version}, and this server {PEER_VERSION}")))
        } else if sites.len() != self.sites.len()
            || !self.sites.iter().all(|site| sites.contains(site))
        {
            Err(self.unreached(format!(
                "it says that it owns site {:.200}: make `sites` agree",
                sites.join(",")
            )))
        } else {
            Ok(report)
        }
    }

    /// A quick call goes first, so that a link that is cut does not cost the whole wait for a slow one.
    async fn call_slow<R: Route<Response: DeserializeOwned>>(
        &self,
        params: R::Params,
        body: &R::Body,
    ) -> Result<R::Response, Unreached> {
        self.call::<PeerTurn>(NoParams {}, &(), TIMEOUT).await?;
        self.call::<R>(params, body, VERDICT_TIMEOUT).await
    }

    async fn call<R: Route<Response: DeserializeOwned>>(
        &self,
        params: R::Params,
        body: &R::Body,
        limit: Duration,
    ) -> Result<R::Response, Unreached> {
        let client = self.client.as_ref().map_err(|why| self.unreached(why))?;
        let answer = timeout(limit, client.call::<R>(params, body)).await;
        let answer = answer.map_err(|_| self.unreached(format!("no answer within {limit:?}")))?;
        answer.map_err(|failure| self.unreached(failure))
    }

    fn unreached(&self, error: impl ToString) -> Unreached {
        Unreached { site: self.name(), error: format!("{:.500}", error.to_string()) }
    }
}

async fn gather<T>(
    calls: Vec<impl Future<Output = Result<T, Unreached>>>,
) -> (Vec<T>, Vec<Unreached>) {
    let (mut answers, mut unreached) = (Vec::new(), Vec::new());
    for result in join_all(calls).await {
        match result {
            Ok(answer) => answers.push(answer),
            Err(peer) => unreached.push(peer),
        }
    }
    (answers, unreached)
}
