//! The devices of a configuration: which driver reads each, and with what login.

use std::{collections::HashMap, path::Path};

use serde::Deserialize;
use weir_control::Mode;
use weir_model::{
    hostlist::compress,
    input::{InputError, unknown},
    plan::Plan,
    reading::Algorithm,
    selection::Selection,
    topology::{Device, DeviceState},
    yaml::{Located, Text},
};
use weir_remote::{gnmi::SAVES_EVERYTHING, writers};

use super::{Config, credentials::Credentials, group::Group};
use crate::{Drivers, Endpoint, Exit, Failure, Member, Pace, labeller::Labels};

/// Which credentials to use. Commands that only read never open the secret for writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub(super) struct Listed {
    pub(super) device: Device,
    endpoint: Endpoint,
    /// A place in `Config::credentials`.
    credentials: usize,
    writer: Option<writers::Access>,
}

/// A device that is given its own target, in place of a group's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Single {
    name: Option<String>,
    target: Text<Endpoint>,
    credentials: Option<Located<Credentials>>,
    algorithm: Option<Algorithm>,
}

impl Config {
    /// Whether each device saves what is written to it, and whether it saves all its configuration with that.
    pub(crate) fn saving_devices(&self) -> HashMap<&str, [bool; 2]> {
        let saves = |listed: &Listed| match &listed.writer {
            Some(writer) => [writer.api.saves(), false],
            None => [matches!(listed.endpoint, Endpoint::Gnmi { .. }); 2],
        };
        self.devices.iter().map(|listed| (listed.device.name.as_str(), saves(listed))).collect()
    }

    pub(crate) fn labels(&self, name: &str) -> Labels {
        let (site, role) = self
            .device(name)
            .map(|device| (device.site.clone(), device.role.clone()))
            .unwrap_or_default();
        Labels { site, role, algorithm: self.algorithms.get(name).copied() }
    }

    /// What the loops write through, besides agents: curves for tuning, and ports for repair. Only `auto` opens the secret.
    pub(crate) fn loop_drivers(&self) -> Result<Drivers, InputError> {
        let is_written = |listed: &&Listed| match listed.endpoint {
            _ if listed.writer.is_some() => self.tuning.mode == Mode::Auto,
            Endpoint::Gnmi { .. } | Endpoint::Redis { .. } | Endpoint::Tc => {
                self.repair.mode() == Mode::Auto
            }
            _ => false,
        };
        let members =
            self.devices.iter().filter(is_written).map(|listed| self.member(listed, Access::Write));
        self.writers(members.collect::<Result<_, _>>()?)
    }

    fn writers(&self, members: Vec<Member>) -> Result<Drivers, InputError> {
        Ok(Drivers::new(members, &self.profiles, Pace::ONCE)?
            .with_others(self.scheduler.slurm.clone(), self.peers()))
    }

    pub fn members(
        &self,
        selection: &Selection,
        access: Access,
    ) -> Result<Vec<Member>, InputError> {
        let chosen = self.devices.iter().filter(|listed| selection.matches(&listed.device));
        chosen.map(|listed| self.member(listed, access)).collect()
    }

    fn member(&self, listed: &Listed, access: Access) -> Result<Member, InputError> {
        let (Device { name, site, role, .. }, [own, of_writer]) =
            (listed.device.clone(), &self.credentials[listed.credentials]);
        let (algorithm, mut writer) = (self.algorithms.get(&name).copied(), listed.writer.clone());
        let for_writing = self
            .write
            .as_ref()
            .and_then(|write| write.credentials.as_ref())
            .filter(|_| access == Access::Write);
        if let Some((writer, Located { line, value })) =
            writer.as_mut().zip(for_writing.or(of_writer.as_ref()).or(own.as_ref()))
        {
            super::writer::admit(writer, value, &self.folder)
                .map_err(|why| self.source.error(*line, format!("for the `writer`, {why}")))?;
        }
        let member = Member {
            name,
            site,
            role,
            endpoint: listed.endpoint.clone(),
            login: None,
            snmp: None,
            redis: None,
            algorithm,
            writer,
        };
        self.admit(member, own.as_ref(), access)
    }

    pub fn require_device(&self, name: &str) -> Result<(), String> {
        self.require_own(name)?;
        let names = self.devices.iter().map(|listed| listed.device.name.as_str());
        if names.clone().any(|known| known == name) {
            Ok(())
        } else {
            Err(format!("{} has no driver for the {}", self.file(), unknown("device", name, names)))
        }
    }

    /// The devices of a plan. One that was given on the command line is named by its target.
    pub fn drivers_for(&self, plan: &Plan, access: Access) -> Result<Drivers, InputError> {
        let names = plan.changes().map(|change| change.target.device.clone()).collect();
        let selection = Selection { names, ..Selection::default() };
        let mut members = self.members(&selection, access)?;
        for endpoint in selection.names.iter().filter_map(|name| name.parse().ok()) {
            members.push(self.admit(Member::at(endpoint)?, None, access)?);
        }
        self.writers(members)
    }

