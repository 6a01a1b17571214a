//! H3C's WRED tables through SNMP (HH3C-IFQOS2-MIB). The MIB names no unit and has no ECN flag, so the
//! operator states both. A write goes to the running configuration, and has no timer.

use std::collections::BTreeMap;

use weir_model::fleet::DeviceError;

use super::{
    Access, Secret,
    curves::{Curves, Edit, whole_units},
};
use crate::snmp::{Agent, Network, Oid, Value};

/// `hh3cIfQoSWredGroupGroup`, and columns under it.
const WRED: [u32; 12] = [1, 3, 6, 1, 4, 1, 25506, 2, 65, 1, 6, 1];
const TABLE_NAME: [u32; 3] = [2, 1, 2];
const TABLE_TYPE: [u32; 3] = [2, 1, 3];
const CURVE: [[u32; 3]; 3] = [[3, 1, 3], [3, 1, 4], [3, 1, 5]];
const TABLE_OF_PORT: [u32; 3] = [4, 1, 1];
const IF_NAME: [u32; 11] = [1, 3, 6, 1, 2, 1, 31, 1, 1, 1, 1];
/// The type of a table whose rows are queues.
const BY_QUEUE: Value = Value::Number(8);
/// The drop level of traffic that no policer has marked down.
const GREEN: u32 = 0;

pub(super) struct H3c {
    access: Access,
    agent: Option<Network>,
}

impl H3c {
    pub(super) fn new(access: Access) -> Self {
        let agent = match &access.secret {
            Some(Secret::Snmp(secrets)) => {
                Some(Network::new(access.host.clone(), access.port, secrets.clone()))
            }
            _ => None,
        };
        Self { access, agent }
    }

    pub(super) async fn curves(&self) -> Result<Curves, DeviceError> {
        let (tables, mut curves) = (self.tables().await?, Curves::default());
        for (&table, name) in &tables {
            let in_bytes = |cells: u64| cells.checked_mul(self.access.step.0);
            match self.curve(table).await? {
                Some([low, high, pmax]) => {
                    curves.add(name, [in_bytes(low), in_bytes(high), Some(pmax)], true);
                }
                None => {
                    let why = format!("has no row for queue {}", self.access.queue);
                    curves.unreadable.insert(name.clone(), why);
                }
            }
        }
        let ports = self.column(&IF_NAME).await?;
        for (port, table) in self.column(&oid(TABLE_OF_PORT, &[])).await? {
            let table = table.count().and_then(|table| tables.get(&table.try_into().ok()?));
            if let Some(port) = ports.get(&port).and_then(Value::text) {
                curves.bind(&port, table.map(String::as_str));
            }
        }
        // The MIB does not show the curves that are set on a port itself.
        if curves.ports.values().all(Option::is_none) {
            return Err(self.access.error("no port has a WRED table (`qos wred apply`)"));
        }
        Ok(curves)
    }

    /// One request, which an agent takes whole or not at all.
    pub(super) async fn write(&self, (name, curve): Edit<'_>) -> Result<(), DeviceError> {
        let values = whole_units(curve, self.access.step).map_err(|why| self.access.error(why))?;
        if values[0] == values[1] {
            return Err(self.access.error("kmax must be above kmin"));
        }
        let table = self.tables().await?.into_iter().find(|(_, found)| found == name);
        let (table, _) =
            table.ok_or_else(|| self.access.error(format!("there is no profile {name}")))?;
        let values = values.map(|value| i32::try_from(value).unwrap_or(i32::MAX));
        let bindings: Vec<_> = self.oids_of_curve(table).into_iter().zip(values).collect();
        self.agent()?.set(&bindings).await
    }

    /// Their names, by index.
    async fn tables(&self) -> Result<BTreeMap<u32, String>, DeviceError> {
        let names = self.column(&oid(TABLE_NAME, &[])).await?.into_iter();
        Ok(names.filter_map(|(table, name)| Some((table, name.text()?))).collect())
    }

    async fn curve(&self, table: u32) -> Result<Option<[u64; 3]>, DeviceError> {
        let [low, high, pmax] = self.oids_of_curve(table);
        let values = self.agent()?.get(&[&oid(TABLE_TYPE, &[table]), &low, &high, &pmax]).await?;
        let [BY_QUEUE, low, high, pmax] = &values[..] else { return Ok(None) };
        Ok(low.count().zip(high.count()).zip(pmax.count()).map(|((a, b), c)| [a, b, c]))
    }

    fn oids_of_curve(&self, table: u32) -> [Oid; 3] {
        CURVE.map(|column| oid(column, &[table, self.access.queue.into(), GREEN]))
    }

    /// Of a table whose index is one number.
    async fn column(&self, oid: &[u32]) -> Result<BTreeMap<u32, Value>, DeviceError> {
        let rows = self.agent()?.walk(oid, None).await?.into_iter();
        Ok(rows.filter_map(|(index, value)| Some((*index.first()?, value))).collect())
    }

    fn agent(&self) -> Result<&Network, DeviceError> {
        self.agent.as_ref().ok_or_else(|| self.access.error("the `writer` needs `credentials`"))
    }
}

fn oid(column: [u32; 3], index: &[u32]) -> Oid {
    [&WRED[..], &column, index].concat()
}
