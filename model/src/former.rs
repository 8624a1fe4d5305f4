//! Keeps what users stored under the ids of version 1 of signatures meaning the same failures.
//!
//! Later versions both split and merge the causes of version 1, so no table can translate ids. Instead each
//! failure carries the signature that version 1 gives it, and the store counts each pair of ids by itself.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{Rule, Rules, Signature, SignatureReport};

/// What version 1 makes of a failure that has another id today.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormerSignature {
    pub id: String,
    pub title: String,
    pub lines: String,
}

/// The two ids of some of a group's failures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct IdChange {
    pub former: String,
    pub current: String,
}

impl Signature {
    pub fn former_id(&self) -> Option<&String> {
        self.former.as_ref().map(|former| &former.id)
    }

    pub fn id_change(&self) -> Option<IdChange> {
        self.former_id().map(|former| IdChange { former: former.clone(), current: self.id.clone() })
    }

    /// What the store counts it under. Failures with one id and different former ids may fall under different rules.
    pub fn counting_key(&self) -> String {
        self.former_id().map_or_else(|| self.id.clone(), |former| format!("{}-{former}", self.id))
    }

    pub fn is_of_version_1(&self) -> bool {
        self.version == 1
    }

    /// Takes the title and the raw lines of `other`, and keeps the ids.
    pub fn worded_as(self, other: Self) -> Self {
        let former = self.former.map(|FormerSignature { id, .. }| match other.former {
            Some(words) => FormerSignature { id, ..words },
            None => FormerSignature { id, title: other.title.clone(), lines: other.lines.clone() },
        });
        Self { title: other.title, lines: other.lines, former, ..self }
    }
}

impl Rules {
    /// Finds the rule of each of the signatures of one report or history, and gives some of them their former ids.
    ///
    /// A signature goes by its former id if a rule names that, or if version 1 has left failures with that id
    /// among the others. It also does if its present id would otherwise stand for two groups.
    pub fn assign<'a>(&'a self, signatures: &mut [&mut Signature]) -> Vec<Option<&'a Rule>> {
        let rules: Vec<Option<&Rule>> = signatures.iter().map(|signature| self.find(signature)).collect();
        let of_version_1: HashSet<String> =
            signatures.iter().filter(|it| it.is_of_version_1()).map(|it| it.id.clone()).collect();
        // The group that keeps an id is that of the failures that have no other, or else the one without a rule,
        // or else the one whose rule has nothing to do with a former signature.
        let mut claims: Vec<_> = signatures.iter().zip(&rules).collect();
        claims.sort_by_cached_key(|&(signature, rule)| {
            let is_for_former = || self.find(&Signature { former: None, ..(**signature).clone() }) != *rule;
            (signature.former.is_some(), rule.is_some(), rule.is_some() && is_for_former())
        });
        let mut keepers: HashMap<String, Option<&Rule>> = HashMap::new();
        for (signature, rule) in claims {
            keepers.entry(signature.id.clone()).or_insert(*rule);
        }
        for (signature, rule) in signatures.iter_mut().zip(&rules) {
            let Some(former) = signature.former_id().cloned() else { continue };
            if rule.is_none() && of_version_1.contains(&former) {
                (signature.id, signature.version) = (former, 1);
            } else if rule.is_some_and(|rule| rule.names_former_id(signature))
                || keepers[&signature.id] != *rule
            {
                signature.id = former;
            }
        }
        rules
    }
}

impl SignatureReport {
    /// Whether a failure with this signature is one of the group's.
    pub fn contains(&self, signature: &Signature) -> bool {
        match signature.id_change() {
            Some(change) => self.id_changes.contains(&change),
            None => self.ids().any(|id| *id == signature.id),
        }
    }

    /// Every id that some of its failures have or had.
    pub fn present_and_former_ids(&self) -> impl Iterator<Item = &String> {
        self.ids().chain(self.id_changes.iter().flat_map(|change| [&change.former, &change.current]))
    }

    /// Whether a group of another campaign has the same cause. If that campaign is of another version of
    /// signatures, this can hold for several of its groups.
    pub fn is_same_cause(&self, other: &Self) -> bool {
        self.key() == other.key() || self.continues(other) || other.continues(self)
    }

    fn continues(&self, earlier: &Self) -> bool {
        earlier.signature.is_of_version_1()
            && self.id_changes.iter().any(|change| earlier.ids().any(|id| *id == change.former))
    }
}
