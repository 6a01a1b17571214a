//! Agents that misbehave, and walks with what no capture has: pauses that are not zero.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_snmp::{
    DecodeConfig, Oid, PduType, ResponsePdu, Value, VarBind, Version, message::CommunityMessage,
};
use serde_json::json;
use tokio::net::UdpSocket;
use weir_kit::{damaged_bytes, damaged_text};
use weir_model::{counters::Counter, input::Source, rates::Tracker};
use weir_remote::{
    Profiles,
    snmp::{Network, SavedWalk, Secrets, Snmp},
};

use crate::recorded;

/// LLDP's local port 12 is `Ethernet44`, whose `ifIndex` is 48.
const WALK: &str = r#"
.1.0.8802.1.1.2.1.3.7.1.3.12 = STRING: "Ethernet44"
.1.0.8802.1.1.2.1.4.1.1.6.0.12.1 = INTEGER: macAddress(3)
.1.0.8802.1.1.2.1.4.1.1.7.0.12.1 = Hex-STRING: 02 00 00
41 42 43
.1.0.8802.1.1.2.1.4.1.1.9.0.12.1 = STRING: "gpu001"
.1.3.6.1.2.1.1.1.0 = STRING: "Some switch,
on two lines"
.1.3.6.1.2.1.1.3.0 = Timeticks: (8640000) 1 day, 0:00:00.00
.1.3.6.1.2.1.2.2.1.5.48 = Gauge32: 4294967295
.1.3.6.1.2.1.31.1.1.1.1.12 = STRING: "Ethernet8"
.1.3.6.1.2.1.31.1.1.1.1.48 = STRING: Ethernet44
.1.3.6.1.2.1.31.1.1.1.6.48 = Counter64: 18446744073709551000
.1.3.6.1.2.1.31.1.1.1.15.48 = Gauge32: 400000
"#;

fn saved(text: &str) -> Result<Snmp<SavedWalk>, weir_model::input::InputError> {
    thread_local!(static PROFILES: Profiles = Profiles::load(None).unwrap());
    let walk = SavedWalk::parse(&Source::new("walk", text))?;
    Ok(PROFILES.with(|profiles| Snmp::new(walk, profiles)))
}

pub(crate) async fn read(text: &str) -> serde_json::Value {
    recorded(saved(text).unwrap().read("leaf").await.unwrap())
}

#[tokio::test]
async fn a_neighbour_is_placed_through_lldps_own_table_of_ports() {
    let expected = json!([
        {"name": "Ethernet8", "id": "12", "counters": {}},
        {
            "name": "Ethernet44", "id": "48", "speed_bps": 400_000_000_000u64,
            "neighbor": {"device": "gpu001", "port": "02:00:00:41:42:43"},
            "counters": {"rx_bytes": 18_446_744_073_709_551_000u64},
        },
    ]);
    assert_eq!(read(WALK).await["ports"], expected);

    let unknown = read(&WALK.replace("\"Ethernet44\"", "\"Slot 9\"")).await;
    assert!(!unknown["ports"].to_string().contains("gpu001"));
    assert_eq!(
        unknown["unavailable"],
        json!(["LLDP: its local port 12 cannot be matched to an interface"])
    );
}

/// The columns are from each vendor's MIB, in which requests are sent and indications received.
#[tokio::test]
async fn every_vendors_pauses_have_one_direction() {
    let vendors = [
        ("arista", "30065.1.3011", "30065.3.11.1.1.1.4.48.3", "30065.3.11.1.1.1.3.48.3"),
        ("cisco", "9.12.3.1.3.1812", "9.9.813.1.2.1.3.48.3", "9.9.813.1.2.1.2.48.3"),
        ("cumulus", "40310", "40310.2.2.3.1.10.48", "40310.2.2.3.1.11.48"),
        ("dell-os9", "6027.1.3.14", "6027.3.27.1.11.1.3.48.4", "6027.3.27.1.11.1.2.48.4"),
        ("juniper", "2636.1.1.1.4.82", "2636.3.15.11.1.4.48.3", "2636.3.15.11.1.3.48.3"),
    ];
    for (vendor, id, received, sent) in vendors {
        let device = read(&format!(
            "{WALK}.1.3.6.1.2.1.1.2.0 = OID: .1.3.6.1.4.1.{id}
             .1.3.6.1.4.1.{received} = Counter64: 5\n.1.3.6.1.4.1.{sent} = Counter64: 7"
        ))
        .await;
        assert_eq!(device["vendor"], vendor);
        let expected = json!({"3": {"rx_pause_frames": 5, "tx_pause_frames": 7}});
        assert_eq!(device["ports"][1]["priorities"], expected, "{vendor}");
    }
}

