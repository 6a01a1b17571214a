//! Frames that we have no capture of are laid out here from their specifications.

use std::fs::File;

use serde_json::{Value, json};
use weir_kit::{damaged_bytes, sample};
use weir_model::units::Timestamp;
use weir_remote::packets::{Tally, add_datagram, read_capture};

use crate::recorded;

const MACS: [u8; 12] = [2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1];

/// From UDP port 50000 to queue pair 0x118.
fn transport(opcode: u8) -> Vec<u8> {
    vec![0xc3, 0x50, 0x12, 0xb7, 0, 20, 0, 0, opcode, 0, 0xff, 0xff, 0, 0, 1, 0x18, 0, 0, 0, 0]
}

fn ipv4(class: u8, protocol: u8, payload: &[u8]) -> Vec<u8> {
    let header =
        [8, 0, 0x45, class, 0, 0, 0, 0, 0x40, 0, 64, protocol, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2];
    [&MACS[..], &header, payload].concat()
}

/// Three data packets with one mark, a CNP, a PFC frame, and one packet over IPv6 in a VLAN.
fn frames() -> Vec<Vec<u8>> {
    let data = |class| ipv4(class, 17, &transport(0x07));
    let ipv6 = [0x81, 0, 0x60, 5, 0x86, 0xdd, 0x66, 0xb0, 0, 0, 0, 20, 17, 64];
    let erspan =
        [&[0x10, 0, 0x88, 0xbe][..], &[0; 12], &ipv4(48 << 2, 17, &transport(0x81))].concat();
    vec![
        data(106),
        data(107),
        data(106),
        ipv4(0, 47, &erspan),
        [&MACS[..], &[0x88, 8, 1, 1, 0, 1 << 3], &[0xff; 16]].concat(),
        [&MACS[..], &ipv6, &[0xfd; 32], &transport(0x07)].concat(),
    ]
}

/// Each was 1,000 bytes long, and came a millisecond after the last.
fn pcap() -> Vec<u8> {
    pcap_of(frames(), Some(1000))
}

fn pcap_of(frames: Vec<Vec<u8>>, length: Option<u32>) -> Vec<u8> {
    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let packets = frames.into_iter().zip(0..).flat_map(|(frame, place)| {
        [words(&[0, 1000 * place, frame.len() as u32, length.unwrap_or(frame.len() as u32)]), frame]
            .concat()
    });
    words(&[0xa1b2_c3d4, 0x0004_0002, 0, 0, 65535, 1]).into_iter().chain(packets).collect()
}

/// One sample in 100 of each frame, from `ifIndex` 7.
fn sflow() -> Vec<u8> {
    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
    let opaque = |bytes: Vec<u8>| {
        let padding = vec![0; bytes.len().next_multiple_of(4) - bytes.len()];
        [words(&[bytes.len() as u32]), bytes, padding].concat()
    };
    let samples = frames().into_iter().flat_map(|frame| {
        let record = opaque([words(&[1, 1000, 4]), opaque(frame)].concat());
        [words(&[1]), opaque([words(&[1, 7, 100, 0, 0, 7, 8, 1, 1]), record].concat())].concat()
    });
    words(&[5, 1, 0x7f00_0001, 0, 1, 0, 6]).into_iter().chain(samples).collect()
}

fn seen(tally: &Tally) -> Value {
    recorded(tally.reading("tap", Timestamp::UNIX_EPOCH))
}

fn sampled(datagram: &[u8]) -> Tally {
    let mut tally = Tally::default();
    add_datagram(&mut tally, datagram, Timestamp::UNIX_EPOCH);
    tally
}

#[test]
fn a_real_cnp_is_one_and_real_rocev1_is_not_taken_for_v2() {
    let Some(captures) = sample("nics/pcap") else { return };
    let read = |name| seen(&read_capture(File::open(captures.join(name)).unwrap()).unwrap());
    let flow = &read("cnp-connectx4lx.pcap")["flows"][0];
    let fields = [
        "source",
        "destination",
        "source_port",
        "destination_qp",
        "dscp",
        "cnps",
        "ecn_marked_packets",
    ];
    assert_eq!(
        json!(fields.map(|name| &flow[name])),
        json!(["10.0.17.1", "10.0.18.1", 0, 0x118, 48, 1, 0])
    );
    let old = read("rocev1-write-ack.pcap");
    assert_eq!(
        (&old["flows"], &old["ports"][0]["counters"]["rx_packets"]),
        (&Value::Null, &json!(2))
    );
}

