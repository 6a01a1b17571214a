//! `weir hosts`.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
    path::PathBuf,
};

use clap::Args;
use serde_json::json;
use weir_inspection::report::Report;
use weir_model::{
    finding::Severity,
    hostlist::{Hostlist, compress},
    routes::Routes,
    topology::{Device, DeviceKind, DeviceState, Topology},
};
use weir_orchestrator::{Network, launch::choose};
use weir_server::{Exit, Failure, jobs::Jobs};

use crate::{
    context::Context,
    output::{count, note, printable},
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// How many the job needs
    number: NonZeroUsize,
    /// Choose among these, whatever runs on them [default: those that no job has]
    #[arg(long, value_name = "HOSTLIST")]
    among: Option<String>,
    /// Only the nodes of this Slurm partition
    #[arg(long, conflicts_with = "among")]
    partition: Option<String>,
    /// [default: the configuration's]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let topology = context.required_topology(arguments.topology.as_deref()).await?;
    let network = Network::new(Routes::new(topology.into()));
    let mut free = arguments.free_hosts(network.topology(), context).await?;
    let mut unfit = BTreeMap::new();
    if context.has_fabric() {
        unfit = ailments(network.topology(), &super::inspect::look(context).await?);
        unfit.extend(unwatched(network.topology(), &context.other_sites().await?));
        unfit.retain(|host, _| free.contains(host));
        free.retain(|host| !unfit.contains_key(host));
    } else {
        note("note", "their health is not checked: that takes --config or --server");
    }
    let mut by_reason: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
    unfit.iter().for_each(|(host, why)| by_reason.entry(why).or_default().push(host));
    by_reason
        .iter()
        .for_each(|(why, hosts)| note("note", &format!("left out {}: {why}", compress(hosts))));
    let Some(choice) =
        choose(&network, &Vec::from_iter(free.iter().map(String::as_str)), arguments.number.get())
    else {
        note(
            "error",
            &format!("{} are wanted, and only {} free and healthy", arguments.number, free.len()),
        );
        return Ok(Exit::Refused);
    };
    note(
        "note",
        &format!(
            "under {} of each rail, in {}",
            if choice.leaves == 1 {
                "1 leaf".to_owned()
            } else {
                format!("{} leaves", choice.leaves)
            },
            count(choice.sites, "site")
        ),
    );
    let json = || {
        let mut json = json!(choice);
        json["left_out"] = json!(unfit);
        json
    };
    context.print(json, || printable(&compress(&choice.hosts)));
    Ok(Exit::Done)
}

impl Arguments {
    async fn free_hosts(
        &self,
        topology: &Topology,
        context: &Context,
    ) -> Result<Vec<String>, Failure> {
        if let Some(among) = &self.among {
            let Hostlist(mut hosts) = among.parse().map_err(Failure::usage)?;
            hosts
                .iter()
                .try_for_each(|host| topology.require_device(host).map(drop))
                .map_err(Failure::usage)?;
            hosts.sort();
            hosts.dedup();
            return Ok(hosts);
        }
        let Jobs { roster, cluster, error } = context.jobs().await?;
        let nodes = cluster.map(|cluster| cluster.nodes).unwrap_or_default();
        if error.is_some() {
            return Err(Failure::incomplete("it is not known which hosts are free: give --among"));
        } else if self
            .partition
            .iter()
            .any(|name| nodes.values().all(|node| !node.partitions.contains(name)))
        {
            return Err(Failure::usage("Slurm has no such partition, or is not configured"));
        }
        let is_free = |host: &String| match nodes.get(host) {
            Some(node) => {
                node.is_idle && self.partition.iter().all(|name| node.partitions.contains(name))
            }
            None => nodes.is_empty() && roster.running().all(|run| !run.hosts.contains(host)),
        };
        let devices = topology.devices().map(|(_, device)| device);
        let hosts = devices.filter(|device| {
            device.kind == DeviceKind::Host
                && device.state == DeviceState::Active
                && device.role.as_deref() != Some("storage")
        });
        Ok(hosts.map(|device| device.name.clone()).filter(is_free).collect())
    }
}

/// Nothing is known here of the health of another server's hosts.
fn unwatched(topology: &Topology, other_sites: &BTreeSet<String>) -> Vec<(String, String)> {
    let with_reason = |device: &Device| {
        let site = other_sites.get(device.site.as_ref()?)?;
        Some((device.name.clone(), format!("the server of site {site} watches them")))
    };
    topology.devices().filter_map(|(_, device)| with_reason(device)).collect()
}

/// The hosts on which, or on whose link or leaf, a warning has its cause. Victims are healthy.
fn ailments(topology: &Topology, report: &Report) -> BTreeMap<String, String> {
    let mut hosts = BTreeMap::new();
    let entries = report.findings.iter().filter(|entry| entry.waiver.is_none());
    for finding in entries.map(|entry| &entry.finding).filter(|found| {
        found.severity > Severity::Info && found.until.is_none() && found.caused_by.is_none()
    }) {
        let Some(device) = topology.find_device(&finding.device) else { continue };
        let is_host = topology[device].kind == DeviceKind::Host;
        let ports = match &finding.port {
            Some(port) if !is_host => Vec::from_iter(topology.locate(&finding.device, port)),
            _ => topology.ports_of(device).to_vec(),
        };
        for nic in ports
            .into_iter()
            .flat_map(|port| [port, port.peer()])
            .filter(|&end| topology.is_nic(end))
        {
            hosts
                .entry(topology.device_of(nic).name.clone())
                .or_insert_with(|| finding.key.clone());
        }
    }
    hosts
}