#[tokio::test]
async fn h3c_shows_which_priorities_are_lossless_unless_it_negotiates_them() {
    for (mode, bits, expected) in [
        (1, "18", json!([3, 4])),
        (1, "80", json!([0])),
        (2, "18", json!([])),
        (3, "18", json!(null)),
    ] {
        let device = read(&format!(
            "{WALK}.1.3.6.1.2.1.1.2.0 = OID: .1.3.6.1.4.1.25506.1.1
             .1.3.6.1.4.1.25506.2.40.2.3.2.1.11.48 = INTEGER: {mode}
             .1.3.6.1.4.1.25506.2.40.2.3.2.1.12.48 = Hex-STRING: {bits}"
        ))
        .await;
        assert_eq!(device["ports"][1]["pfc_priorities"], expected);
    }
}

#[tokio::test]
async fn octets_in_32_bits_give_no_rate_on_a_fast_port() {
    let (mut tracker, mut rates) = (Tracker::default(), Vec::new());
    for (second, count) in [(0, 0), (1, 1000)] {
        let narrow = format!(
            "2.2.1.10.48 = Counter32: {count}\n.1.3.6.1.2.1.2.2.1.14.48 = Counter32: {count}"
        );
        let walk = WALK.replace("31.1.1.1.6.48 = Counter64: 18446744073709551000", &narrow);
        let mut reading = saved(&walk).unwrap().read("leaf").await.unwrap();
        reading.time = weir_model::units::Timestamp::from_second(second).unwrap();
        let found = tracker.update(&reading).per_second;
        rates = [Counter::RxBytes, Counter::RxErrors].map(|counter| found.total(counter, 1)).into();
    }
    assert_eq!(rates, [None, Some(1000.0)]);
}

#[tokio::test]
async fn a_damaged_walk_is_read_or_refused_with_a_line() {
    let mut refused = 0;
    for text in damaged_text(WALK) {
        match saved(&text) {
            Ok(switch) => drop(switch.read("leaf").await),
            Err(error) => refused += usize::from(error.line.unwrap() <= 16),
        }
    }
    assert!(refused > 50);
    let named = saved("IF-MIB::ifName.1 = STRING: eth0").err().unwrap();
    assert!(named.message.contains("snmpbulkwalk -On"));
}

/// What an agent was asked for, and its honest answer.
struct Exchange {
    first: String,
    rows: u32,
    values: Vec<VarBind>,
}

