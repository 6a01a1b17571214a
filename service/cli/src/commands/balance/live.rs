//! The part of `weir balance` that looks at a running fabric.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use weir_model::{
    meter::{Meter, Window},
    plan::Change,
    reading::Snapshot,
    topology::Topology,
    units::Nanos,
};
use weir_orchestrator::{Demand, Network, Path, pins::Pins};
use weir_rollout::State;
use weir_server::{
    Failure, Pace,
    operations::{self, Planned, Plans, RoutesRequest},
};

use crate::context::{Context, Devices, Readings, actor, warn_of_silence};

pub(super) struct Live {
    pub(super) snapshot: Snapshot,
    /// If it was watched for a time.
    pub(super) window: Option<Window>,
    readings: Readings,
    in_force: Vec<Change>,
}

impl Live {
    pub(super) async fn look(
        context: &Context,
        topology: &Arc<Topology>,
        watch_for: Option<Nanos>,
    ) -> Result<Self, Failure> {
        if watch_for.is_some_and(|time| !(Nanos::seconds(1)..=Nanos::seconds(3600)).contains(&time))
        {
            return Err(Failure::usage("--confirm must be from 1s to 1h"));
        }
        let readings = context.readings(&Devices::default(), Pace::ONCE)?;
        let (mut snapshot, mut window) = (readings.poll().await?, None);
        if let Some(time) = watch_for {
            let mut meter = Meter::new(topology.clone());
            meter.read(&snapshot);
            tokio::time::sleep(Duration::from(time)).await;
            snapshot = readings.poll().await?;
            window = Some(meter.read(&snapshot));
        }
        warn_of_silence(&snapshot.silent);
        let in_force = match &readings {
            Readings::Devices(_) => context.required_config()?.expected()?.applied,
            Readings::Server(client, _) => {
                let changes = client
                    .get::<Plans>(&["plans"], &())
                    .await?
                    .plans
                    .into_iter()
                    .flat_map(|plan| plan.changes);
                changes
                    .filter(|made| made.step.state == State::Applied)
                    .map(|made| made.change)
                    .collect()
            }
        };
        Ok(Self { snapshot, window, readings, in_force })
    }

    /// Those that Weir's routes give now.
    pub(super) fn paths(&self, network: &Network, demands: &[Demand]) -> Vec<Path> {
        Pins::new(network, &self.snapshot, &self.in_force).paths(demands)
    }

    pub(super) async fn plan(
        &self,
        context: &Context,
        topology: &Topology,
        paths: &[Path],
    ) -> Result<Planned, Failure> {
        let crossing: BTreeSet<&Path> = paths.iter().filter(|path| path.len() > 2).collect();
        let request = RoutesRequest {
            paths: crossing
                .into_iter()
                .map(|path| path.iter().map(|&port| topology.name_of(port)).collect())
                .collect(),
        };
        match &self.readings {
            Readings::Server(client, _) => client.post(&["routes"], &(), &request).await,
            Readings::Devices(_) => operations::plan_routes(
                &context.required_config()?,
                &self.snapshot,
                &request,
                &actor(),
            ),
        }
    }
}
