//! Chooses between OpenConfig and SONiC's own tables.

use std::sync::Arc;

use weir_model::fleet::DeviceError;

use super::{
    Client, SonicTables,
    client::GET_TIMEOUT,
    messages::{self, CapabilityRequest, CapabilityResponse},
};

impl Client {
    /// Whether to read it as OpenConfig. SONiC may offer that too, and has more in its own tables.
    pub async fn prefers_openconfig(self: &Arc<Self>) -> Result<bool, DeviceError> {
        let offer: Result<CapabilityResponse, _> =
            self.call(messages::CAPABILITIES, CapabilityRequest {}, GET_TIMEOUT).await?;
        let models = offer.map(|offer| offer.supported_models);
        let is_sonic = SonicTables::new(self.clone(), false).exist().await;
        // A switch that answers neither is asked again at the next poll.
        let Ok(models) = models else { return is_sonic.map(|_| false) };
        Ok(is_sonic != Ok(true)
            && models.iter().any(|model| model.name.ends_with("openconfig-interfaces")))
    }
}
