//! What hosts give: DCB netlink, a module's memory, Slurm's tables and the rows of `weir probe`.

#![no_main]

use std::sync::LazyLock;

use weir_formats::parse_topology;
use weir_jobs::slurm;
use weir_local::kernel::{dcb_capping, decode_optics, parse_dcb};
use weir_model::{addresses::Addresses, input::Source, reading::PortInfo, topology::Topology};
use weir_orchestrator::probes::{Probes, check_version};

const FABRIC: &str = include_str!("../../../configs/lab/fabric.yaml");

static TOPOLOGY: LazyLock<Option<Topology>> =
    LazyLock::new(|| parse_topology(&Source::new("fabric", FABRIC)).ok());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    parse_dcb(bytes, &mut PortInfo { driver: Some("mlx5_core".into()), ..PortInfo::default() });
    let _ = dcb_capping("eth0", bytes, 100);
    let _ = decode_optics(|page| {
        let half = usize::from(page.number % 8) * 2 + usize::from(page.upper);
        Ok(bytes.chunks(128).nth(half).unwrap_or_default().to_vec())
    });

    let (text, Some(topology)) = (String::from_utf8_lossy(bytes), &*TOPOLOGY) else {
        panic!("the lab's fabric cannot be read")
    };
    let _ = slurm::rows(&text, "|").map(slurm::parse_queue);
    let _ = slurm::rows(&text, "|").map(slurm::parse_nodes);
    let _ = check_version(&text);
    if let Ok(row) = Vec::from_iter(text.split(',')).try_into() {
        let _ = Probes::default().add(row, topology, &Addresses::new(topology, []));
    }
});