#[test]
fn a_capture_and_its_samples_give_flows_marks_cnps_and_who_pauses() {
    let captured = seen(&read_capture(&pcap()[..]).unwrap());
    for (device, weight) in [(&captured, 1), (&seen(&sampled(&sflow())), 100)] {
        let counts = |flow: usize| {
            json!(
                ["dscp", "packets", "bytes", "ecn_marked_packets", "cnps"]
                    .map(|name| &device["flows"][flow][name])
            )
        };
        // The mirror session's 50 bytes are not the fabric's.
        assert_eq!(counts(0), json!([26, 4 * weight, 3950 * weight, weight, weight]));
        assert_eq!(counts(1), json!([26, weight, 1000 * weight, weight, 0]));
        let [sender, tap] = [0, 1].map(|row| &device["ports"][row]);
        assert_eq!(sender["name"], "02:00:00:00:00:01");
        assert_eq!(sender["priorities"], json!({"3": {"tx_pause_frames": weight}}));
        assert_eq!(tap["priorities"], json!({"3": {"rx_pause_frames": weight}}));
    }
    assert_eq!(captured["flows"][0]["rate_bps"], 7_900_000);
}

#[test]
fn a_capture_that_was_cut_short_is_read_up_to_there_and_says_so() {
    let whole = pcap();
    let device = seen(&read_capture(&whole[..whole.len() - 9]).unwrap());
    assert_eq!(device["ports"][1]["counters"]["rx_packets"], 5);
    assert!(device["unavailable"][0].as_str().unwrap().contains("ends in the middle of a packet"));
    assert!(read_capture(&b"a_device,a_port"[..]).is_err_and(|why| why.0.contains("not a pcap")));
}

#[test]
fn damage_never_makes_more_flows_than_there_were_packets() {
    let from_files = damaged_bytes(&pcap())
        .filter_map(|bytes| read_capture(&bytes[..]).ok())
        .collect::<Vec<_>>();
    let from_samples = damaged_bytes(&sflow()).map(|bytes| sampled(&bytes)).collect::<Vec<_>>();
    for tallies in [from_files, from_samples] {
        let readings: Vec<_> =
            tallies.iter().map(|tally| tally.reading("tap", Timestamp::UNIX_EPOCH)).collect();
        assert!(readings.iter().all(|reading| reading.flows.len() <= 6));
        assert!(readings.iter().filter(|reading| !reading.unavailable.is_empty()).count() > 100);
    }
}

fn gre(flags: u8, kind: u16, header: &[u8], inner: &[u8]) -> Vec<u8> {
    let options = vec![0x77; 4 * flags.count_ones() as usize];
    ipv4(0, 47, &[&[flags, 0][..], &kind.to_be_bytes(), &options, header, inner].concat())
}

fn udp(port: u16, header: &[u8], inner: &[u8]) -> Vec<u8> {
    ipv4(0, 17, &[&[0xc0, 1][..], &port.to_be_bytes(), &[0; 4], header, inner].concat())
}

fn capture_of(frames: Vec<Vec<u8>>) -> Value {
    seen(&read_capture(&pcap_of(frames, None)[..]).unwrap())
}

