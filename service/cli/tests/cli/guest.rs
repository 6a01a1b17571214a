//! The `tc` writer against a real kernel's RED, in a guest, since the host's may lack it.

use std::{env, process::Command};

use serde_json::{Value, json};

use crate::{
    server::agent_binary,
    support::{Desk, Run, find, in_repository},
};

/// It runs a script of `tests/peers`, and logs to `guest.log`.
pub(crate) fn guest(desk: &Desk, script: &str) -> Command {
    let kernel = env::var_os("WEIR_GUEST_KERNEL").expect("scripts/test.sh unpacks one");
    let mut guest = Command::new(in_repository("service/cli/tests/peers/guest.sh"));
    guest.arg(kernel).arg(script).arg(env!("CARGO_BIN_EXE_weir")).arg(agent_binary());
    guest.current_dir(desk.path(""));
    guest
}

#[test]
fn a_real_kernel_at_400g_takes_a_curve_keeps_the_rest_and_gets_it_back() {
    let desk = Desk::new();
    Run::of(&mut guest(&desk, "guest_curves.sh")).exits(0);
    let log = desk.read("guest.log");
    let result = |name: &str| -> Value {
        let line = log.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        line.and_then(|line| serde_json::from_str(line).ok())
            .unwrap_or_else(|| panic!("no {name} in:\n{log}"))
    };
    let red = |name| find(&result(name), "kind", "red")["options"].clone();

    let switch = &result("read")["devices"][0];
    assert_eq!(
        switch["ecn_profiles"]["swp1:13"],
        json!({"kmin_bytes": 100_000, "kmax_bytes": 400_000, "pmax_ppb": 100_000_000, "marking": true})
    );
    assert_eq!(find(&switch["ports"], "name", "swp1")["speed_bps"], 400_000_000_000u64);
    assert_eq!(
        find(&switch["ports"], "name", "swp1")["ecn_bindings"],
        json!([{"priority": 3, "profile": "swp1:13"}])
    );
    for (name, kmin, kmax, pmax) in
        [("raised", 500_000, 900_000, 1.0), ("lowered", 3_000, 9_000, 0.01)]
    {
        let (new, old) = (red(name), red("before"));
        assert!(
            new["min"] == kmin
                && new["max"] == kmax
                && (new["probability"].as_f64().unwrap() - pmax).abs() < 1e-6,
            "{log}"
        );
        assert!(
            ["limit", "ewma", "ecn"].iter().all(|&key| new[key] == old[key] && !old[key].is_null()),
            "{log}"
        );
    }
    for name in ["restored", "lapsed"] {
        assert!(
            ["min", "max", "probability", "limit", "ewma", "ecn"]
                .iter()
                .all(|&key| red(name)[key] == red("before")[key]),
            "{log}"
        );
    }
    assert!(result("beyond").as_str().unwrap().contains("params.yaml:1"), "{log}");
}
