//! Walks the tables that make a [`Survey`].

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use tokio::time::Instant;
use weir_model::{
    fleet::DeviceError,
    placeholders::{is_mtu, is_port_speed},
    reading::{Description, PortInfo},
    topology::DeviceKind,
    units::BitRate,
};

use super::{
    Agent, Value, Vendors, Walks, lldp,
    names::Names,
    optics, pfc, profile,
    survey::{OPER_STATUS, Survey, under},
    value::at,
};

const SYSTEM: [u32; 7] = [1, 3, 6, 1, 2, 1, 1];

const IF_TABLE: [u32; 9] = [1, 3, 6, 1, 2, 1, 2, 2, 1];

const IFX_TABLE: [u32; 10] = [1, 3, 6, 1, 2, 1, 31, 1, 1, 1];

/// Port channels are left out with the rest: they would count their members twice.
const ETHERNET_TYPES: [u64; 2] = [6, 117];

impl Survey {
    pub(super) async fn make<A: Agent>(
        name: &str,
        vendors: &Vendors,
        walks: &mut Walks<'_, A>,
        made_at: Instant,
    ) -> Result<Self, DeviceError> {
        let scalars = [1, 2, 5].map(|scalar| [&SYSTEM[..], &[scalar, 0]].concat());
        let system = walks.agent.get(&scalars.each_ref().map(|oid| &oid[..])).await?;
        let text = |place: usize| system.get(place)?.text();
        let object_id = if let Some(Value::Oid(oid)) = system.get(1) { &oid[..] } else { &[] };
        let vendor = profile::detect(vendors, object_id, &text(0).unwrap_or_default());
        let device = Description {
            hostname: text(2),
            vendor: Some(vendor.to_owned()),
            firmware: text(0).map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")),
            ..Description::new(name, DeviceKind::Switch)
        };
        let mut survey = Self {
            made_at,
            states: walks.column("link states", &OPER_STATUS).await?,
            vendor: vendor.to_owned(),
            device: device.into(),
            rows: HashMap::new(),
            entities: HashMap::new(),
            names: Names::default(),
            optics: BTreeMap::new(),
            lengths: HashMap::new(),
            unavailable: Vec::new(),
        };
        survey
            .add_ports(walks, vendors.get(vendor).is_some_and(|vendor| vendor.names_from_index))
            .await?;
        for (row, (neighbour, address)) in lldp::neighbours(walks, &survey).await? {
            let port = &mut Arc::make_mut(&mut survey.device).ports[row];
            (port.neighbor, port.neighbor_address) = (Some(neighbour), address);
        }
        if let Some(columns) = vendors.get(vendor).and_then(|vendor| vendor.pfc.as_ref()) {
            pfc::add(walks, &mut survey, columns).await?;
        }
        optics::add(walks, &mut survey, vendors).await?;
        survey.unavailable = std::mem::take(&mut walks.unavailable);
        Ok(survey)
    }

    async fn add_ports<A: Agent>(
        &mut self,
        walks: &mut Walks<'_, A>,
        names_from_index: bool,
    ) -> Result<(), DeviceError> {
        let mut columns = Vec::new();
        for oid in [2, 3, 4, 5, 6, 7]
            .map(|column| under(&IF_TABLE, column))
            .into_iter()
            .chain([1, 15].map(|column| under(&IFX_TABLE, column)))
        {
            columns.push(walks.column("the interfaces", &oid).await?);
        }
        let [descriptions, types, mtus, speeds, macs, wishes, names, high_speeds] = &columns[..]
        else {
            return Ok(());
        };
        let listed = if descriptions.len() > names.len() { descriptions } else { names };
        if listed.is_empty() {
            return Err(DeviceError(
                walks
                    .unavailable
                    .pop()
                    .unwrap_or("it shows no interfaces: is IF-MIB in its view?".to_owned()),
            ));
        }
        let (ports, mut taken) = (&mut Arc::make_mut(&mut self.device).ports, HashSet::new());
        for (index, _) in listed.iter() {
            let &[if_index] = &index[..] else { continue };
            let count = |rows| at(rows, index).and_then(Value::count);
            let numbered = (names_from_index && (1..1000).contains(&if_index))
                .then(|| format!("Ethernet{}", if_index - 1));
            let spellings: Vec<String> = numbered
                .into_iter()
                .chain([names, descriptions].into_iter().filter_map(|rows| at(rows, index)?.text()))
                .collect();
            let is_port = count(types).is_none_or(|kind| ETHERNET_TYPES.contains(&kind));
            let row = is_port.then_some(ports.len());
            // A subinterface may repeat its port's description.
            for spelling in &spellings {
                if is_port || !self.names.is_known(spelling) {
                    self.names.add(spelling, row);
                }
            }
            if !is_port {
                continue;
            }
            let name = spellings.first().filter(|name| taken.insert((*name).clone()));
            let speeds = [count(high_speeds).map(BitRate::mbps), count(speeds).map(BitRate)];
            self.rows.insert(if_index, ports.len());
            ports.push(PortInfo {
                name: name.cloned().unwrap_or_else(|| format!("ifIndex {if_index}")),
                alias: spellings
                    .iter()
                    .find(|other| Some(*other) != name && !other.contains(' '))
                    .cloned(),
                id: Some(if_index.to_string()),
                up: count(&self.states).map(|state| state == 1),
                enabled: count(wishes).map(|wish| wish == 1),
                speed: speeds.into_iter().flatten().find(is_port_speed),
                mtu: count(mtus).and_then(|mtu| mtu.try_into().ok()).filter(is_mtu),
                mac: at(macs, index).and_then(Value::mac),
                ..PortInfo::default()
            });
        }
        Ok(())
    }
}