#[test]
fn a_mirrored_frame_is_the_same_in_every_encapsulation() {
    let frame = ipv4(107, 17, &transport(0x07));
    let packet = &frame[14..];
    let erspan3 = |details: [u8; 2]| [&[0x20][..], &[0; 9], &details].concat();
    let ipv6 = |next: u8, rest: &[u8]| {
        [&MACS[..], &[0x86, 0xdd, 0x60, 0, 0, 0, 0, 0, next, 64], &[0xfd; 32], rest].concat()
    };
    let tunnels = [
        ("GRE", gre(0, 0x6558, &[], &frame)),
        ("GRE with every option", gre(0xb0, 0x6558, &[], &frame)),
        ("IP in GRE", gre(0, 0x0800, &[], packet)),
        ("ERSPAN I", gre(0, 0x88be, &[], &frame)),
        ("ERSPAN II", gre(0x10, 0x88be, &[0x10; 8], &frame)),
        ("ERSPAN II with no sequence number", gre(0, 0x88be, &[0x10; 8], &frame)),
        ("ERSPAN III", gre(0x10, 0x22eb, &erspan3([0, 0]), &frame)),
        ("its subheader", gre(0x10, 0x22eb, &[erspan3([0, 1]), vec![9; 8]].concat(), &frame)),
        ("its bare IP", gre(0x10, 0x22eb, &erspan3([8, 0]), packet)),
        ("Spectrum", gre(0, 0x8949, &[0; 22], &frame)),
        ("Spectrum with the operator's type", gre(0, 0x88be, &[0; 22], &frame)),
        ("any type", gre(0, 0x1234, &[], &frame)),
        ("DANZ", gre(0, 0xd28b, &[0, 7, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0], &frame)),
        (
            "GRE in IPv6",
            ipv6(60, &[&[47, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x65, 0x58][..], &frame].concat()),
        ),
        ("IP in IP", ipv4(0, 4, packet)),
        ("VXLAN", udp(4789, &[8, 0, 0, 0, 0, 0, 1, 0], &frame)),
        ("VXLAN-GPE", udp(4790, &[12, 0, 0, 1, 0, 0, 1, 0], packet)),
        ("Geneve", udp(6081, &[1, 0, 0x65, 0x58, 0, 0, 1, 0, 1, 2, 3, 0], &frame)),
        ("GRE in UDP", udp(4754, &[0, 0, 0x65, 0x58], &frame)),
        ("a pseudowire", udp(6635, &[0, 1, 0x01, 64, 0, 0, 0, 0], &frame)),
        ("jmirror", udp(30030, &[0; 8], packet)),
        ("TZSP", udp(37008, &[1, 0, 0, 1, 0, 40, 1, 9, 1], &frame)),
    ];
    let tagged = |tag: &[u8]| [&MACS[..], tag, &frame[12..]].concat();
    let tags = [
        ("RSPAN", tagged(&[0x88, 0xa8, 0, 9, 0x91, 0, 0, 9, 0x81, 0, 0, 5])),
        ("VN-Tag", tagged(&[0x89, 0x26, 0, 0, 0, 1])),
        ("E-tag", tagged(&[0x89, 0x3f, 0, 0, 0, 1, 0, 0])),
        ("Cisco's metadata", tagged(&[0x89, 9, 1, 1, 0, 1, 0, 7])),
        ("Arista's 64 bits", tagged(&[0xd2, 0x8b, 0, 1, 0, 0x10, 1, 2, 3, 4, 5, 6, 7, 8])),
        ("Arista's 48 bits", tagged(&[0xd2, 0x8b, 0, 1, 1, 0x20, 1, 2, 3, 4, 5, 6])),
        ("MPLS", [&MACS[..], &[0x88, 0x47, 0, 1, 0, 64, 0, 1, 1, 64], packet].concat()),
    ];
    let tunnels = tunnels.into_iter().map(|(name, whole)| (name, frame.len(), whole));
    let tags = tags.into_iter().map(|(name, whole)| (name, whole.len(), whole));
    for (name, bytes, whole) in tunnels.chain(tags) {
        let device = capture_of(vec![whole]);
        let found =
            ["destination_qp", "bytes", "ecn_marked_packets"].map(|it| &device["flows"][0][it]);
        assert_eq!(
            (json!(found), &device["unavailable"]),
            (json!([0x118, bytes, 1]), &Value::Null),
            "{name}"
        );
    }
}

#[test]
fn a_frame_that_the_switch_truncated_counts_at_its_own_length() {
    let mut frame = ipv4(106, 17, &transport(0x07));
    frame[16..18].copy_from_slice(&4140u16.to_be_bytes());
    assert_eq!(capture_of(vec![gre(0, 0x8949, &[0; 22], &frame)])["flows"][0]["bytes"], 4154);
}

#[test]
fn what_was_not_understood_is_said() {
    let (roce, tcp) = (ipv4(106, 17, &transport(0x07)), ipv4(0, 6, &[0; 20]));
    let strange = gre(0, 0x1234, &[0xee; 31], &roce);
    let cases = [
        (vec![], "it has no packets"),
        (
            vec![tcp.clone(), tcp.clone(), udp(53, &[], &[])],
            "none of its 3 packets is RoCEv2 or PFC: 2 are TCP",
        ),
        (vec![roce[..40].to_vec()], "1 are cut short"),
        (vec![roce.clone(), strange], "1 packets are GRE of type 0x1234"),
    ];
    for (frames, words) in cases {
        let notes = capture_of(frames)["unavailable"].to_string();
        assert!(notes.contains(words), "{notes}");
    }
    assert_eq!(capture_of(vec![roce, gre(0, 0x88be, &[], &tcp)])["unavailable"], Value::Null);
}
