//! Both levers on real kernel ECMP, with FRR's BGP, shaped links and real UDP.

use serde_json::{Value, json};

use crate::{
    namespaces::run_fabric,
    server::make_certificate,
    support::{Desk, items},
};

fn fabric() -> String {
    let (mut devices, mut links) = (
        "devices:\n- {name: 'leaf[1-2]', kind: switch}\n- {name: 'spine[1-4]', kind: switch}\n"
            .to_owned(),
        "links:\n".to_owned(),
    );
    for (n, (leaf, host)) in (1..=4).flat_map(|n| [(n, (1, 'a')), (n, (2, 'b'))]) {
        devices += &format!(
            "- {{name: {host}{n}, kind: host, nics: {{eth0: {{addresses: [10.{}.{n}.2]}}}}}}\n",
            leaf + 2
        );
        links += &format!(
            "- {{a: 'leaf{leaf}:up{n}', b: 'spine{n}:down{leaf}', speed: 10Mbps}}\n- {{a: 'leaf{leaf}:swp{n}', b: '{host}{n}:eth0', speed: 10Mbps}}\n"
        );
    }
    devices + &links
}

#[test]
fn real_udp_takes_the_planned_paths_ends_sooner_and_survives_a_dead_link_with_the_server_gone() {
    let desk = Desk::new();
    desk.write("fabric.yaml", &fabric());
    desk.write(
        "flows.txt",
        &(1..=4).fold("4\n".to_owned(), |text, n| text + &format!("a{n} b{n} 3 4791 560000 0\n")),
    );
    let config = "topology: fabric.yaml\ngroups: [{match: {kind: switch}, driver: agent}]\nwrite: {allow: [routes]}\nhistory: {enabled: false}
serve: {listen: '10.9.0.254:9740', interval: 250ms, tokens: tokens.yaml, tls: {certificate: cert.pem, key: key.pem}}";
    desk.write("weir.yaml", config);
    make_certificate(&desk, "IP:10.9.0.254");
    for (names, role) in [("leaf[1-2],spine[1-4]", "agent"), ("on-call", "operator")] {
        desk.run(&format!("tokens issue {names} --role {role} --out .")).exits(0);
    }
    run_fabric(&desk, "routed_fabric.sh");

    let read =
        |name: &str| serde_json::from_str::<Value>(&desk.read(&format!("{name}.json"))).unwrap();
    let planned = |name: &str| -> Value {
        items(&read(name)["flows"]).map(|flow| json!([flow["path"][2]])).collect()
    };
    let seconds = |name: &str| read(name)["seconds"].as_f64().unwrap();
    let hashed = (1..=4).map(|draw| seconds(&format!("hashed-{draw}"))).sum::<f64>() / 4.0;
    for (run, plan) in [
        ("by-port", "ports"),
        ("by-destination-1", "routes"),
        ("by-destination-2", "routes"),
        ("mended", "routes"),
    ] {
        assert_eq!(
            [&read(run)["spines"], &read(run)["lost"]],
            [&planned(plan), &json!(0)],
            "{run}"
        );
        println!("{run}: {:.2} s, against {hashed:.2} s under hashing", seconds(run));
    }
    // The shapers set these times, and a busy machine can only lengthen them.
    assert!(
        seconds("by-port") < hashed
            && seconds("by-destination-1").min(seconds("by-destination-2")) < hashed
    );

    assert!(items(&read("routes")["flows"]).all(|flow| flow["evidence"] == "predicted"));
    let again = read("again");
    assert!(items(&again["flows"]).all(|flow| flow["evidence"] == "confirmed"), "{again}");
    assert_eq!([&again["moved"], &again["plan"]["changes"]], [&json!(0), &json!([])]);

    for (lever, (link, spine)) in ["by-destination", "by-port"]
        .into_iter()
        .flat_map(|lever| [(lever, ("far", "spine1")), (lever, ("near", "spine2"))])
    {
        let run = read(&format!("{lever}-without-{link}"));
        assert!(
            run["lost"] == 0 && !run["spines"].to_string().contains(spine),
            "{lever}, {link}: {run}"
        );
        let kept = items(&planned("routes"))
            .zip(items(&run["spines"]))
            .filter(|(planned, taken)| planned == taken)
            .count();
        assert!(lever == "by-port" || kept == 3, "the other routes stand: {run}");
    }
}
