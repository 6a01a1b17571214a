use weir_formats::parse_params;
use weir_model::{
    input::Source,
    knobs::Knob,
    plan::{Setting, Value, show},
    reading::Description,
    units::BitRate,
};
use weir_rollout::{PlanError, Request, propose};

use crate::fabric::{TUNED, host, plan, snapshot, switch};

fn input_error(params: &str, device: Description) -> String {
    match plan(params, &[device], None, false) {
        Err(PlanError::Input(error)) => error.to_string(),
        _ => panic!("{params} was not an input error"),
    }
}

#[test]
fn what_is_left_out_keeps_its_value_and_a_shared_profile_names_every_port() {
    let proposal =
        plan("ecn: [{kmax: 2MB}]", &[switch("leaf1", 64), host("gpu1")], None, false).unwrap();
    let changes: Vec<_> = proposal.plan.changes().collect();
    assert_eq!((changes.len(), changes[0].reaches.len()), (1, 64));
    assert_eq!(show(changes[0].new), "{kmin: 150KB, kmax: 2MB, pmax: 100%}");
    assert_eq!(changes[0].reason, "params.yaml:1");
    assert_eq!(proposal.warnings, [""; 0]);
}

#[test]
fn values_that_are_already_there_make_no_plan() {
    let params = "mlx5: {rpg_ai_rate: 5}\necn: [{kmin: 150KB}]";
    assert!(
        plan(params, &[switch("leaf1", 2), host("gpu1")], None, false).unwrap().plan.is_empty()
    );
}

#[test]
fn the_merged_value_must_be_one_that_the_device_holds() {
    let error = input_error("ecn:\n  - {kmin: 2MB}", switch("leaf1", 1));
    assert!(
        error.starts_with("params.yaml:2: on leaf1") && error.contains("above kmax"),
        "{error}"
    );
    assert!(input_error("ecn: [{pmax: 0.2%}]", switch("leaf1", 1)).contains("steps of 1%"));
    assert!(input_error("ecn: [{kmax: 1GB}]", switch("leaf1", 1)).contains("limit of 64MiB"));

    let mut narrow = host("gpu1");
    narrow.ports[0].dcqcn.as_mut().unwrap().ranges.insert(Knob::AdditiveStep, 1..=25_000);
    assert!(
        input_error("mlx5:\n\n  rpg_ai_rate: 30000", narrow)
            .starts_with("params.yaml:3: on gpu1 eth0")
    );
    assert!(
        input_error("mlx5: {rpg_min_rate: 200, rpg_max_rate: 100}", host("gpu1"))
            .contains("above rpg_max_rate")
    );
}

#[test]
fn a_ceiling_rises_before_its_floor_passes_it() {
    let mut capped = host("gpu1");
    capped.ports[0].dcqcn.as_mut().unwrap().mlx5.0.insert(Knob::ReleaseRate, 100);
    let plan =
        plan("mlx5: {rpg_min_rate: 200, rpg_max_rate: 300}", &[capped], None, false).unwrap().plan;
    let order: Vec<_> = plan.changes().map(|change| change.setting).collect();
    assert_eq!(order, [Knob::ReleaseRate, Knob::MinRate].map(Setting::Knob));
}

#[test]
fn a_rule_for_one_port_of_a_shared_profile_shows_all_or_is_refused() {
    let mut mixed = switch("leaf1", 64);
    mixed.ports[7].speed = Some(BitRate::gbps(100));
    let devices = [mixed];
    let proposal = plan("ecn: [{speed: 100G, kmin: 50KB}]", &devices, None, false).unwrap();
    assert_eq!(proposal.plan.changes().next().unwrap().reaches.len(), 64);
    assert!(proposal.warnings[0].contains("is also used by 63 ports"));

    let two_curves = "ecn:\n- {kmin: 90KB}\n- {speed: 100G, kmin: 50KB}";
    let Err(PlanError::Refused(why)) = plan(two_curves, &devices, None, false) else { panic!() };
    assert!(why.contains("Ethernet7 shares") && why.contains("params.yaml:3"), "{why}");
}

#[test]
fn a_long_haul_port_is_never_reached_by_accident() {
    let topology = "devices: [{name: 'leaf[1-3]', kind: switch}]\nlinks:\n\
        - {a: 'leaf1:Ethernet0', b: 'leaf2:Ethernet0'}\n\
        - {a: 'leaf1:Ethernet1', b: 'leaf3:Ethernet0', long_haul: true}";
    for params in [TUNED, "ecn: [{long_haul: true, kmax: 25MB}]"] {
        let refusal = plan(params, &[switch("leaf1", 2)], Some(topology), false);
        assert!(matches!(refusal, Err(PlanError::Refused(why)) if why.contains("long-haul")));
    }
    assert!(plan(TUNED, &[switch("leaf3", 2)], Some(topology), false).unwrap().plan.is_empty());
}

