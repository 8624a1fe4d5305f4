//! Who may do what.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Reads results.
    Viewer,
    /// Also submits campaigns, and so runs code on every worker, and manages the farm.
    Operator,
    /// Takes leases and reports on them, and nothing else.
    Worker,
}

impl Role {
    pub fn may_act_as(self, needed: Self) -> bool {
        self == needed || (self, needed) == (Self::Operator, Self::Viewer)
    }
}

/// A token without its secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    /// Unique among a farm's tokens. It is also the user of the campaigns that the token submits.
    pub name: String,
    pub role: Role,
    pub created: SystemTime,
    pub revoked: bool,
}