/// An agent of 30 ports. `meddle` may change an answer or withhold it, and `garble` adds datagrams before it.
async fn agent(
    mut meddle: impl FnMut(Exchange) -> Option<Vec<VarBind>> + Send + 'static,
    garble: fn(&[u8]) -> Vec<Vec<u8>>,
) -> Snmp<Network> {
    let mut mib = BTreeMap::new();
    for port in 1..=30 {
        let oid = |column| Oid::parse(&format!("1.3.6.1.2.1.31.1.1.1.{column}.{port}")).unwrap();
        mib.insert(oid(1), Value::OctetString(format!("swp{port}").into()));
        mib.extend([6, 10].map(|column| (oid(column), Value::Counter64(column))));
    }
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let port = socket.local_addr().unwrap().port();
    tokio::spawn(async move {
        let mut buffer = [0; 2048];
        while let Ok((length, peer)) = socket.recv_from(&mut buffer).await {
            let request =
                CommunityMessage::decode(buffer[..length].to_vec().into(), DecodeConfig::default());
            let pdu = request.unwrap().value.into_pdu().unwrap();
            let (first, rows) =
                (&pdu.varbinds()[0].oid, pdu.get_bulk_fields().map_or(0, |(_, rows)| rows));
            let values = if pdu.pdu_type() == PduType::GetRequest {
                pdu.varbinds()
                    .iter()
                    .map(|asked| VarBind::new(asked.oid.clone(), Value::NoSuchObject))
                    .collect()
            } else {
                let later = mib.iter().filter(|(oid, _)| *oid > first);
                let later = later.map(|(oid, value)| VarBind::new(oid.clone(), value.clone()));
                later
                    .chain([VarBind::new(first.clone(), Value::EndOfMibView)])
                    .take(rows as usize)
                    .collect()
            };
            let Some(values) = meddle(Exchange { first: first.to_string(), rows, values }) else {
                continue;
            };
            let reply = ResponsePdu::success(Version::V2c, pdu.into_raw_parts().0, values).unwrap();
            let reply = CommunityMessage::v2c("public", reply).unwrap().encode().unwrap();
            for datagram in garble(&reply).into_iter().chain([reply.to_vec()]) {
                socket.send_to(&datagram, peer).await.unwrap();
            }
        }
    });
    let network = Network::new("127.0.0.1".into(), port, Secrets::Community("public".into()));
    Snmp::new(network, &Profiles::load(None).unwrap())
}

#[tokio::test]
async fn an_agent_that_ignores_large_requests_is_asked_for_less_from_then_on() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let meddle = move |Exchange { rows, values, .. }| {
        log.lock().unwrap().push(rows);
        (rows <= 10).then_some(values)
    };
    let switch = agent(meddle, |_| Vec::new()).await;
    for _ in 0..2 {
        asked.lock().unwrap().clear();
        assert_eq!(switch.read("leaf").await.unwrap().counters.cells(), 60);
    }
    assert_eq!(asked.lock().unwrap().iter().max(), Some(&10));
}

#[tokio::test]
async fn a_table_that_times_out_or_goes_in_circles_spoils_no_other() {
    let meddle = |Exchange { first, mut values, .. }| {
        if first.starts_with("1.3.6.1.2.1.31.1.1.1.10") {
            values = vec![values[0].clone(); 3];
        }
        (!first.starts_with("1.0.8802")).then_some(values)
    };
    let device = recorded(agent(meddle, |_| Vec::new()).await.read("leaf").await.unwrap());
    assert_eq!(device["ports"][29]["counters"], json!({"rx_bytes": 6}));
    let [lldp, circle] = [0, 1].map(|place| device["unavailable"][place].as_str().unwrap());
    assert!(
        lldp.starts_with("LLDP: ") && circle.starts_with("tx_bytes: the agent went back"),
        "{device}"
    );
}

#[tokio::test]
async fn a_table_with_no_end_is_given_up() {
    let mut row = 0;
    let meddle = move |Exchange { first, rows, values }| {
        let endless = (0..rows).map(|_| {
            row += 1;
            VarBind::new(
                Oid::from_slice(&[1, 3, 6, 1, 2, 1, 31, 1, 1, 1, 10, row]),
                Value::Counter64(1),
            )
        });
        Some(if first.starts_with("1.3.6.1.2.1.31.1.1.1.10") { endless.collect() } else { values })
    };
    let reading = agent(meddle, |_| Vec::new()).await.read("leaf").await.unwrap();
    assert_eq!(reading.unavailable, ["tx_bytes: the table has more than 200000 rows"]);
}

#[tokio::test]
async fn damaged_replies_end_in_a_reading_or_an_error() {
    let garble = |reply: &[u8]| {
        static TURN: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        let turn = TURN.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        damaged_bytes(reply).skip(turn % 300 * 5).take(5).collect()
    };
    let mut read = 0;
    for _ in 0..8 {
        let switch = agent(|exchange| Some(exchange.values), garble).await;
        read += usize::from(switch.read("leaf").await.is_ok());
    }
    assert!(read > 0);
}
