//! Whatever is accepted and exported reads back the same.

use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use weir_formats::{ToYaml, yaml};
use weir_inventory::{to_dot, to_slurm};

use crate::read;

const PLAIN: [&str; 12] =
    ["gpu", "leaf", "GPU", "1", "01", "9", "10", "-", ".", "host", "null", "graph"];
const AWKWARD: [&str; 24] = [
    ":",
    ": ",
    ",",
    "[",
    "]",
    " ",
    "\"",
    "'",
    "\\",
    "#",
    "{",
    "}",
    "<",
    "//",
    "/*",
    "--",
    "=",
    "é",
    "e\u{301}",
    "端",
    "\u{a0}",
    "\u{2028}",
    "\n",
    "SwitchName=",
];

fn word(rng: &mut impl Rng) -> String {
    let piece =
        |_| *if rng.random_ratio(1, 9) { &AWKWARD[..] } else { &PLAIN }.choose(rng).unwrap();
    (0..3).map(piece).collect()
}

/// The same fabric as our own file, and as a cabling table.
fn fabric(rng: &mut impl Rng) -> [String; 2] {
    let names = [(); 4].map(|()| word(rng));
    let mut device = |(place, name): (usize, &String)| {
        let mut device = json!({"name": name, "kind": if place < 2 { "switch" } else { "host" }});
        let of_kind = if place < 2 {
            ("buffer", json!("33.5MB"))
        } else {
            ("nics", json!({word(rng): {"rail": 5, "id": word(rng), "addresses": ["fd00::1"]}}))
        };
        let texts = ["role", "site", "rack", "address"].map(|key| (key, json!(word(rng))));
        for (key, value) in texts.into_iter().chain([
            of_kind,
            ("state", json!("planned")),
            ("labels", json!({word(rng): word(rng)})),
        ]) {
            if rng.random_ratio(1, 3) {
                device[key] = value;
            }
        }
        device
    };
    let devices: Value = names.iter().enumerate().map(&mut device).collect();
    let (mut links, mut table) = (Vec::new(), "a_device,a_port,b_device,b_port\n".to_owned());
    for (a, b) in [(0, 1), (0, 2), (1, 3)] {
        let cells = [names[a].clone(), word(rng), names[b].clone(), word(rng)];
        let extras = [
            ("length", json!("2.5m")),
            ("delay", json!("1500ns")),
            ("long_haul", json!(true)),
            ("loss", json!("0.001%")),
            ("speed", json!("400G")),
        ];
        let (key, value) = extras.choose(rng).unwrap().clone();
        links.push(json!({"a": cells[..2].join(":"), "b": cells[2..].join(":"), key: value}));
        table += &(cells.map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).join(",") + "\n");
    }
    [format!("devices: {}\nlinks: {}\n", yaml::json(&devices), yaml::json(&links)), table]
}

#[test]
fn any_topology_that_is_accepted_survives_export_and_import() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(17);
    let (mut accepted, mut for_slurm) = (0, 0);
    for text in (0..500).flat_map(|_| fabric(&mut rng)) {
        let Ok(topology) = read(&text).map(|imported| imported.topology) else { continue };
        accepted += 1;
        for export in [topology.to_yaml(), to_dot(&topology)] {
            let again = read(&export).map(|imported| imported.topology);
            assert!(
                again.as_ref() == Ok(&topology),
                "{text}\n{export}\n{:?}",
                again.map(|it| it.to_yaml())
            );
        }
        // Slurm's file has no ports, and only a tree.
        if let Ok(export) = to_slurm(&topology) {
            for_slurm += 1;
            assert_eq!(
                to_slurm(&read(&export).unwrap().topology).unwrap().lines().count(),
                export.lines().count(),
                "{export}"
            );
        }
    }
    assert!(accepted > 400 && for_slurm > 50, "{accepted}, {for_slurm}");
}
