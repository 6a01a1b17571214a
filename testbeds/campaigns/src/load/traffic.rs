//! The value of any counter at any time, on a fabric that is busy on every port.
//!
//! Each step is drawn at random, so that history cannot compress it better than real traffic.

use std::{sync::OnceLock, time::Instant};

use weir_model::counters::{Counter::*, Key};

const STEP_MILLIS: u64 = 5000;
/// The devices have been up for a week, so their counters are as long as real ones.
const STEPS_BEFORE: u64 = 7 * 86_400_000 / STEP_MILLIS;
/// In one step, at 40% of 400 Gb/s.
const BYTES: u64 = 100_000_000_000;
const PACKETS: u64 = BYTES / 4000;
const PORTS_FOR_EACH_FAULTY: u64 = 50;

/// Since the first call.
pub(crate) fn millis() -> u64 {
    static START: OnceLock<Instant> = OnceLock::new();
    START.get_or_init(Instant::now).elapsed().as_millis() as u64
}

/// `port` is its number in the whole fabric.
pub(crate) fn value(port: usize, key: Key, millis: u64) -> u64 {
    let (step, part) = (STEPS_BEFORE + millis / STEP_MILLIS, millis % STEP_MILLIS);
    let series =
        (port as u64) << 16 | (key.counter as u64) << 8 | u64::from(key.index.unwrap_or(255));
    let mean = mean(key, (port as u64).is_multiple_of(PORTS_FOR_EACH_FAULTY));
    if mean == 0 {
        return 0;
    }
    let noise = |step: u64| scramble(series << 24 ^ step) % mean;
    match key.counter {
        QueueBytes | PeakQueueBytes => noise(step),
        _ if key.counter.is_gauge() => mean + noise(step) / 100,
        _ => {
            let [from, to] = [step, step + 1].map(|step| step * mean + noise(step));
            from + (to - from) * part / STEP_MILLIS
        }
    }
}

/// A step's increase, or a gauge's level. RoCE is in priority 3, CNPs in 6 and TCP in 0.
fn mean(Key { counter, index }: Key, is_faulty: bool) -> u64 {
    match (counter, index) {
        (RxBytes | TxBytes | RdmaRxBytes | RdmaTxBytes, None | Some(3)) => BYTES,
        (RxPackets | TxPackets | RdmaRxPackets | RdmaTxPackets, None | Some(3)) => PACKETS,
        (RxBytes | TxBytes, Some(0 | 6)) => 1_000_000,
        (RxPackets | TxPackets, Some(0 | 6)) => 10_000,
        (RxPauseFrames | TxPauseFrames, None | Some(3)) => 200,
        (RxPauseNanos | TxPauseNanos, Some(3)) => 2_000_000,
        (EcnMarkedPackets, Some(3)) | (CeReceived, _) => PACKETS / 1000,
        (EcnMarkedBytes, Some(3)) => BYTES / 1000,
        (CnpSent | CnpHandled | RxReadRequests | RxWriteRequests, _) => 10_000,
        (FecCorrected | FecCorrectedBits, _) | (FecCodewords, Some(1)) => 5000,
        (FecCodewords, Some(0)) => 390_000_000,
        (FecCodewords, Some(2 | 3)) => 20,
        (QueueBytes | PeakQueueBytes, Some(3)) => 1_000_000,
        (RxPower | TxPower, _) => 1_200_000,
        (LaserBias, _) => 7500,
        (ModuleTemperature, _) => 320_000,
        (RxErrors | RxCrcErrors | SymbolErrors | FecUncorrectable, _) if is_faulty => 3,
        (OutOfSequence | SequenceNaks | AckTimeouts, _) if is_faulty => 3,
        (Drops | RxDrops, None | Some(0)) if is_faulty => 3,
        _ => 0,
    }
}

/// The finaliser of SplitMix64.
fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
