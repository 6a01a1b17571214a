//! Replies that no interface of a test machine gives, laid out from the kernel's and the modules' specifications.

use serde_json::json;
use weir_kit::damaged_bytes;
use weir_local::kernel::{Kernel, Linux, dcb_capping, decode_optics, parse_dcb};
use weir_model::reading::PortInfo;

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat()
}

/// PFC on priority 3, a 7 m cable, DSCP 26 in priority 3 and 48 in 6, and one entry that is not for DSCP.
fn dcb_reply() -> Vec<u8> {
    let pfc = [&[8, 1 << 3, 0, 0][..], &7u16.to_ne_bytes(), &[0; 130]].concat();
    let entry = |selector, priority, protocol: u16| {
        attribute(1, &[&[selector, priority][..], &protocol.to_ne_bytes()].concat())
    };
    let table = [entry(5, 3, 26), entry(5, 6, 48), entry(1, 4, 7)].concat();
    let ieee = [attribute(2, &pfc), attribute(3, &table)].concat();
    [vec![0, 21, 0, 0], attribute(1, b"eth\0"), attribute(13, &ieee)].concat()
}

#[test]
fn dcb_gives_pfc_trust_and_the_cable() {
    let mut port = PortInfo { driver: Some("mlx5_core".into()), ..PortInfo::default() };
    parse_dcb(&dcb_reply(), &mut port);
    let dscp = format!("{}3{}6{}", "-".repeat(26), "-".repeat(21), "-".repeat(15));
    let expected = json!({
        "name": "", "driver": "mlx5_core", "pfc_priorities": [3], "cable_length_mm": 7000,
        "trust": "dscp", "dscp_priorities": dscp,
    });
    assert_eq!(json!(port), expected);
}

#[test]
fn a_cap_is_written_to_the_class_that_roce_is_in_and_to_no_other() {
    // In `struct ieee_ets`, `prio_tc` follows three bytes and three arrays of eight. Rates are in kb/s.
    let (mut ets, rates) =
        ([0; 60], |roce: u64| [7, 0, 0, 0, 0, roce, 0, 0].map(u64::to_ne_bytes).concat());
    ets[3 + 3 * 8 + 3] = 5;
    let ieee = [
        attribute(1, &ets),
        attribute(7, &rates(25_000_000)),
        attribute(2, &[8, 1 << 3, 0, 0, 0, 0, 0, 0]),
    ]
    .concat();
    let (reply, mut port) = (
        [vec![0, 21, 0, 0], attribute(13, &ieee)].concat(),
        PortInfo { driver: Some("mlx5_core".into()), ..PortInfo::default() },
    );
    parse_dcb(&reply, &mut port);
    assert_eq!(port.rate_cap_mbps, Some(25_000));
    let expected = [
        vec![0, 20, 0, 0],
        attribute(1, b"eth\0"),
        attribute(13 | 0x8000, &attribute(7, &rates(4_800_000))),
    ]
    .concat();
    assert_eq!(
        [dcb_capping("eth", &reply, 4800), dcb_capping("eth", &dcb_reply(), 4800)],
        [Some(expected), None]
    );
}

#[test]
fn a_damaged_dcb_reply_gives_only_what_could_be() {
    for reply in damaged_bytes(&dcb_reply()) {
        let mut port = PortInfo::default();
        parse_dcb(&reply, &mut port);
        assert!(port.pfc_priorities.iter().flatten().all(|&priority| priority < 8));
        assert!(port.dscp_priorities.is_none_or(|digits| digits.len() == 64));
    }
}

/// The lower half at each I2C address, then upper pages 0, 1 and 0x11.
fn monitors(memory: &[u8]) -> Vec<(String, u64)> {
    let values = decode_optics(|page| {
        let half = match (page.upper, page.number) {
            (false, _) => usize::from(page.i2c_address - 0x50),
            (true, number) => 2 + usize::from(number.min(2)),
        };
        Ok(memory.iter().skip(128 * half).take(128).copied().collect())
    });
    values.unwrap().into_iter().map(|(key, value)| (key.to_string(), value)).collect()
}

/// 30.5 °C, and on one lane 0.5 mW in, 0.25 mW out and a bias of 6 mA, at these places.
fn module(kind: u8, places: [usize; 4]) -> Vec<u8> {
    let mut memory = vec![0; 5 * 128];
    (memory[0], memory[92]) = (kind, 0x68);
    for (at, value) in places.into_iter().zip([0x1e80u16, 5000, 2500, 3000]) {
        memory[at..at + 2].copy_from_slice(&value.to_be_bytes());
    }
    memory
}

#[test]
fn each_kind_of_module_gives_its_monitors() {
    let page_11 = 3 * 128;
    let modules = [
        (0, module(0x03, [128 + 96, 128 + 104, 128 + 102, 128 + 100])),
        (1, module(0x11, [22, 36, 52, 44])),
        (7, module(0x19, [14, page_11 + 200, page_11 + 168, page_11 + 184])),
    ];
    for (lane, memory) in modules {
        let expected = [
            ("module_temperature_mk".to_owned(), 303_650),
            (format!("rx_power_nw.{lane}"), 500_000),
            (format!("tx_power_nw.{lane}"), 250_000),
            (format!("laser_bias_ua.{lane}"), 6_000),
        ];
        assert_eq!(monitors(&memory), expected);
        assert!(damaged_bytes(&memory).all(|memory| monitors(&memory).len() <= 1 + 3 * 8));
    }
    let mut copper = module(0x11, [22, 36, 52, 44]);
    copper[128 + 147] = 0xa0;
    assert_eq!(monitors(&copper), []);
}

#[test]
fn the_real_kernel_answers_for_loopback_and_refuses_what_is_not_there() {
    assert!(Linux.link("lo").unwrap().enabled);
    for name in ["no-such-0", "a-name-that-is-far-too-long"] {
        assert!(Linux.link(name).is_err() && Linux.statistics(name, &mut |_, _| {}).is_err());
    }
}
