//! What only a vendor's tool can say of a NIC. A tool may take seconds, so it is run before the
//! poll's time is taken.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use weir_model::reading::{Algorithm, PortInfo};

use super::{Options, ascend, connectx, discover::Nic};
use crate::kernel::Values;

pub(super) const TIMEOUT: Duration = Duration::from_secs(20);
/// Each question takes a lock in the firmware, and the answer seldom changes.
const ASK_ALGORITHM_EVERY: Duration = Duration::from_secs(300);

pub(super) struct Inquiry {
    nic: Nic,
    options: Arc<Options>,
    algorithm: Option<(Instant, (Algorithm, String))>,
}

#[derive(Default)]
pub(super) enum Answer {
    #[default]
    Nothing,
    Algorithm(Algorithm, String),
    Ascend(Box<PortInfo>, Values),
    Failed(String),
}

impl Inquiry {
    pub(super) fn new(nic: Nic, options: Arc<Options>) -> Self {
        Self { nic, options, algorithm: None }
    }

    pub(super) fn is_needed(nic: &Nic, options: &Options) -> bool {
        nic.chip.is_some()
            || (options.firmware_tools.is_some() && nic.profile == "mlx5" && !nic.is_virtual)
    }

    pub(super) fn ask(&mut self) -> Answer {
        let Self { nic, options, algorithm } = self;
        if let Some(chip) = nic.chip {
            let mut port = nic.describe();
            let ask = |words: &str| ascend::run(&options.hccn_tool, chip, words).ok();
            let values = ascend::describe(ask, &mut port);
            return Answer::Ascend(port.into(), values);
        }
        let place = options.firmware_tools.as_ref().zip(nic.pci_address.as_ref());
        let Some((folder, pci_address)) =
            place.filter(|_| nic.algorithm() != Some(Algorithm::Dcqcn))
        else {
            return Answer::Nothing;
        };
        algorithm.take_if(|(asked, _)| asked.elapsed() > ASK_ALGORITHM_EVERY);
        let (_, (algorithm, evidence)) = algorithm
            .get_or_insert_with(|| (Instant::now(), connectx::algorithm(folder, pci_address)));
        Answer::Algorithm(*algorithm, evidence.clone())
    }
}