    /// Refuses, before anything is written, a plan that would save other people's changes with its own.
    pub(crate) fn check_saving(&self, plan: &Plan) -> Result<(), Failure> {
        let refuses =
            |endpoint: &Endpoint| matches!(endpoint, Endpoint::Gnmi { save_config: false, .. });
        let listed: HashMap<&str, bool> = self
            .devices
            .iter()
            .map(|one| (one.device.name.as_str(), one.writer.is_none() && refuses(&one.endpoint)))
            .collect();
        let mut names: Vec<&str> =
            plan.changes().map(|change| change.target.device.as_str()).collect();
        names.retain(|name| {
            listed.get(name).copied().unwrap_or_else(|| name.parse().is_ok_and(|own| refuses(&own)))
        });
        names.sort_unstable();
        names.dedup();
        if names.is_empty() {
            return Ok(());
        }
        Err(Failure::new(Exit::Refused, format!("{}: {SAVES_EVERYTHING}", compress(&names))))
    }

    /// Gives a member its secrets, from `own` unless it is to be written. A `writer` writes in
    /// place of its driver.
    fn admit(
        &self,
        mut member: Member,
        own: Option<&Located<Credentials>>,
        access: Access,
    ) -> Result<Member, InputError> {
        let for_writing = self.write.as_ref().and_then(|write| write.credentials.as_ref());
        let is_written = access == Access::Write
            && member.writer.is_none()
            && match member.endpoint {
                Endpoint::Gnmi { .. } => true,
                // One that is read with no login has no users.
                Endpoint::Redis { .. } => own.is_some(),
                _ => false,
            };
        if let Some(Located { line, value }) = for_writing.filter(|_| is_written).or(own) {
            value.admit(&mut member, &self.folder).map_err(|why| self.source.error(*line, why))?;
        }
        Ok(member)
    }

    /// The last group that matches a device wins. One that none matches is not polled.
    pub(super) fn add_groups(
        &mut self,
        groups: Vec<Located<Group>>,
        singles: &[Located<Single>],
    ) -> Result<(), InputError> {
        let Some(first) = groups.first() else { return Ok(()) };
        let no_topology =
            || self.source.error(first.line, "groups choose from a topology: add `topology:`");
        let topology = self.topology.as_ref().ok_or_else(no_topology)?;
        let selections = groups.iter().map(|group| {
            group.value.selection(topology).map_err(|why| self.source.error(group.line, why))
        });
        let selections = selections.collect::<Result<Vec<_>, _>>()?;
        for (id, device) in topology.devices() {
            let is_single =
                singles.iter().any(|single| single.value.name.as_ref() == Some(&device.name));
            let winner = selections.iter().rposition(|selection| selection.matches(device));
            let Some(index) = winner.filter(|_| !is_single && device.state != DeviceState::Planned)
            else {
                continue;
            };
            let endpoint = groups[index].value.endpoint(device).map_err(|why| {
                topology.device_error(
                    id,
                    format!("{why} (for the group at {}:{})", self.file(), groups[index].line),
                )
            })?;
            let (Located { line, value: group }, endpoint) =
                (&groups[index], endpoint.anchored(&self.folder));
            let writer = group
                .writer
                .as_ref()
                .map(|writer| writer.access(&device.name, &endpoint, &self.folder));
            let writer = writer.transpose().map_err(|why| self.source.error(*line, why))?;
            self.algorithms
                .extend(group.algorithm.map(|algorithm| (device.name.clone(), algorithm)));
            self.devices.push(Listed {
                device: device.clone(),
                endpoint,
                credentials: index,
                writer,
            });
        }
        self.credentials.extend(groups.into_iter().map(|Located { value: group, .. }| {
            [group.credentials, group.writer.and_then(|writer| writer.credentials)]
        }));
        Ok(())
    }

    pub(super) fn add_targets(&mut self, singles: Vec<Located<Single>>) -> Result<(), InputError> {
        for Located {
            line,
            value: Single { name, target: Text(endpoint), credentials, algorithm },
        } in singles
        {
            let name = name.unwrap_or_else(|| endpoint.name());
            if self.devices.iter().any(|listed| listed.device.name == name) {
                return Err(self
                    .source
                    .error(line, format!("`{name}` already has a target: remove one")));
            }
            let device =
                self.device(&name).cloned().unwrap_or_else(|| Device::new(&name, endpoint.kind()));
            if device.kind != endpoint.kind() {
                return Err(self.source.error(
                    line,
                    format!("`{name}` is a {}, and this target is not", device.kind),
                ));
            }
            self.devices.push(Listed {
                device,
                endpoint: endpoint.anchored(&self.folder),
                credentials: self.credentials.len(),
                writer: None,
            });
            self.credentials.push([credentials, None]);
            self.algorithms.extend(algorithm.map(|algorithm| (name, algorithm)));
        }
        Ok(())
    }
}

impl Member {
    /// A device that is given on the command line. Its secrets come from the environment.
    pub fn at(endpoint: Endpoint) -> Result<Self, InputError> {
        let mut member = Self {
            name: endpoint.name(),
            site: None,
            role: None,
            endpoint,
            login: None,
            snmp: None,
            redis: None,
            algorithm: None,
            writer: None,
        };
        let admitted = Credentials::from_environment(&member.endpoint)
            .map_or(Ok(()), |given| given.admit(&mut member, Path::new("")));
        admitted
            .map_err(|message| InputError { file: member.name.clone(), line: None, message })
            .map(|()| member)
    }
}
