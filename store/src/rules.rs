//! The rules that a farm's users share.

use std::sync::{Arc, Mutex};

use itertools::Itertools;
use jtfarm_model::{Campaign, Rule};

use crate::database::{Database, Writes};
use crate::evidence::SeenSignature;
use crate::tables::{RULES, SIGNATURES};
use crate::{Result, StoreError, lock};

pub struct Rules {
    database: Arc<Database>,
    changing: Mutex<()>,
}

impl Rules {
    pub fn new(database: Arc<Database>) -> Self {
        Self { database, changing: Mutex::new(()) }
    }

    pub fn all(&self) -> Result<Vec<Rule>> {
        self.database.values(RULES.all()).collect()
    }

    /// `campaigns` are all that the store has.
    pub fn add(&self, added: Rule, campaigns: &[Campaign]) -> Result<Rule> {
        let _changing = lock(&self.changing);
        let key = RULES.at(added.name.clone());
        let known = self.database.get(&key)?.unwrap_or_default();
        let union = |mut known: Vec<String>, added: Vec<String>| {
            known.extend(added);
            known.sort();
            known.dedup();
            known
        };
        let mut not_former = known.not_former;
        for id in added.signatures.iter().filter(|id| !known.signatures.contains(id)) {
            not_former.extend(self.is_only_of_today(id, campaigns)?.then(|| id.clone()));
        }
        let rule = Rule {
            not_former,
            signatures: union(known.signatures, added.signatures),
            patterns: union(known.patterns, added.patterns),
            ..added
        };
        self.database.commit(Writes::of(key, &rule)).map(|()| rule)
    }

    /// Whether failures are stored under this id, and none of them by version 1 of signatures.
    fn is_only_of_today(&self, id: &str, campaigns: &[Campaign]) -> Result<bool> {
        let rows =
            campaigns.iter().map(|campaign| self.database.get(&SIGNATURES.at((campaign.id, id.to_owned()))));
        let seen: Vec<SeenSignature> = rows.flatten_ok().try_collect()?;
        Ok(!seen.is_empty() && !seen.iter().any(|row| row.signature.is_of_version_1()))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let _changing = lock(&self.changing);
        let key = RULES.at(name.to_owned());
        if !self.database.contains(&key)? {
            return Err(StoreError::NotFound(format!("rule `{name}`; `jtfarm rules` lists them")));
        }
        self.database.commit(Writes::removal(key))
    }
}
