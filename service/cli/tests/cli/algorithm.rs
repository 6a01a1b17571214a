//! From a ConnectX's answer about its algorithm to a plan.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::{
    agents::with_one_nic,
    server::{Server, start_agent},
    support::wait_for,
};

#[test]
fn a_card_is_planned_by_what_it_says_and_not_by_what_was_declared() {
    for (declared, is_slot_on) in [("", 1), (", algorithm: dcqcn", 0)] {
        let desk = with_one_nic(&format!(
            "topology: fabric.yaml\nserve: {{tokens: tokens.yaml}}\ngroups: [{{driver: agent{declared}}}]"
        ));
        desk.write("fabric.yaml", "devices: [{name: gpu1, kind: host}, {name: leaf, kind: switch}]\nlinks: [{a: 'gpu1:eth0', b: 'leaf:1'}]");
        desk.write("sys/class/infiniband/mlx5_0/hca_type", "MT4129");
        desk.write("sys/class/infiniband/mlx5_0/device/uevent", "PCI_SLOT_NAME=0000:08:00.0\n");
        desk.write("mlxreg", &format!("#!/bin/sh\necho 'value | 0x0000000{is_slot_on}'"));
        fs::set_permissions(desk.path("mlxreg"), fs::Permissions::from_mode(0o755)).unwrap();
        desk.issue_token("tester", "operator");
        desk.issue_token("gpu1", "agent");
        let server = Server::start(&desk, 0);
        let _agent = start_agent(
            &desk,
            &format!(
                "--sysfs sys --firmware-tools . --name gpu1 --interval 50ms --token-file gpu1.token --server {}",
                server.url
            ),
        );
        wait_for(|| server.run("collect --json").out.contains("algorithm_evidence").then_some(()));
        desk.write("params.yaml", "mlx5: {rpg_ai_rate: 50}");
        server.run("plan --params params.yaml").says(if is_slot_on == 1 {
            "weir apply"
        } else {
            "eth0 is left alone: it runs another algorithm than DCQCN (DCQCN's slot 15 in PPCC is off)"
        });
    }
}
