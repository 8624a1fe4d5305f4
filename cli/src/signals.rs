//! The signals that ask jtfarm to stop.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C, and the signal by which a CI system stops a job.
pub struct Interrupts(Signal, Signal);

impl Interrupts {
    pub fn catch() -> Result<Self> {
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

pub async fn termination() -> Result<()> {
    Interrupts::catch()?.next().await;
    Ok(())
}
