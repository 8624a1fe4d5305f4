//! Backs up the results, and drops the artifacts and bundles that are no longer wanted.

use std::time::Duration;

use jtfarm_model::CampaignState;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::{Coordinator, CoordinatorError};

/// A local farm exits three seconds after its last command, and must look at its backups before that.
const BACKUP_INTERVAL: Duration = Duration::from_secs(1);
const ARTIFACT_INTERVAL: Duration = Duration::from_secs(10);
const BUNDLE_INTERVAL: Duration = Duration::from_secs(3600);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

impl Coordinator {
    pub(crate) async fn clean_up_periodically(&self) {
        // The first backup waits, so that it does not compete with the command that started a local farm.
        let backups = self.repeat(BACKUP_INTERVAL, BACKUP_INTERVAL, Self::back_up_if_due);
        let artifacts =
            self.repeat(Duration::ZERO, ARTIFACT_INTERVAL, |it| Ok(it.store.expire_artifacts()?));
        let bundles = self.repeat(Duration::ZERO, BUNDLE_INTERVAL, Self::sweep_bundles);
        tokio::join!(backups, artifacts, bundles);
    }

    async fn repeat(
        &self,
        first: Duration,
        period: Duration,
        chore: fn(&Self) -> Result<(), CoordinatorError>,
    ) {
        let mut ticks = interval_at(Instant::now() + first, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let coordinator = self.clone();
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || chore(&coordinator)).await {
                tracing::warn!(%error, "housekeeping failed");
                ticks.reset_after(period.max(PAUSE_AFTER_FAILURE));
            }
        }
    }

    fn back_up_if_due(&self) -> Result<(), CoordinatorError> {
        let is_busy = tokio::runtime::Handle::current().block_on(self.is_busy());
        if !self.store.is_automatic_backup_due(is_busy)? {
            return Ok(());
        }
        // A backup is far smaller than sled's files, and must not be what pauses the farm's work.
        if self.store.free_bytes()?
            < self.options.free_space_floor.saturating_add(self.store.result_bytes()? / 2)
        {
            return Err(CoordinatorError::Setup("the disk has no room for an automatic backup".to_owned()));
        }
        let _backing_up = self.backing_up.lock();
        Ok(self.store.take_automatic_backup()?)
    }

    /// A bundle is needed by a campaign that can go on, by one whose failures may be reproduced, and by one that
    /// may be the baseline of a rerun.
    pub(crate) fn sweep_bundles(&self) -> Result<(), CoordinatorError> {
        let Some(_sweeping) = self.sweeping.try_lock().ok().filter(|_| self.identity.is_some()) else {
            return Ok(());
        };
        let mut needed = std::collections::HashSet::new();
        let campaigns = self.store.campaigns()?;
        let baselines = crate::baselines::latest_of_each_name(&campaigns);
        for campaign in campaigns {
            let is_over = campaign.is_at_rest()
                && matches!(campaign.state, CampaignState::Finished | CampaignState::Cancelled);
            if !is_over || baselines.contains(&campaign.id) || self.store.has_evidence(campaign.id)? {
                needed.extend(self.store.plan(campaign.id)?.mounts.iter().map(|mount| mount.bundle));
            }
        }
        Ok(self.shelf.sweep(needed, self.options.keep_unused_bundles)?)
    }
}
