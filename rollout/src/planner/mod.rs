//! Turns parameters and a snapshot into a plan. It touches nothing.

mod nics;
mod switches;

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroUsize,
};

use weir_model::{
    hostlist::{compress, natural_order},
    input::InputError,
    params::{ParamLines, Params},
    plan::{Change, Part, Plan, Setting, Target, Value},
    reading::{Description, Snapshot},
    topology::{DeviceKind, DeviceState, Topology},
};

pub struct Request<'a> {
    pub params: &'a Params,
    pub lines: &'a ParamLines,
    pub snapshot: &'a Snapshot,
    /// Tells which ports are long-haul, and which devices are not in service.
    pub topology: Option<&'a Topology>,
    /// Allows `ecn: []`, which switches marking off.
    pub force: bool,
    /// The most devices in one wave.
    pub max_wave: Option<NonZeroUsize>,
}

pub struct Proposal {
    pub plan: Plan,
    /// What was held back, or reaches further than was asked, and why.
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// A device cannot hold what the file says.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The file is sound, and carrying it out would not be.
    #[error("{0}")]
    Refused(String),
}

/// The same inputs give the same plan.
pub fn propose(request: &Request<'_>) -> Result<Proposal, PlanError> {
    let Request { params, lines, snapshot, topology, force, max_wave } = *request;
    if params.marks_nothing() && !force {
        return Err(PlanError::Refused(format!(
            "{} says `ecn: []`, which switches marking off and leaves PFC alone to hold \
             congestion: add --force if that is meant",
            lines.file
        )));
    }
    for (index, rule) in params.ecn.iter().flatten().enumerate() {
        let checked = topology.map_or(Ok(()), |topology| rule.check_roles(topology));
        checked.map_err(|why| lines.rule_error(index, why))?;
    }

    let mut draft = Draft { request, warnings: BTreeMap::new(), rules_used: BTreeSet::new() };
    let mut devices: Vec<&Description> = snapshot.readings.iter().map(|r| &*r.device).collect();
    devices.sort_by_cached_key(|device| natural_order(&device.name));
    // At each site, switches and then hosts.
    let placed = devices
        .into_iter()
        .map(|device| Ok(((&device.site, device.kind), draft.changes_of(device)?)));
    let plan = Plan::by_site(placed.collect::<Result<Vec<_>, PlanError>>()?, max_wave);
    Ok(Proposal { plan, warnings: draft.into_warnings() })
}

struct Draft<'a> {
    request: &'a Request<'a>,
    /// Each warning, and the devices that it is about.
    warnings: BTreeMap<String, Vec<String>>,
    rules_used: BTreeSet<usize>,
}

impl Draft<'_> {
    fn changes_of(&mut self, device: &Description) -> Result<Vec<Change>, PlanError> {
        let topology = self.request.topology;
        let listed =
            topology.and_then(|topology| Some(&topology[topology.find_device(&device.name)?]));
        match (listed.map(|device| device.state).unwrap_or_default(), device.kind) {
            (DeviceState::Active, DeviceKind::Switch) => self.switch_changes(device),
            (DeviceState::Active, DeviceKind::Host) => self.nic_changes(device),
            (state, _) => {
                self.warn(device, format!("left alone: its state is {state}"));
                Ok(Vec::new())
            }
        }
    }

    fn warn(&mut self, device: &Description, warning: String) {
        let devices = self.warnings.entry(warning).or_default();
        if devices.last() != Some(&device.name) {
            devices.push(device.name.clone());
        }
    }

    /// Where a value was asked for, as a change's reason.
    fn origin(&self, line: Option<&usize>) -> String {
        let file = &self.request.lines.file;
        line.map_or_else(|| file.clone(), |line| format!("{file}:{line}"))
    }

    fn into_warnings(self) -> Vec<String> {
        let Request { params, lines, snapshot, .. } = *self.request;
        let of_devices =
            self.warnings.iter().map(|(text, names)| format!("{}: {text}", compress(names)));
        let unused = (0..lines.rules.len()).filter(|index| !self.rules_used.contains(index));
        let of_rules = unused.map(|index| {
            format!(
                "{}: this ecn entry wins on no port that was read",
                self.origin(lines.rules.get(index))
            )
        });
        let has_host =
            snapshot.readings.iter().any(|reading| reading.device.kind == DeviceKind::Host);
        let of_knobs = (!params.mlx5.0.is_empty() && !has_host)
            .then(|| format!("{}: no host was read, so `mlx5` changes nothing", lines.file));
        of_devices.chain(of_rules).chain(of_knobs).collect()
    }
}

fn change(
    device: &Description,
    part: Part,
    setting: Setting,
    values: [Value; 2],
    reason: String,
) -> Change {
    Change::new(Target { device: device.name.clone(), part }, setting, values.map(Some), reason)
}
