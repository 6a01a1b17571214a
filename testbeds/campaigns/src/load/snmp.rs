//! Plays a switch that answers SNMP v2c with the standard MIBs and Arista's.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use async_snmp::{Oid, Value};
use tokio::net::UdpSocket;
use weir_lab::snmp::{Mib, put, text};
use weir_model::counters::{Counter, Counter::*, Key};

use super::{Device, traffic};

/// A column that is read at each poll.
pub(crate) struct Column {
    pub(crate) oid: &'static str,
    /// Where the port, the priority and a queue's type stand in a row's index.
    pub(crate) index: &'static [Part],
    content: Content,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Port,
    Priority,
    Unicast,
}

#[derive(Clone, Copy)]
enum Content {
    Wide(Counter),
    Narrow(Counter),
    Zero,
    /// Up, or switched on.
    One,
}

use Content::*;
use Part::*;

const fn column(oid: &'static str, index: &'static [Part], content: Content) -> Column {
    Column { oid, index, content }
}

pub(crate) const COLUMNS: [Column; 24] = [
    column("1.3.6.1.2.1.2.2.1.8", &[Port], One),
    column("1.3.6.1.2.1.2.2.1.13", &[Port], Narrow(RxDrops)),
    column("1.3.6.1.2.1.2.2.1.14", &[Port], Narrow(RxErrors)),
    column("1.3.6.1.2.1.2.2.1.19", &[Port], Narrow(Drops)),
    column("1.3.6.1.2.1.2.2.1.20", &[Port], Narrow(TxErrors)),
    column("1.3.6.1.2.1.10.7.10.1.5", &[Port], Wide(RxLinkPauseFrames)),
    column("1.3.6.1.2.1.10.7.10.1.6", &[Port], Wide(TxLinkPauseFrames)),
    column("1.3.6.1.2.1.10.7.11.1.2", &[Port], Wide(RxCrcErrors)),
    column("1.3.6.1.2.1.31.1.1.1.6", &[Port], Wide(RxBytes)),
    column("1.3.6.1.2.1.31.1.1.1.7", &[Port], Wide(RxPackets)),
    column("1.3.6.1.2.1.31.1.1.1.8", &[Port], Zero),
    column("1.3.6.1.2.1.31.1.1.1.9", &[Port], Zero),
    column("1.3.6.1.2.1.31.1.1.1.10", &[Port], Wide(TxBytes)),
    column("1.3.6.1.2.1.31.1.1.1.11", &[Port], Wide(TxPackets)),
    column("1.3.6.1.2.1.31.1.1.1.12", &[Port], Zero),
    column("1.3.6.1.2.1.31.1.1.1.13", &[Port], Zero),
    column("1.3.6.1.4.1.30065.3.6.1.2.1.5", &[Port, Priority, Unicast], Wide(TxBytes)),
    column("1.3.6.1.4.1.30065.3.6.1.2.1.6", &[Port, Priority, Unicast], Wide(Drops)),
    column("1.3.6.1.4.1.30065.3.11.1.1.1.3", &[Port, Priority], Wide(TxPauseFrames)),
    column("1.3.6.1.4.1.30065.3.11.1.1.1.4", &[Port, Priority], Wide(RxPauseFrames)),
    column("1.3.6.1.4.1.30065.3.11.1.2.1.4", &[Port, Unicast, Priority], Wide(WatchdogStorms)),
    column("1.3.6.1.4.1.30065.3.11.1.2.1.5", &[Port, Unicast, Priority], Wide(WatchdogRestores)),
    column("1.3.6.1.4.1.30065.3.13.1.9.1.3", &[Port, Priority], One),
    column("1.3.6.1.4.1.30065.3.13.1.9.1.4", &[Port, Priority], Wide(EcnMarkedPackets)),
];

impl Column {
    /// One for each row that a port has.
    pub(crate) fn priorities(&self) -> Vec<Option<u8>> {
        if self.index.contains(&Priority) { (0..8).map(Some).collect() } else { vec![None] }
    }

