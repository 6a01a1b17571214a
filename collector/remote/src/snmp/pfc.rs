//! Which priorities have PFC on, for the vendors whose MIBs say so.

use std::sync::Arc;

use weir_model::fleet::DeviceError;

use super::{Agent, Value, Walks, profile::PfcColumns, survey::Survey, value::at};

const ENABLED: u64 = 1;
const DISABLED: u64 = 2;

/// Adds the PFC settings of the ports that are in the forced mode. In any other the port negotiates, and the outcome is
/// not shown.
pub(super) async fn add<A: Agent>(
    walks: &mut Walks<'_, A>,
    survey: &mut Survey,
    columns: &PfcColumns,
) -> Result<(), DeviceError> {
    let modes = walks.column("PFC's mode", &columns.mode.0.0).await?;
    let lossless = walks.column("PFC's priorities", &columns.priorities.0.0).await?;
    for (index, mode) in modes.iter() {
        let Some(&row) = index.first().and_then(|port| survey.rows.get(port)) else { continue };
        Arc::make_mut(&mut survey.device).ports[row].pfc_priorities =
            match (mode.count(), at(&lossless, index)) {
                (Some(DISABLED), _) => Some(Vec::new()),
                // BITS begin at the highest bit, and an agent may leave out an octet of zeros.
                (Some(ENABLED), Some(Value::Bytes(bits))) => {
                    let bits = bits.first().copied().unwrap_or(0);
                    Some((0..8).filter(|priority| bits & (0x80 >> priority) != 0).collect())
                }
                _ => None,
            };
    }
    Ok(())
}
