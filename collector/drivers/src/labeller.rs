//! Adds to readings what only the configuration knows of their device.

use std::sync::Arc;

use weir_model::reading::{Algorithm, Description, Reading};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    pub site: Option<String>,
    pub role: Option<String>,
    /// What its NICs are declared to run.
    pub algorithm: Option<Algorithm>,
}

/// Readings that say the same share one description. It holds the last as it came, and as it was labelled.
#[derive(Default)]
pub struct Labeller(Option<(Arc<Description>, Labels, Arc<Description>)>);

impl Labeller {
    pub fn label(&mut self, reading: Reading, labels: Labels) -> Reading {
        let known = self.0.take().filter(|(raw, given, _)| {
            (Arc::ptr_eq(raw, &reading.device) || *raw == reading.device) && *given == labels
        });
        let device = known.map(|(_, _, labelled)| labelled).unwrap_or_else(|| {
            let Labels { site, role, algorithm } = labels.clone();
            let mut device = Description { site, role, ..Description::clone(&reading.device) };
            let nics = device.ports.iter_mut().filter_map(|port| port.dcqcn.as_mut());
            // A card that says it runs something else is believed, whatever was declared.
            for nic in nics.filter(|nic| nic.algorithm != Some(Algorithm::Other)) {
                if algorithm.is_some() && algorithm != nic.algorithm {
                    (nic.algorithm, nic.algorithm_evidence) = (algorithm, None);
                }
            }
            device.into()
        });
        self.0 = Some((reading.device.clone(), labels, device.clone()));
        Reading { device, ..reading }
    }
}
