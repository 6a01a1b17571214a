//! Shutting a port, and enabling it.

use weir_model::fleet::{DeviceError, Effect};

use super::{Asic, Database::Config, Tables};

const TABLE: &str = "PORT";
const FIELD: &str = "admin_status";

impl<T: Tables> Asic<T> {
    pub(super) async fn has_port(&self, port: &str) -> Result<bool, DeviceError> {
        Ok(!self.tables.entry(Config, TABLE, Some(port)).await?.is_empty())
    }

    /// A port that does not say is shut.
    pub(super) async fn is_enabled(&self, port: &str) -> Result<bool, DeviceError> {
        let fields = self.tables.entry(Config, TABLE, Some(port)).await?;
        if fields.is_empty() {
            Err(DeviceError(format!("there is no port {port}")))
        } else {
            Ok(fields.get(FIELD).is_some_and(|status| status == "up"))
        }
    }

    pub(super) async fn set_enabled(
        &self,
        port: &str,
        enabled: bool,
    ) -> Result<Effect, DeviceError> {
        if self.is_enabled(port).await? != enabled {
            self.layout.lock().await.take();
            self.tables
                .configure(
                    TABLE,
                    port,
                    &[(FIELD, Some(if enabled { "up" } else { "down" }.to_owned()))],
                )
                .await?;
        }
        Ok(Effect::Unconfirmed("the next poll shows the port's state".to_owned()))
    }
}
