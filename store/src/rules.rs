//! The rules that a farm's users share.

use jtfarm_model::Rule;

use crate::database::Writes;
use crate::keys::Table;
use crate::{Result, Store, StoreError, lock};

impl Store {
    /// By name.
    pub fn rules(&self) -> Result<Vec<Rule>> {
        self.database.values(Table::Rule.all()).collect()
    }

    /// Adds to the rule of that name, if there is one.
    pub fn add_rule(&self, added: Rule) -> Result<Rule> {
        let _writer = lock(&self.writer);
        let key = Table::Rule.all().with(&added.name);
        let known: Rule = self.database.get(&key)?.unwrap_or_default();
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

    pub fn remove_rule(&self, name: &str) -> Result<()> {
        let _writer = lock(&self.writer);
        let (key, mut writes) = (Table::Rule.all().with(name), Writes::default());
        if !self.database.contains(&key)? {
            return Err(StoreError::NotFound(format!("rule `{name}`; `jtfarm rules` lists them")));
        }
        writes.remove(key);
        self.database.commit(writes)
    }
}
