//! Ctrl-C, and a service manager's request to stop.

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::watch,
};
use weir_api::Failure;

/// Catches SIGINT and SIGTERM. Once it is made, neither ends the process by itself.
pub(crate) struct Stop([Signal; 2]);

impl Stop {
    pub(crate) fn listen() -> Result<Self, Failure> {
        let listen = |kind| signal(kind).map_err(Failure::incomplete);
        Ok(Self([listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?]))
    }

    /// A flag that a signal sets, for a command that writes. A terminal that closes does not end the process either.
    pub(crate) fn flag() -> Result<watch::Receiver<bool>, Failure> {
        let (mut stop, (sender, receiver)) = (Self::listen()?, watch::channel(false));
        drop(signal(SignalKind::hangup()).map_err(Failure::incomplete)?);
        tokio::spawn(async move {
            stop.requested().await;
            sender.send_replace(true);
        });
        Ok(receiver)
    }

    pub(crate) async fn requested(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
}
