//! The rules that a farm's users share.

use std::sync::{Arc, Mutex};

use jtfarm_model::Rule;

use crate::database::{Database, Writes};
use crate::tables::RULES;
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

    pub fn add(&self, added: Rule) -> Result<Rule> {
        let _changing = lock(&self.changing);
        let key = RULES.at(added.name.clone());
        let known = self.database.get(&key)?.unwrap_or_default();
        let union = |mut known: Vec<String>, added: Vec<String>| {
            known.extend(added);
            known.sort();
            known.dedup();
            known
        };
        let rule = Rule {
            signatures: union(known.signatures, added.signatures),
            patterns: union(known.patterns, added.patterns),
            ..added
        };
        self.database.commit(Writes::of(key, &rule)).map(|()| rule)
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