    fn key(&self, index: Option<u8>) -> Option<Key> {
        let (Wide(counter) | Narrow(counter)) = self.content else { return None };
        Some(Key { counter, index })
    }
}

pub(super) fn keys() -> impl Iterator<Item = Key> {
    COLUMNS
        .iter()
        .flat_map(|column| column.priorities().into_iter().filter_map(|at| column.key(at)))
}

/// Its counters move when it is asked, if they have stood for `cache`.
pub(super) async fn serve(socket: UdpSocket, device: Device, cache: Duration) -> Result<()> {
    let (mut mib, mut sources) = (names(device), Vec::new());
    // The columns are in order, and so these are in the order of the MIB's counters.
    for column in &COLUMNS {
        for (port, priority) in (0..device.ports())
            .flat_map(|port| column.priorities().into_iter().map(move |at| (port, at)))
        {
            let index = column.index.iter().map(|part| match part {
                Port => port as u32 + 1,
                Priority => priority.unwrap_or(0).into(),
                Unicast => 0,
            });
            let value = match column.content {
                One => Value::Integer(1),
                Narrow(_) => Value::Counter32(0),
                Wide(_) | Zero => Value::Counter64(0),
            };
            if !matches!(column.content, One) {
                sources.push(column.key(priority).map(|key| (port, key)));
            }
            put(&mut mib, column.oid, &index.collect::<Vec<_>>(), value);
        }
    }
    let (mut mib, mut moved_at) = (Arc::new(mib), None::<Instant>);
    let current = move || {
        if moved_at.is_none_or(|time| time.elapsed() >= cache) {
            moved_at = Some(Instant::now());
            let (millis, mut sources) = (traffic::millis(), sources.iter());
            let mut next = || {
                sources
                    .next()
                    .copied()
                    .flatten()
                    .map_or(0, |(port, key)| device.value(port, key, millis))
            };
            for value in Arc::make_mut(&mut mib).values_mut() {
                match value {
                    Value::Counter32(count) => *count = next() as u32,
                    Value::Counter64(count) => *count = next(),
                    Value::TimeTicks(ticks) => *ticks = (millis / 10) as u32,
                    _ => {}
                }
            }
        }
        mib.clone()
    };
    weir_lab::snmp::serve(socket, current).await;
    Ok(())
}

/// What Weir reads only once a minute.
fn names(device: Device) -> Mib {
    let mut mib = Mib::new();
    let system = [
        (1, text("Simulated switch")),
        (2, Value::ObjectIdentifier(Oid::new([1, 3, 6, 1, 4, 1, 30065, 1, 1]))),
        (3, Value::TimeTicks(0)),
        (5, text(&device.name())),
    ];
    for (scalar, value) in system {
        put(&mut mib, "1.3.6.1.2.1.1", &[scalar, 0], value);
    }
    for (port, index) in (0..device.ports()).zip(1..) {
        let (name, far) = (device.port_name(port).port, device.neighbour(port));
        let columns = [
            ("1.3.6.1.2.1.2.2.1.2", text(&name)),
            ("1.3.6.1.2.1.2.2.1.3", Value::Integer(6)),
            ("1.3.6.1.2.1.2.2.1.4", Value::Integer(9100)),
            ("1.3.6.1.2.1.2.2.1.7", Value::Integer(1)),
            ("1.3.6.1.2.1.31.1.1.1.1", text(&name)),
            ("1.3.6.1.2.1.31.1.1.1.15", Value::Gauge32(400_000)),
            ("1.0.8802.1.1.2.1.3.7.1.3", text(&name)),
        ];
        for (oid, value) in columns {
            put(&mut mib, oid, &[index], value);
        }
        for (column, value) in
            [(6, Value::Integer(5)), (7, text(&far.port)), (9, text(&far.device))]
        {
            put(&mut mib, "1.0.8802.1.1.2.1.4.1.1", &[column, 0, index, 1], value);
        }
    }
    mib
}
