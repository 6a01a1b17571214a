//! A small fabric on paper. Tests say how its ports are set and how fast its counters move.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use weir_inspection::{Expected, Inspector};
use weir_model::{
    finding::{Finding, Inspection, Severity},
    reading::Snapshot,
    units::Timestamp,
};

/// In bytes a second.
pub(crate) const LINE_RATE: f64 = 50e9;

pub(crate) struct Bench {
    pub(crate) inspector: Inspector,
    /// As a recording has them, by name.
    pub(crate) devices: BTreeMap<String, Value>,
    /// By port and counter.
    rates: BTreeMap<(String, String), f64>,
    second: i64,
}

impl Bench {
    /// At 400G. Host `gpuL-H:eth0` is on `leafL:downH`, and `leafL:upS` is cabled to `spineS:downL`.
    pub(crate) fn leaf_spine(leaves: usize, hosts_per_leaf: usize, spines: usize) -> Self {
        let mut bench = Self {
            inspector: Inspector::new(Expected::default()),
            devices: BTreeMap::new(),
            rates: BTreeMap::new(),
            second: 0,
        };
        for leaf in 1..=leaves {
            for host in 1..=hosts_per_leaf {
                bench.cable(&format!("leaf{leaf}:down{host}"), &format!("gpu{leaf}-{host}:eth0"));
            }
            for spine in 1..=spines {
                bench.cable(&format!("leaf{leaf}:up{spine}"), &format!("spine{spine}:down{leaf}"));
            }
        }
        bench
    }

    /// Only a switch knows its neighbours.
    pub(crate) fn cable(&mut self, a: &str, b: &str) {
        for (near, far) in [(a, b), (b, a)] {
            let ((device, port), (far_device, far_port)) =
                (near.split_once(':').unwrap(), far.split_once(':').unwrap());
            let is_host = device.starts_with("gpu");
            let new = || json!({"name": device, "kind": if is_host { "host" } else { "switch" }, "ports": []});
            let neighbor = (!is_host).then(|| json!({"device": far_device, "port": far_port}));
            let port = json!({"name": port, "up": true, "speed_bps": 8 * LINE_RATE as u64, "mtu": 9100, "pfc_priorities": [3], "neighbor": neighbor});
            self.devices.entry(device.to_owned()).or_insert_with(new)["ports"]
                .as_array_mut()
                .unwrap()
                .push(port);
        }
    }

    /// `name` is `DEVICE:PORT`.
    pub(crate) fn port(&mut self, name: &str) -> &mut Value {
        let (device, port) = name.split_once(':').unwrap();
        let ports = self.devices.get_mut(device).unwrap()["ports"].as_array_mut().unwrap();
        ports.iter_mut().find(|found| found["name"] == port).unwrap()
    }

    /// `key` is such as `rx_bytes`, or for a priority `rx_pause_frames.3`.
    pub(crate) fn counter(&mut self, port: &str, key: &str) -> &mut Value {
        match key.split_once('.') {
            Some((counter, priority)) => &mut self.port(port)["priorities"][priority][counter],
            None => &mut self.port(port)["counters"][key],
        }
    }

    /// From now on, the counter grows by this much each second.
    pub(crate) fn rate(&mut self, port: &str, key: &str, per_second: f64) {
        let counter = self.counter(port, key);
        *counter = counter.as_u64().unwrap_or(0).into();
        self.rates.insert((port.to_owned(), key.to_owned()), per_second);
    }

    pub(crate) fn silence(&mut self, device: &str) {
        self.devices.get_mut(device).unwrap()["error"] = "no answer".into();
    }

    /// Polls now, and then at each interval. Gives the last inspection.
    pub(crate) fn run(&mut self, seconds: i64, interval: i64) -> Inspection {
        let mut last = self.poll();
        for _ in 0..seconds / interval {
            self.second += interval;
            for ((port, key), rate) in self.rates.clone() {
                let counter = self.counter(&port, &key);
                *counter = (counter.as_u64().unwrap() + (rate * interval as f64) as u64).into();
            }
            last = self.poll();
        }
        last
    }

    fn poll(&mut self) -> Inspection {
        let line = json!({"time": Timestamp::from_second(self.second).unwrap(), "devices": Vec::from_iter(self.devices.values())});
        self.inspector.inspect(&serde_json::from_value::<Snapshot>(line).unwrap())
    }
}

/// The keys of the findings that would page.
pub(crate) fn pages(inspection: &Inspection) -> Vec<&str> {
    let would_page =
        |finding: &&Finding| finding.severity > Severity::Info && finding.caused_by.is_none();
    inspection.findings.iter().filter(would_page).map(|finding| finding.key.as_str()).collect()
}
