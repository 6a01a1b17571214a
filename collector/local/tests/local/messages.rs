use serde_json::json;
use weir_kit::damaged_text;
use weir_local::messages::{MAX_PORTS, Packer, Up, server_url};
use weir_model::{counters::Counter, rates::Tracker, reading::Reading};

/// Version 1, with a key and a counter that a later version might add.
const READING: &str = r#"{"news": 1, "reading": {"time": "2026-12-25T06:00:00Z", "device": {"name": "gpu1", "kind": "host",
"ports": [{"name": "eth0", "speed_bps": 400000000000}, {"name": "eth1"}]},
"counters": {"rx_bytes": [18446744073709551000, 2], "rx_pause_frames.3": [null, 4], "later": [1]}}}"#;

fn unpack(packer: &mut Packer, text: &str) -> Result<Reading, String> {
    let up: Up = serde_json::from_str(text).map_err(|error| error.to_string())?;
    packer.unpack(up.reading.ok_or("no reading")?, |_| {}).map_err(String::from)
}

#[test]
fn a_reading_arrives_whole_and_its_description_is_sent_once() {
    let (mut sender, mut receiver) = (Packer::default(), Packer::default());
    let reading = unpack(&mut Packer::default(), READING).unwrap();
    assert_eq!(reading.counters.total(Counter::RxBytes, 0), Some(18_446_744_073_709_551_000));
    assert_eq!(reading.counters.total(Counter::RxPauseFrames, 0), None);
    for is_first in [true, false] {
        let text = json!({"reading": sender.pack(&reading, false)}).to_string();
        assert_eq!(text.contains("eth0"), is_first);
        assert_eq!(unpack(&mut receiver, &text).unwrap(), reading);
    }
}

#[test]
fn a_reading_that_contradicts_itself_or_is_too_large_is_refused() {
    let many: String = (0..MAX_PORTS).map(|port| format!(r#"{{"name": "p{port}"}}, "#)).collect();
    let changes = [
        ("eth1", "eth0".to_owned(), "two ports have one name"),
        ("[null, 4]", "[1, 2, 3]".to_owned(), "more values than the device has ports"),
        ("\"ports\": [", format!("\"ports\": [{many}"), "at most 2048 ports"),
        ("\"device\"", "\"other\"".to_owned(), "must describe its device"),
    ];
    for (old, new, why) in changes {
        let refusal = unpack(&mut Packer::default(), &READING.replace(old, &new)).unwrap_err();
        assert!(refusal.contains(why), "{refusal}");
    }
}

#[test]
fn a_damaged_message_that_still_reads_can_be_used() {
    let (mut packer, mut tracker) = (Packer::default(), Tracker::default());
    let readings = damaged_text(READING).filter_map(|text| unpack(&mut packer, &text).ok());
    assert!(readings.map(|reading| tracker.update(&reading).loads().count()).sum::<usize>() > 100);
}

#[test]
fn a_token_is_never_sent_in_clear_to_another_machine() {
    let allowed =
        ["https://weir.example:9740", "http://127.0.0.1:1", "http://[::1]", "http://localhost"];
    let refused =
        ["http://weir.example", "http://localhost.example", "https://a:b@weir.example", "weir:1"];
    assert!(allowed.iter().all(|url| server_url(url).is_ok()));
    assert!(refused.iter().all(|url| server_url(url).is_err()));
}