#[test]
fn what_would_have_no_effect_is_held_back_with_the_reason() {
    let (mut off, mut unbound, mut other_vendor) =
        (switch("leaf1", 1), switch("leaf2", 1), host("gpu1"));
    off.ecn_profiles.get_mut("ROCE").unwrap().marking = false;
    unbound.ports[0].pfc_priorities = Some(vec![4]);
    other_vendor.ports[0].dcqcn = None;
    let topology = "devices: [{name: leaf3, kind: switch, state: maintenance}, {name: x, kind: host}]\n\
        links: [{a: 'leaf3:Ethernet0', b: 'x:eth0'}]";
    let proposal =
        plan(TUNED, &[off, unbound, switch("leaf3", 1), other_vendor], Some(topology), false)
            .unwrap();
    assert!(proposal.plan.is_empty());
    for (device, why) in [
        ("leaf1", "not in effect"),
        ("leaf2", "not in effect"),
        ("leaf3", "maintenance"),
        ("gpu1", "no DCQCN"),
    ] {
        let is_it = |warning: &String| warning.starts_with(device) && warning.contains(why);
        assert!(proposal.warnings.iter().any(is_it), "{:?}", proposal.warnings);
    }
}

#[test]
fn switching_marking_off_takes_force() {
    assert!(matches!(
        plan("ecn: []", &[switch("leaf1", 1)], None, false),
        Err(PlanError::Refused(_))
    ));
    let plan = plan("ecn: []", &[switch("leaf1", 1)], None, true).unwrap().plan;
    let change = plan.changes().next().unwrap();
    assert_eq!((change.setting, change.new), (Setting::Marking, Some(Value::Flag(false))));
}

#[test]
fn one_device_goes_first_and_no_wave_spans_two_sites() {
    let at = |site: &str, device| Description { site: Some(site.into()), ..device };
    let mut devices = vec![at("b", switch("leaf4", 1)), at("a", host("gpu1"))];
    devices.extend(["leaf3", "leaf2", "leaf1"].map(|name| at("a", switch(name, 1))));
    let first = plan(TUNED, &devices, None, false).unwrap().plan;
    let waves: Vec<Vec<&str>> =
        first.waves().iter().map(|wave| wave.iter().map(|c| &*c.target.device).collect()).collect();
    assert_eq!(waves, [vec!["leaf1"], vec!["leaf2", "leaf3"], vec!["gpu1", "gpu1"], vec!["leaf4"]]);
    devices.reverse();
    assert_eq!(plan(TUNED, &devices, None, false).unwrap().plan.id(), first.id());
}

#[test]
fn waves_grow_eightfold() {
    let hosts = Vec::from_iter((1..=100).map(|number| host(&format!("gpu{number}"))));
    let plan = plan("mlx5: {rpg_ai_rate: 6}", &hosts, None, false).unwrap().plan;
    assert_eq!(Vec::from_iter(plan.waves().iter().map(Vec::len)), [1, 8, 64, 27]);
}

#[test]
fn nics_change_while_the_higher_curve_stands() {
    let first = |curve: &str| {
        let params = format!("mlx5: {{rpg_ai_rate: 6}}\necn: [{curve}]");
        let plan = plan(&params, &[switch("leaf1", 1), host("gpu1")], None, false).unwrap().plan;
        plan.waves()[0][0].target.device.clone()
    };
    assert_eq!([first("{kmax: 2MB}"), first("{kmax: 208KB}")], ["leaf1", "gpu1"]);
}

#[test]
fn a_switch_that_was_read_in_part_is_named() {
    let (params, lines) = parse_params(&Source::new("", "ecn: [{kmax: 2MB}]")).unwrap();
    let mut snapshot = snapshot(&[switch("leaf1", 1)]);
    snapshot.readings[0].unavailable.push("asic1 was not read: no answer".to_owned());
    let request = Request {
        params: &params,
        lines: &lines,
        snapshot: &snapshot,
        topology: None,
        force: false,
        max_wave: None,
    };
    assert_eq!(
        propose(&request).unwrap().warnings,
        ["leaf1: planned only in part: asic1 was not read: no answer"]
    );
}
