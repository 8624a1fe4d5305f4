//! What a farm's users know about failures.

use std::collections::BTreeMap;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::{FailureKind, Occurrences, Signature, SignatureReport};

/// Makes one group of the signatures that it names or matches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// A bug's id, such as `JDK-8324083`, or else the title of the group.
    pub name: String,
    /// Whether `name` is a bug, which makes these failures known.
    pub is_bug: bool,
    pub signatures: Vec<String>,
    /// Regular expressions.
    pub patterns: Vec<String>,
    /// Those of `signatures` that the farm knew only as today's ids when they were added. The store sets it.
    ///
    /// A stock ending without a reason keeps the id that version 1 gave it with any reason. A rule that is
    /// written for the one must not hide the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_former: Vec<String>,
}

impl Rule {
    pub(crate) fn names_former_id(&self, signature: &Signature) -> bool {
        signature.former_id().is_some_and(|id| self.signatures.contains(id) && !self.not_former.contains(id))
    }
}

impl Signature {
    /// Patterns of rules and of `--match` are tried on the id, the title and the raw lines, and on the former ones.
    pub fn matches(&self, pattern: &Regex) -> bool {
        [&self.id, &self.title, &self.lines].iter().any(|text| pattern.is_match(text))
            || self.formerly_matched(pattern)
    }

    fn formerly_matched(&self, pattern: &Regex) -> bool {
        let mut texts = self.former.iter().flat_map(|former| [&former.id, &former.title, &former.lines]);
        texts.any(|text| pattern.is_match(text))
    }
}

/// Rules, ready to be tried on signatures.
pub struct Rules(Vec<(Rule, Vec<Regex>)>);

impl Rules {
    pub fn new(rules: &[Rule]) -> Self {
        let compile =
            |rule: &Rule| rule.patterns.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect();
        Self(rules.iter().map(|rule| (rule.clone(), compile(rule))).collect())
    }

    /// The first bug that it matches, or else the first other rule. A bug that one signature of a merged
    /// group matches is thus never claimed for the rest.
    ///
    /// A failure whose id has changed stays with the rule that it had, unless another names its new id.
    pub fn find(&self, signature: &Signature) -> Option<&Rule> {
        let applies = |(rule, patterns): &&(Rule, Vec<Regex>)| {
            rule.signatures.contains(&signature.id)
                || rule.names_former_id(signature)
                || patterns.iter().any(|pattern| signature.matches(pattern))
        };
        let precedence = |(rule, patterns): &&(Rule, Vec<Regex>)| {
            let names_new_id = signature.former.is_some() && rule.signatures.contains(&signature.id);
            let applied_before = rule.names_former_id(signature)
                || patterns.iter().any(|pattern| signature.formerly_matched(pattern));
            (!rule.is_bug, !names_new_id, !applied_before)
        };
        self.0.iter().filter(applies).min_by_key(precedence).map(|(rule, _)| rule)
    }

    /// What [`SignatureReport::key`] is for its group.
    pub fn key<'a>(&'a self, signature: &'a Signature) -> &'a str {
        self.find(signature).map_or(&signature.id, |rule| &rule.name)
    }
}

/// The signatures as groups, the most frequent first.
pub fn apply_rules(mut signatures: Vec<SignatureReport>, rules: &[Rule]) -> Vec<SignatureReport> {
    let rules = Rules::new(rules);
    let by_frequency = |report: &SignatureReport| std::cmp::Reverse((report.count, report.uncounted));
    signatures.sort_by_key(by_frequency);

    let found = rules.assign(&mut signatures.iter_mut().map(|it| &mut it.signature).collect::<Vec<_>>());

    let mut groups: Vec<SignatureReport> = Vec::new();
    let mut by_key: BTreeMap<String, usize> = BTreeMap::new();
    for (mut report, rule) in signatures.into_iter().zip(found) {
        report.rule = rule.map(|rule| rule.name.clone());
        if let Some(&index) = by_key.get(report.key()) {
            groups[index].absorb(report);
            continue;
        }
        match rule {
            Some(rule) if rule.is_bug => report.bug = Some(rule.name.clone()),
            Some(rule) => report.signature.title.clone_from(&rule.name),
            None => {}
        }
        by_key.insert(report.key().to_owned(), groups.len());
        groups.push(report);
    }
    groups.sort_by_key(by_frequency);
    groups
}

impl SignatureReport {
    fn absorb(&mut self, other: Self) {
        // A group that has any failure of a test is one, whatever its commonest member is.
        if matches!(self.signature.kind, FailureKind::HostFault | FailureKind::TestRecording) {
            self.signature.kind = other.signature.kind;
        }
        self.count += other.count;
        self.uncounted += other.uncounted;
        self.always_after.retain(|test| other.always_after.contains(test));
        if !self.ids().any(|id| *id == other.signature.id) {
            self.merged.push(other.signature.id);
        }
        self.id_changes.extend(other.id_changes);
        let mut counts = BTreeMap::new();
        for Occurrences { cell, host, count } in self.occurrences.drain(..).chain(other.occurrences) {
            *counts.entry((cell, host)).or_default() += count;
        }
        self.occurrences =
            counts.into_iter().map(|((cell, host), count)| Occurrences { cell, host, count }).collect();
    }

    /// Its rule's name, or else its id. Unlike the id, this does not depend on which member is the commonest.
    pub fn key(&self) -> &str {
        self.rule.as_ref().unwrap_or(&self.signature.id)
    }

    /// Its own id, and those that a rule has merged into it.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        [&self.signature.id].into_iter().chain(&self.merged)
    }
}
