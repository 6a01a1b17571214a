//! A first configuration, from a cabling sheet or from one switch and its LLDP neighbours.

mod crawl;
mod probe;
mod text;

use std::{
    collections::BTreeMap,
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use futures_util::{StreamExt, stream};
use weir_api::Failure;
use weir_drivers::Endpoint;
use weir_formats::ToYaml;
use weir_inventory::Options;
use weir_model::topology::{Device, DeviceKind, DeviceState, Topology};
use weir_remote::Profiles;

pub use self::probe::{Access, Typed};
use self::probe::{Prober, Way};

/// Switches that are tried at once.
const CONCURRENCY: usize = 64;
const DISCOVERED: &str = "fabric.yaml";

pub enum Origin {
    Sheets(Vec<PathBuf>, Options),
    Switch(Endpoint),
}

pub struct InitRequest {
    pub origin: Origin,
    /// For switches that have no address. `{name}` stands for the name.
    pub address: Option<String>,
    pub access: Access,
}

/// What was found, before anything is written.
pub struct Survey {
    pub topology: Topology,
    /// The devices that each driver reads.
    ways: BTreeMap<Way, Vec<String>>,
    /// Why each of the other switches was not read.
    pub silent: BTreeMap<String, String>,
    /// The switches that could not be tried.
    pub without_address: Vec<String>,
    pub notes: Vec<String>,
}

impl InitRequest {
    pub async fn survey(&self) -> Result<Survey, Failure> {
        let profiles = Profiles::load(None)?;
        let prober = Prober { access: &self.access, profiles: &profiles };
        let (files, options) = match &self.origin {
            Origin::Switch(first) => {
                return crawl::from(first, self.address.as_deref(), &self.access, &profiles).await;
            }
            Origin::Sheets(files, options) => (files, options),
        };
        let imported = weir_inventory::import_all(files, options)?;
        let (mut survey, mut switches) =
            (Survey::new(imported.topology.clone(), imported.notes), Vec::new());
        for (_, device) in
            imported.topology.devices().filter(|(_, it)| it.state != DeviceState::Planned)
        {
            let patterned = || Some(self.address.as_ref()?.replace("{name}", &device.name));
            match (device.kind, device.address.clone()) {
                (DeviceKind::Host, Some(root))
                    if Path::new(&root).is_absolute() && Path::new(&root).is_dir() =>
                {
                    survey.add(
                        &device.name,
                        Ok(Way { driver: "sysfs", port: None, plaintext: false, has_login: false }),
                    );
                }
                (DeviceKind::Host, _) => {}
                (DeviceKind::Switch, own) => match own.or_else(patterned) {
                    None => survey.without_address.push(device.name.clone()),
                    address => switches.push(Device { address, ..device.clone() }),
                },
            }
        }
        let tries = stream::iter(&switches)
            .map(async |it| (&it.name, prober.find(it, None).await.map(|(way, _)| way)));
        for (name, way) in tries.buffered(CONCURRENCY).collect::<Vec<_>>().await {
            survey.add(name, way);
        }
        Ok(survey)
    }

    /// Fails if it would overwrite a file.
    pub fn check_folder(&self, folder: &Path) -> Result<(), Failure> {
        let discovered = matches!(self.origin, Origin::Switch(_)).then_some(DISCOVERED);
        let mut files = ["weir.yaml"].into_iter().chain(discovered).map(|name| folder.join(name));
        match files.find(|file| file.exists()) {
            Some(file) => Err(Failure::usage(format!(
                "{} is there already: move it away, or give another --dir",
                file.display()
            ))),
            None => Ok(()),
        }
    }

    /// Gives the path of `weir.yaml`, which is written last.
    pub fn write(&self, survey: &Survey, folder: &Path) -> Result<PathBuf, Failure> {
        fs::create_dir_all(folder).map_err(Failure::unwritable(folder))?;
        let Typed { login, community } = &self.access.typed;
        let files = [
            (
                DISCOVERED,
                matches!(self.origin, Origin::Switch(_)).then(|| survey.topology.to_yaml()),
                0o644,
            ),
            (text::PASSWORD_FILE, login.as_ref().map(|login| login.password.clone()), 0o600),
            (text::COMMUNITY_FILE, community.clone(), 0o600),
            ("weir.yaml", Some(text::config(self, survey, folder)), 0o644),
        ];
        for (name, contents, mode) in files {
            let (Some(contents), file) = (contents, folder.join(name)) else { continue };
            let opened = OpenOptions::new().write(true).create_new(true).mode(mode).open(&file);
            opened
                .and_then(|mut it| it.write_all(contents.as_bytes()))
                .map_err(Failure::unwritable(&file))?;
        }
        Ok(folder.join("weir.yaml"))
    }
}

impl Survey {
    fn new(topology: Topology, notes: Vec<String>) -> Self {
        Self {
            topology,
            ways: BTreeMap::new(),
            silent: BTreeMap::new(),
            without_address: Vec::new(),
            notes,
        }
    }

    fn add(&mut self, name: &str, way: Result<Way, String>) {
        match way {
            Ok(way) => self.ways.entry(way).or_default().push(name.to_owned()),
            Err(why) => drop(self.silent.insert(name.to_owned(), why)),
        }
    }

    /// Each driver, with the devices that answered to it.
    pub fn drivers(&self) -> impl Iterator<Item = (&'static str, &[String])> {
        self.ways.iter().map(|(way, names)| (way.driver, names.as_slice()))
    }

    pub fn has_read_a_switch(&self) -> bool {
        self.ways.keys().any(|way| way.driver != "sysfs")
    }

    pub fn hosts_not_read(&self) -> usize {
        let read: usize = self
            .drivers()
            .filter(|(driver, _)| *driver == "sysfs")
            .map(|(_, names)| names.len())
            .sum();
        self.topology.devices().filter(|(_, device)| device.kind == DeviceKind::Host).count() - read
    }
}
