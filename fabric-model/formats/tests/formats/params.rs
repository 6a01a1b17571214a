use weir_formats::{ToYaml, params_digest, parse_params};
use weir_model::{
    ecn::Ecn,
    knobs::Knob,
    origin::{Origin, PercentChange, Prediction},
    params::{Params, PortClass},
    units::{BitRate, Bytes},
};

use crate::{assert_refused, source};

pub(crate) const PARAMS: &str = "
mlx5: {rpg_ai_rate: 5, rpg_hai_rate: 50, rpg_time_reset: 300, dce_tcp_g: 1019}
ecn:
  - {kmin: 100KB, kmax: 1500KB, pmax: 13.8%}
  - {role: spine, speed: 400G, kmin: 400KB}
  - {long_haul: true, kmin: 12MB, kmax: 25MB, pmax: 10%}
";

fn params(text: &str) -> Params {
    parse_params(&source(text)).unwrap().0
}

#[test]
fn the_last_matching_rule_wins_and_long_haul_stands_apart() {
    let kmin = |role, gbps, long_haul| {
        let port = PortClass { speed: Some(BitRate::gbps(gbps)), role: Some(role), long_haul };
        params(PARAMS).simulated_curve(port).unwrap().kmin
    };
    assert_eq!(kmin("leaf", 400, false), Bytes(100_000));
    assert_eq!(kmin("spine", 100, false), Bytes(100_000));
    assert_eq!(kmin("spine", 400, false), Bytes(400_000));
    assert_eq!(kmin("spine", 400, true), Bytes(12_000_000));
}

#[test]
fn what_is_left_out_takes_the_default() {
    let port = PortClass { speed: None, role: None, long_haul: true };
    let only_knobs = params("mlx5: {rpg_gd: 10}");
    assert_eq!(only_knobs.mlx5.or_default(Knob::IncreasePeriod), 300);
    assert_eq!(only_knobs.simulated_curve(port), Some(Ecn::DEFAULT));
    assert_eq!(params("ecn: [{kmin: 1KB}]").simulated_curve(port), Some(Ecn::DEFAULT));
    assert_eq!(params("ecn: []").simulated_curve(port), None);
}

#[test]
fn what_we_write_reads_back_the_same() {
    for original in [params(PARAMS), params("ecn: []"), Params::default()] {
        assert_eq!(params(&original.to_yaml()), original);
    }
}

#[test]
fn faults_are_named_with_their_line() {
    assert_refused(
        parse_params,
        &[
            ("", 1, "empty"),
            ("version: 1", 1, "no parameters"),
            ("mlx5:\n  rpg_gd: 11\n  rpg_ai_rat: 5", 3, "did you mean `rpg_ai_rate`"),
            ("mlx5:\n  rpg_gd: 11\n  dce_tcp_g: 1024", 3, "from 0 to 1023"),
            ("mlx5:\n  rpg_time_reset: 0", 2, "from 1 to"),
            ("mlx5:\n  rpg_time_reset: 300us", 2, "no unit"),
            ("mlx5:\n  rpg_ai_rate: -5", 2, "whole number"),
            ("mlx5:\n  rpg_gd: 11\n  rpg_gd: 10", 3, "duplicate"),
            ("ecn:\n- {kmin: 900KB, kmax: 400KB}", 2, "above kmax"),
            ("ecn:\n- {pmax: 101%}", 2, "above 100%"),
            ("ecn:\n- {pmax: 0.2}", 2, "no unit"),
            ("ecn:\n- {kmin: 200}", 2, "no unit"),
            ("ecn:\n- {role: leaf}", 2, "sets nothing"),
            ("ecn: {kmin: 1KB}", 1, "a list"),
            ("\necnn: []", 2, "did you mean `ecn`"),
        ],
    );
}

#[test]
fn the_origin_survives_the_file_and_shows_an_edit() {
    let read = |text: &str| parse_params(&source(text)).unwrap().0;
    let mut params = read("mlx5: {rpg_ai_rate: 50}");
    params.origin = Some(Box::new(Origin {
        inputs: vec!["workload: \"a\" # b\nc".into()],
        predicted: Prediction {
            throughput: PercentChange::between(100.0, 111.2),
            paused: PercentChange::between(20.0, 1.0),
            drops: PercentChange::between(0.0, 1.0),
            ..Prediction::default()
        },
        digest: params_digest(&params),
        ..Origin::default()
    }));
    let text = params.to_yaml();
    assert!(text.contains("throughput: +11.2%\n") && text.contains("paused: -95.0%\n"), "{text}");
    assert_eq!(read(&text), params);
    let edited = read(&text.replace("rpg_ai_rate: 50", "rpg_ai_rate: 40"));
    assert_ne!(params_digest(&edited), edited.origin.unwrap().digest);
}
