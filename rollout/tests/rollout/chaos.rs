//! Kills, misbehaving devices and other people's edits, in seeded mixtures.

use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use weir_model::{knobs::Knob, reading::Description};
use weir_rollout::{Status, Verdict};

use crate::{bench::Bench, fabric::Fault};

const DEVICES: [&str; 5] = ["leaf1", "leaf2", "leaf3", "gpu1", "gpu2"];
const FAULTS: [Fault; 6] = [
    Fault::Unreachable,
    Fault::ReadOnly,
    Fault::RoundsValue,
    Fault::LosesReplies,
    Fault::HardwareRefuses,
    Fault::DiesAfterOneWrite,
];
const THEIRS: u32 = 777;

/// Whatever the journal calls finished is so, and whatever is not can be finished.
#[tokio::test]
async fn every_device_ends_wholly_old_or_wholly_new_or_is_named() {
    let tuned = Bench::new();
    tuned.apply().await;
    let (old, new) = (tuned.fabric.original.clone(), tuned.fabric.devices().now.clone());
    let mut endings = Vec::new();
    for seed in 0..200 {
        let (bench, mut rng) = (Bench::new(), Xoshiro256PlusPlus::seed_from_u64(seed));
        // The last device is the one that somebody else may edit.
        let mut ours = DEVICES.len();
        for round in 0..3 {
            let faults = (0..rng.random_range(0..3))
                .map(|_| (*DEVICES.choose(&mut rng).unwrap(), *FAULTS.choose(&mut rng).unwrap()));
            bench.fabric.devices().faults = faults.collect();
            if round > 0 && rng.random_bool(0.15) {
                bench.edit_by_hand(THEIRS);
                ours = DEVICES.len() - 1;
            }
            let is_forward = round == 0 || rng.random_bool(0.5);
            let work = async {
                if is_forward { bench.apply().await } else { bench.roll_back(true).await }
            };
            bench.kill_after(rng.random_range(0..70), work).await;

            let (entry, now) =
                (bench.journal().entry(&bench.id).unwrap(), bench.fabric.devices().now.clone());
            match entry.status {
                Status::Applied => assert_eq!(now[..ours], new[..ours], "seed {seed}"),
                Status::Interrupted | Status::Stuck => {
                    for (device, _) in now[..ours].iter().zip(&old).filter(|(now, old)| now != old)
                    {
                        let is_named = entry.changes().any(|(change, step)| {
                            step.is_outstanding() && change.target.device == device.name
                        });
                        assert!(is_named, "seed {seed}: {}", device.name);
                    }
                }
                _ => assert_eq!(now[..ours], old[..ours], "seed {seed}"),
            }
            endings.push(entry.status);
        }
        bench.fabric.devices().faults.clear();
        assert_eq!(bench.roll_back(true).await.verdict, Verdict::Done, "seed {seed}");
        let now = bench.fabric.devices().now.clone();
        assert_eq!(now[..ours], old[..ours], "seed {seed}");
        assert_eq!(additive_step(&now[4]) == THEIRS, ours < DEVICES.len(), "seed {seed}");
    }
    for status in
        [Status::Applied, Status::Undone, Status::RolledBack, Status::Interrupted, Status::Stuck]
    {
        assert!(
            endings.iter().filter(|&&ending| ending == status).count() >= 10,
            "{status} is rare"
        );
    }
}

fn additive_step(host: &Description) -> u32 {
    host.ports[0].dcqcn.as_ref().unwrap().mlx5.or_default(Knob::AdditiveStep)
}
