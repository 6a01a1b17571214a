use weir_formats::{parse_topology, tested::built_in_ranges};
use weir_model::input::Source;
use weir_rollout::{AllowedRanges, Bounds};

use crate::fabric::{host, plan, snapshot, switch};

const FABRIC: &str = "devices:
- {name: 'leaf[1-2]', kind: switch, buffer: 64MiB}
- {name: leaf3, kind: switch}
- {name: gpu1, kind: host}
links:
- {a: 'leaf1:Ethernet0', b: 'gpu1:eth0'}
- {a: 'leaf2:Ethernet0', b: 'leaf3:Ethernet0', long_haul: true}";

fn check(params: &str, device: &str, given: &[(&str, [&str; 2])]) -> Result<(), String> {
    let mut bounds = Bounds::default();
    given.iter().for_each(|(name, ends)| bounds.add(name, &ends.map(String::from)).unwrap());
    let mut devices = [switch(device, 1), host("gpu1")];
    devices[0].ecn_limits = None;
    devices[0].buffer = "32MiB".parse().ok().filter(|_| device == "unlisted");
    // Far outside the tested range, and never moved.
    devices[0].ecn_profiles.get_mut("ROCE").unwrap().curve.kmin = "1KB".parse().ok();
    let plan = plan(params, &devices, Some(FABRIC), false).unwrap().plan;
    assert!(!plan.is_empty());
    let topology = parse_topology(&Source::new("", FABRIC)).unwrap();
    let ranges = AllowedRanges {
        bounds: &bounds,
        tested: built_in_ranges(),
        topology: Some(&topology),
        snapshot: &snapshot(&devices),
    };
    ranges.check(&plan).map(drop).map_err(|why| why.to_string())
}

#[test]
fn every_untested_value_is_named_with_the_bounds_that_would_allow_it() {
    let params = "mlx5: {rpg_time_reset: 5, rpg_ai_rate: 50}\necn: [{kmax: 6MB}]";
    assert_eq!(
        check(params, "leaf1", &[]).unwrap_err(),
        "params.yaml:1: on gpu1 eth0, rpg_time_reset would be 5, and its tested range is 55 to 7000; \
         params.yaml:2: on leaf1 profile ROCE, kmax would be 6MB, and its tested range is 200KB to 5MB. \
         If that is meant, put `rpg_time_reset: [5, 7000], kmax: [200KB, 6MB]` in `write.bounds`"
    );
    check(params, "leaf1", &[("rpg_time_reset", ["5", "7000"]), ("kmax", ["200KB", "6MB"])])
        .unwrap();
}

#[test]
fn a_bound_replaces_the_tested_range_of_its_setting_alone() {
    let narrow = [("rpg_ai_rate", ["5", "40"])];
    assert!(
        check("mlx5: {rpg_ai_rate: 50}", "leaf1", &narrow).unwrap_err().contains("allows 5 to 40")
    );
    assert!(
        check("mlx5: {rpg_hai_rate: 501}", "leaf1", &narrow).unwrap_err().contains("10 to 500")
    );
    check("mlx5: {rpg_hai_rate: 500}\necn: [{kmax: 200KB, pmax: 1%}]", "leaf1", &narrow).unwrap();
}

#[test]
fn the_class_of_cnps_changes_only_if_it_is_named() {
    for knob in ["cnp_dscp", "cnp_802p_prio"] {
        let params = format!("mlx5: {{{knob}: 3}}");
        let why = check(&params, "leaf1", &[]).unwrap_err();
        assert!(why.contains("traffic class") && why.contains(&format!("{knob}: [3, 3]")), "{why}");
        check(&params, "leaf1", &[(knob, ["3", "3"])]).unwrap();
    }
}

#[test]
fn no_bound_allows_a_threshold_above_the_buffer() {
    let why = check("ecn: [{kmax: 900MB}]", "leaf1", &[("kmax", ["1MB", "1GB"])]).unwrap_err();
    assert!(why.contains("kmax would be 900MB, above the switch's buffer of 64MiB"), "{why}");
    let why = check("ecn: [{kmax: 40MB}]", "unlisted", &[("kmax", ["1MB", "1GB"])]).unwrap_err();
    assert!(why.contains("buffer of 32MiB"), "{why}");
}

#[test]
fn a_long_link_is_held_to_its_buffer_if_that_is_known() {
    let curve = |kmax| format!("ecn: [{{long_haul: true, kmin: 12MB, kmax: {kmax}}}]");
    check(&curve("64MiB"), "leaf2", &[]).unwrap();
    assert!(
        check(&curve("65MiB"), "leaf2", &[]).unwrap_err().contains("above the switch's buffer")
    );
    assert!(check(&curve("25MB"), "leaf3", &[]).unwrap_err().contains("no `buffer`"));
}
