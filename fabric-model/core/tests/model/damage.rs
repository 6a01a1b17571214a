//! Whatever is done to a file, reading it gives a result or an error with a line.

use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_model::{
    input::InputError, params::Params, reading::Snapshot, topology::Topology, workload::Workload,
};

use crate::{params, recording, source, topology, workload};

fn damaged(text: &str) -> impl Iterator<Item = String> {
    const SPLINTERS: [&str; 14] = [
        "",
        "0",
        "-1",
        "99999999999999999999",
        "[",
        "]",
        "{",
        ":",
        ",",
        "\n",
        " ",
        "é",
        "*a",
        "\"",
    ];
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
    (0..1_500).map(move |_| {
        let start = rng.random_range(0..text.len());
        let end = text.len().min(start + rng.random_range(0..6));
        [&text[..start], SPLINTERS.choose(&mut rng).unwrap(), &text[end..]].concat()
    })
}

#[test]
fn damaged_files_are_refused_with_a_line() {
    let routes = workload::routes();
    type Parser<'a> = &'a dyn Fn(&str) -> Option<InputError>;
    let parsers: [(&[&str], Parser); 3] = [
        (&[topology::YAML, topology::HPCC], &|text| Topology::parse(&source(text)).err()),
        (&[params::PARAMS], &|text| Params::parse(&source(text)).err()),
        (&[workload::JOBS, workload::FLOWS], &|text| Workload::parse(&source(text), &routes).err()),
    ];
    for (texts, parse) in parsers {
        let errors: Vec<_> =
            texts.iter().flat_map(|text| damaged(text)).filter_map(|text| parse(&text)).collect();
        assert!(errors.len() > 500);
        assert!(errors.iter().all(|error| error.line.is_some_and(|line| (1..=20).contains(&line))));
    }
}

#[test]
fn a_damaged_recording_that_still_reads_can_be_tracked() {
    let mut tracker = weir_model::rates::Tracker::default();
    let snapshots =
        damaged(recording::LINE).filter_map(|line| serde_json::from_str::<Snapshot>(&line).ok());
    let readings = snapshots.flat_map(|snapshot| snapshot.readings);
    assert!(readings.map(|reading| tracker.update(&reading)).count() > 100);
}
