//! A switch whose counters come from one driver, and whose ECN curves go through its vendor's API.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use tokio::sync::Mutex;
use weir_model::{
    fleet::{DeviceError, Effect},
    plan::{Change, Part, Setting, Value},
    reading::Reading,
};
use weir_remote::writers::{CurveWriter, Curves};

use crate::driver::{Driver, read_in_time};

pub(crate) struct WithCurves {
    pub(crate) counters: Box<dyn Driver>,
    pub(crate) writer: CurveWriter,
    pub(crate) cache_for: Duration,
    /// The curves as last read, and when they expire.
    pub(crate) cache: Mutex<Option<(Result<Curves, DeviceError>, Instant)>>,
}

#[async_trait]
impl Driver for WithCurves {
    async fn read(&self, name: &str) -> Result<Reading, DeviceError> {
        let mut reading = read_in_time(&*self.counters, name).await?;
        let mut cache = self.cache.lock().await;
        let current = match cache.take().filter(|(_, until)| Instant::now() < *until) {
            Some(current) => current,
            None => (self.writer.curves().await, Instant::now() + self.cache_for),
        };
        match &cache.insert(current).0 {
            Ok(curves) => self.writer.describe(curves, Arc::make_mut(&mut reading.device)),
            Err(why) => reading.unavailable.push(format!("ECN settings: {why}")),
        }
        Ok(reading)
    }

    async fn get(&self, part: &Part, setting: Setting) -> Result<Option<Value>, DeviceError> {
        self.writer.get(part, setting).await
    }

    async fn set(
        &self,
        part: &Part,
        setting: Setting,
        value: Option<Value>,
    ) -> Result<Effect, DeviceError> {
        self.writer.set(part, setting, value).await
    }

    async fn lease(&self, changes: &[&Change], lasts: Duration) -> Result<(), DeviceError> {
        self.writer.lease(changes, lasts).await
    }

    async fn end_lease(&self, keep: bool) -> Result<(), DeviceError> {
        self.writer.end_lease(keep).await
    }
}
