//! A folder laid out as the `/sys` of a host with eight mlx5 NICs and NVIDIA's driver.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
};

use weir_model::knobs::Knob;

use crate::load::NICS_OF_A_HOST;

const COUNTERS: &str = "VL15_dropped excessive_buffer_overrun_errors link_downed \
    link_error_recovery local_link_integrity_errors multicast_rcv_packets multicast_xmit_packets \
    port_rcv_constraint_errors port_rcv_data port_rcv_errors port_rcv_packets \
    port_rcv_remote_physical_errors port_rcv_switch_relay_errors port_xmit_constraint_errors \
    port_xmit_data port_xmit_discards port_xmit_packets port_xmit_wait symbol_error \
    unicast_rcv_packets unicast_xmit_packets";
const HW_COUNTERS: &str = "duplicate_request implied_nak_seq_err lifespan local_ack_timeout_err \
    np_cnp_sent np_ecn_marked_roce_packets out_of_buffer out_of_sequence packet_seq_err \
    req_cqe_error req_transport_retries_exceeded resp_cqe_error rnr_nak_retry_err roce_adp_retrans \
    rp_cnp_handled rp_cnp_ignored rx_atomic_requests rx_icrc_encapsulated rx_read_requests \
    rx_write_requests";
const MOVING: [&str; 4] =
    ["port_rcv_data", "port_xmit_data", "port_rcv_packets", "port_xmit_packets"];
const GID_SLOTS: usize = 255;
const GIDS_IN_USE: usize = 4;

pub(super) fn create(root: &Path) -> io::Result<()> {
    for nic in 0..NICS_OF_A_HOST {
        let (port, name) = (port_folder(root, nic), format!("eth{nic}"));
        let (device, net) =
            (root.join(format!("class/infiniband/mlx5_{nic}")), root.join("class/net").join(&name));
        let uevent = format!("DRIVER=mlx5_core\nPCI_SLOT_NAME=0000:{:02x}:00.0", 0x18 + nic);
        let attributes = [
            (&device, "board_id", "MT_0000000838"),
            (&device, "fw_ver", "28.39.1002"),
            (&device, "hca_type", "MT4129"),
            (&device, "device/uevent", &uevent),
            (&device, &format!("device/net/{name}/dev_port"), "0"),
            (&port, "state", "4: ACTIVE"),
            (&port, "phys_state", "5: LinkUp"),
            (&port, "rate", "400 Gb/sec (4X NDR)"),
            (&port, "link_layer", "Ethernet"),
            (&net, "operstate", "up"),
            (&net, "carrier", "1"),
            (&net, "speed", "400000"),
            (&net, "mtu", "9100"),
            (&net, "address", &format!("02:00:00:00:00:{nic:02x}")),
        ];
        attributes.iter().try_for_each(|(folder, file, text)| write(&folder.join(file), text))?;
        for (folder, files) in [("counters", COUNTERS), ("hw_counters", HW_COUNTERS)] {
            files.split(' ').try_for_each(|file| write(&port.join(folder).join(file), "0"))?;
        }
        for slot in 0..GID_SLOTS {
            let end = if slot < GIDS_IN_USE { "ffff:0a00:0001" } else { "0000:0000:0000" };
            write(&port.join(format!("gids/{slot}")), &format!("0000:0000:0000:0000:0000:{end}"))?;
            write(
                &port.join(format!("gid_attrs/types/{slot}")),
                if slot < GIDS_IN_USE { "RoCE v2" } else { "" },
            )?;
            write(
                &port.join(format!("gid_attrs/ndevs/{slot}")),
                if slot < GIDS_IN_USE { &name } else { "" },
            )?;
        }
        for &knob in Knob::ALL {
            let is_at_receiver = matches!(knob, Knob::CnpGap | Knob::CnpDscp | Knob::CnpPriority);
            let side = if is_at_receiver { "roce_np" } else { "roce_rp" };
            write(&net.join(format!("ecn/{side}/{knob}")), &knob.spec().default.to_string())?;
        }
        (0..8).try_for_each(|priority| {
            write(&net.join(format!("ecn/roce_rp/enable/{priority}")), "1")
        })?;
    }
    count(root, 0).map(drop)
}

/// Moves the counters to where they are at this poll, and gives the bytes that a NIC has received.
pub(super) fn count(root: &Path, poll: u32) -> io::Result<u64> {
    let words = 1_000_000_000_000 + u64::from(poll) * 25_000_000_001;
    for nic in 0..NICS_OF_A_HOST {
        for file in MOVING {
            // In place, so that no reader finds it empty.
            let path = port_folder(root, nic).join("counters").join(file);
            OpenOptions::new()
                .write(true)
                .open(path)?
                .write_all(format!("{words}\n").as_bytes())?;
        }
    }
    Ok(4 * words)
}

fn port_folder(root: &Path, nic: usize) -> PathBuf {
    root.join(format!("class/infiniband/mlx5_{nic}/ports/1"))
}

fn write(path: &Path, line: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, format!("{line}\n"))
}
