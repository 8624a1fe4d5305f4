//! Names for campaigns, cells, runs, leases and content.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

identifier!(CampaignId(Uuid));
identifier!(RunId(Uuid));
identifier!(
    /// A cell's place in its campaign.
    CellId(u32)
);
identifier!(
    /// Ids only grow, across restarts too, so a lease's id is also the epoch of its runs.
    LeaseId(u64)
);

impl CampaignId {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }

    /// The prefix that is shown to people. Commands accept any unique prefix.
    pub fn short(self) -> String {
        self.to_string()[..8].to_owned()
    }

    /// The `jdk.test.lib.random.seed` of a run, or `None` where it keeps the build's default.
    ///
    /// Cells share the seed of an ordinal: one jtreg process can then run a whole pass, and flag
    /// sets are compared on the same inputs.
    pub fn seed(self, ordinal: u32) -> Option<i64> {
        (!ordinal.is_multiple_of(10)).then(|| {
            let (high, low) = Uuid::new_v5(&self.0, &ordinal.to_be_bytes()).as_u64_pair();
            (high ^ low).cast_signed()
        })
    }
}

impl RunId {
    /// The prefix that is shown to people.
    pub fn short(self) -> String {
        self.to_string()[..13].to_owned()
    }

    /// The name of this run's result under a lease that no longer counts.
    pub fn superseded(self, lease: LeaseId) -> Self {
        Self(Uuid::new_v5(&self.0, &lease.0.to_be_bytes()))
    }
}

/// One execution of a cell, within a campaign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Run {
    pub cell: CellId,
    pub ordinal: u32,
}

impl Run {
    pub fn id(self, campaign: CampaignId) -> RunId {
        let name = u64::from(self.cell.0) << 32 | u64::from(self.ordinal);
        RunId(Uuid::new_v5(&campaign.0, &name.to_be_bytes()))
    }
}

/// The BLAKE3 hash of a file or of a bundle's manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(pub blake3::Hash);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for Digest {
    type Err = blake3::HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn one_run_in_ten_keeps_the_default_seed_and_the_rest_differ() {
        let campaign = CampaignId(Uuid::from_u128(7));
        let defaults: Vec<u32> = (0..30).filter(|&ordinal| campaign.seed(ordinal).is_none()).collect();
        assert_eq!(defaults, [0, 10, 20]);
        let seeds: HashSet<i64> = (0..1000).filter_map(|ordinal| campaign.seed(ordinal)).collect();
        assert_eq!(seeds.len(), 900);
        assert_ne!(campaign.seed(1), CampaignId(Uuid::from_u128(8)).seed(1));
    }
}
