//! A bad input gets its file and line, exit status 2, and no write.

use crate::support::Desk;

const GOOD: [(&str, &str); 3] = [
    (
        "fabric",
        "devices:\n- {name: s, kind: switch}\n- {name: 'h[1-3]', kind: host}\nlinks:\n- {a: 's:1', b: 'h1:e', speed: 100G}\n- {a: 's:2', b: 'h2:e', speed: 100G}\n",
    ),
    ("jobs", "jobs:\n- {name: j, hosts: 'h[1-2]', collective: all-reduce, size: 1MB}\n"),
    ("params", "mlx5: {rpg_ai_rate: 9}\n"),
];

#[test]
fn a_bad_file_is_named_with_its_line_and_nothing_is_written() {
    let faults = [
        ("fabric", String::new(), "fabric:1: the file is empty"),
        (
            "fabric",
            format!("{}- {{a: 's:2', b: 'h3:e'}}", GOOD[0].1),
            "fabric:7: `s:2` is already cabled",
        ),
        ("fabric", GOOD[0].1.replace("100G", "100"), "fabric:5: `100` has no unit"),
        ("fabric", "3 1 2\n2\n0 2 100Gbps 1us 0\n".to_owned(), "fabric:"),
        ("jobs", "\0\0".to_owned(), "jobs:1: unexpected character"),
        ("jobs", GOOD[1].1.replace("1-2", "1-3"), "jobs:2: job j: host h3 is unreachable"),
        (
            "jobs",
            GOOD[1].1.replace("size", "sise"),
            "jobs:2: unknown key `sise`: did you mean `size`?",
        ),
        ("params", "# nothing\n".to_owned(), "params:1: the file is empty"),
        (
            "params",
            "ecn:\n- {kmin: 900KB, kmax: 400KB}".to_owned(),
            "params:2: kmin (900KB) is above kmax",
        ),
        ("params", "ecn:\n- {pmax: 101%}".to_owned(), "params:2: pmax (101%)"),
        ("params", "mlx5:\n  rpg_gd: 10\n  rpg_gd: 11".to_owned(), "params:3:"),
        ("params", "mlx5: {rpg_ai_rate: [".to_owned(), "params:1:"),
    ];
    for (file, text, error) in faults {
        let desk = Desk::new();
        GOOD.iter().for_each(|(name, text)| desk.write(name, text));
        desk.write(file, &text);
        desk.write("weir.yaml", "targets: [{target: 'sysfs:.'}]");
        let inputs = "--topology fabric --workload jobs --params params";
        let mut commands = ["simulate", "tune --out out", "lab --dir out"]
            .map(|command| format!("{command} {inputs}"))
            .to_vec();
        commands.extend((file == "params").then(|| "plan --params params".to_owned()));
        for command in commands {
            assert_eq!(desk.run(&command).exits(2).says(error).out, "");
        }
        assert_eq!(desk.path("").read_dir().unwrap().count(), 4);
    }
}

#[test]
fn bad_usage_says_what_to_give() {
    let desk = Desk::new();
    desk.write("fabric.yaml", "mine");
    let mistakes = [
        ("collect", "name a target"),
        ("collect gnmi://admin:hunter2@127.0.0.1", "no user or password"),
        ("collect host: --interval 5", "has no unit"),
        ("apply 12", "give --config"),
        ("simulate --workload absent", "give --topology"),
        ("simulate --workload w --topology absent", "absent: cannot be read"),
        ("simulate --workload w --buffer 32", "has no unit"),
        ("tune --workload w --out o --evaluations 5 --budget 1m", "cannot be used with"),
        ("topology generate leaf-spine --leaves 0", "at least 1"),
        ("topology generate three-tier --pods 99999999", "limit"),
        ("lab --dir .", "would be overwritten"),
    ];
    for (command, advice) in mistakes {
        assert!(!desk.run(command).exits(2).says(advice).err.contains("hunter2"));
    }
}
