use weir_model::{counters::Counter, reading::Snapshot};

pub(crate) const LINE: &str = r#"{"time": "2026-12-25T06:00:00Z", "later": 1, "devices": [
  {"name": "leaf01", "kind": "switch", "ports": [{
    "name": "Ethernet0", "up": true, "speed_bps": 400000000000, "mtu": 9100, "pfc_priorities": [3],
    "neighbor": {"device": "gpu001", "port": "eth0"},
    "counters": {"rx_bytes": 18446744073709551000, "tx_bytes": "18446744073709551001", "novel": 1},
    "priorities": {"3": {"rx_pause_frames": 7}}}],
   "ecn_profiles": {"LOSSLESS": {"kmin_bytes": 1000, "marking": true}},
   "behaviour": {"counters": {"rx_bytes": {"refresh_ns": 1000000000}, "novel": {}}}},
  {"name": "gpu001", "kind": "host", "ports": [{"name": "eth0",
    "dcqcn": {"mlx5": {"rpg_gd": 11}, "ranges": {"rpg_ai_rate": {"start": 1, "end": 9}}}}]},
  {"name": "gpu002", "kind": "host"},
  {"name": "leaf02", "kind": "switch", "error": "timed out"}]}"#;

#[test]
fn reads_exact_counts_and_passes_over_unknown_keys() {
    let snapshot: Snapshot = serde_json::from_str(LINE).unwrap();
    let counters = &snapshot.reading("leaf01").unwrap().counters;
    assert_eq!(counters.get(Counter::RxBytes.of_port(), 0), Some(18_446_744_073_709_551_000));
    assert_eq!(counters.get(Counter::TxBytes.of_port(), 0), Some(18_446_744_073_709_551_001));
    assert_eq!(counters.get(Counter::RxPauseFrames.at(3), 0), Some(7));
    assert_eq!(counters.get(Counter::TxPauseFrames.at(3), 0), None);
    assert_eq!((snapshot.expected(), snapshot.silent[0].error.as_str()), (4, "timed out"));
}

#[test]
fn what_we_write_reads_back_the_same() {
    let snapshot: Snapshot = serde_json::from_str(LINE).unwrap();
    let line = serde_json::to_string(&snapshot).unwrap();
    assert_eq!(serde_json::from_str::<Snapshot>(&line).unwrap(), snapshot);
}

#[test]
fn refuses_a_negative_count_and_a_later_version() {
    for (from, to, words) in
        [(": 7}", ": -7}", "not a count"), ("\"later\": 1", "\"version\": 2", "version 1")]
    {
        let error = serde_json::from_str::<Snapshot>(&LINE.replace(from, to)).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
