//! `weir.yaml`: which devices there are, how to reach them, and what may be written.

mod credentials;
mod group;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use weir_local::Profiles;
use weir_model::{
    input::{InputError, Source, unknown},
    plan::{ChangeKind, Plan},
    selection::Selection,
    topology::{Device, DeviceState, Topology},
    yaml::{self, Located, Text, Version},
};
use weir_remote::gnmi::Login;

use self::{credentials::Credentials, group::Group};
use crate::{Drivers, Endpoint, Member, login_from_environment};

pub struct Config {
    pub topology: Option<Topology>,
    pub state_dir: PathBuf,
    pub profiles: Profiles,
    source: Source,
    /// Relative paths are taken from here.
    folder: PathBuf,
    devices: Vec<Listed>,
    /// The credentials of each group, and then of each target.
    credentials: Vec<Option<Located<Credentials>>>,
    write: Option<Write>,
}

/// Which credentials to use. Commands that only read never open the secret for writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

struct Listed {
    device: Device,
    endpoint: Endpoint,
    /// A place in `Config::credentials`.
    credentials: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    topology: Option<Located<PathBuf>>,
    state_dir: Option<PathBuf>,
    profiles: Option<Located<PathBuf>>,
    #[serde(default)]
    groups: Vec<Located<Group>>,
    #[serde(default)]
    targets: Vec<Located<Single>>,
    write: Option<Write>,
}

/// A device that is given its own target, in place of a group's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Single {
    name: Option<String>,
    target: Text<Endpoint>,
    credentials: Option<Located<Credentials>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Write {
    allow: Vec<ChangeKind>,
    credentials: Option<Located<Credentials>>,
}

impl Config {
    /// Checks all but the secrets, which are read only when they are needed.
    pub fn load(path: &Path) -> Result<Self, InputError> {
        let source = Source::read(path)?;
        let file: File = yaml::parse(&source, "`topology:` and `groups:`, or `targets:`")?;
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        let blame = |line, error: InputError| {
            if error.line.is_some() { error } else { source.error(line, error) }
        };
        let topology = file.topology.map(|Located { line, value }| {
            Source::read(&folder.join(value))
                .and_then(|text| Topology::parse(&text))
                .map_err(|error| blame(line, error))
        });
        if let Some(Located { line, value }) =
            file.profiles.as_ref().filter(|p| !folder.join(&p.value).is_dir())
        {
            return Err(source.error(*line, format!("{} is not a folder", value.display())));
        }
        let mut config = Self {
            topology: topology.transpose()?,
            state_dir: folder.join(file.state_dir.unwrap_or_else(|| "state".into())),
            profiles: Profiles::load(file.profiles.map(|p| folder.join(p.value)).as_deref())?,
            source,
            folder,
            devices: Vec::new(),
            credentials: Vec::new(),
            write: file.write,
        };
        config.add_groups(file.groups, &file.targets)?;
        config.add_targets(file.targets)?;
        Ok(config)
    }

    /// The kinds of change that may be written. Nothing, without `write`.
    pub fn allowed(&self) -> Option<&[ChangeKind]> {
        self.write.as_ref().map(|write| &*write.allow)
    }

    pub fn file(&self) -> &str {
        self.source.name()
    }

    pub fn members(
        &self,
        selection: &Selection,
        access: Access,
    ) -> Result<Vec<Member>, InputError> {
        let mut logins: Vec<Option<Option<Login>>> = vec![None; self.credentials.len()];
        let mut members = Vec::new();
        for Listed { device, endpoint, credentials } in
            self.devices.iter().filter(|listed| selection.matches(&listed.device))
        {
            let login = match &mut logins[*credentials] {
                _ if !matches!(endpoint, Endpoint::Gnmi { .. }) => None,
                Some(login) => login.clone(),
                unread => unread
                    .insert(self.login(self.credentials[*credentials].as_ref(), access)?)
                    .clone(),
            };
            let Device { name, site, role, .. } = device.clone();
            members.push(Member { name, site, role, endpoint: endpoint.clone(), login });
        }
        Ok(members)
    }

    pub fn require_device(&self, name: &str) -> Result<(), String> {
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
            members.push(Member::at(
                endpoint,
                self.login(None, access)?.or_else(login_from_environment),
            ));
        }
        Ok(Drivers::new(members, &self.profiles))
    }

    /// The login for a device whose own credentials are `own`.
    fn login(
        &self,
        own: Option<&Located<Credentials>>,
        access: Access,
    ) -> Result<Option<Login>, InputError> {
        let for_writing = self.write.as_ref().and_then(|write| write.credentials.as_ref());
        let chosen = for_writing.filter(|_| access == Access::Write).or(own);
        chosen
            .map(|given| {
                given.value.login(&self.folder).map_err(|why| self.source.error(given.line, why))
            })
            .transpose()
    }

    /// The last group that matches a device wins. One that none matches is not polled.
    fn add_groups(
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
            self.devices.push(Listed {
                device: device.clone(),
                endpoint: endpoint.anchored(&self.folder),
                credentials: index,
            });
        }
        self.credentials.extend(groups.into_iter().map(|group| group.value.credentials));
        Ok(())
    }

    fn add_targets(&mut self, singles: Vec<Located<Single>>) -> Result<(), InputError> {
        for Located { line, value: Single { name, target: Text(endpoint), credentials } } in singles
        {
            let name = name.unwrap_or_else(|| endpoint.name());
            if self.devices.iter().any(|listed| listed.device.name == name) {
                return Err(self
                    .source
                    .error(line, format!("`{name}` already has a target: remove one")));
            }
            let known = self
                .topology
                .as_ref()
                .and_then(|topology| Some(topology[topology.find_device(&name)?].clone()));
            let device = known.unwrap_or_else(|| Device::new(&name, endpoint.kind()));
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
            });
            self.credentials.push(credentials);
        }
        Ok(())
    }
}
