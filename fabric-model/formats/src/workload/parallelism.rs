//! Which ranks of a job talk to which, in Megatron-LM's order: tensor varies fastest, then data,
//! then pipeline. Experts are spread over neighbouring data-parallel ranks.

use serde::Deserialize;
use weir_model::{input::Invalid, invalid, topology::PortId, workload::Group};

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Parallelism {
    tensor: usize,
    pub(super) pipeline: usize,
    /// What is left, unless it is given.
    data: Option<usize>,
    expert: usize,
}

/// The groups of each dimension that have more than one host.
pub(super) struct Dimensions {
    pub(super) tensor: Vec<Group>,
    pub(super) pipeline: Vec<Group>,
    pub(super) data: Vec<Group>,
    pub(super) expert: Vec<Group>,
}

impl Default for Parallelism {
    fn default() -> Self {
        Self { tensor: 1, pipeline: 1, data: None, expert: 1 }
    }
}

impl Parallelism {
    pub(super) fn divide(self, hosts: &Group) -> Result<Dimensions, Invalid> {
        let Self { tensor, pipeline, expert, .. } = self;
        let ranks = hosts.len() * hosts[0].len();
        let data = self.data.or(ranks.checked_div(tensor.saturating_mul(pipeline))).unwrap_or(0);
        if tensor.saturating_mul(pipeline).saturating_mul(data) != ranks {
            return Err(invalid!(
                "tensor × pipeline × data is {tensor} × {pipeline} × {data}, and must be its {ranks} ranks"
            ));
        }
        if !data.is_multiple_of(expert) {
            return Err(invalid!("expert ({expert}) must divide data ({data})"));
        }
        Ok(Dimensions {
            tensor: groups(hosts, "tensor", 1, tensor)?,
            data: groups(hosts, "data", tensor, data)?,
            expert: groups(hosts, "expert", tensor, expert)?,
            pipeline: groups(hosts, "pipeline", tensor * data, pipeline)?,
        })
    }
}

/// Groups of `ways` ranks that are `stride` apart.
fn groups(hosts: &Group, name: &str, stride: usize, ways: usize) -> Result<Vec<Group>, Invalid> {
    let (rails, ranks) = (hosts[0].len(), hosts.len() * hosts[0].len());
    let firsts = (0..ranks).filter(|rank| (rank / stride).is_multiple_of(ways));
    let group = |first: usize| {
        let members: Vec<usize> = (0..ways).map(|way| first + way * stride).collect();
        let nics = |of_host: &[usize]| -> Vec<PortId> {
            of_host.iter().map(|rank| hosts[rank / rails][rank % rails]).collect()
        };
        members.chunk_by(|a, b| a / rails == b / rails).map(nics).collect()
    };
    let groups: Vec<Group> = firsts.map(group).filter(|group: &Group| group.len() > 1).collect();
    if groups.iter().any(|group| group.iter().any(|nics| nics.len() != group[0].len())) {
        return Err(invalid!(
            "a {name} group of {ways} does not lie evenly on hosts of {rails} ranks"
        ));
    }
    Ok(groups)
}
