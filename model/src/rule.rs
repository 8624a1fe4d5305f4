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
}

impl Signature {
    /// Patterns of rules and of `--match` are tried on the id, the title and the raw lines.
    pub fn matches(&self, pattern: &Regex) -> bool {
        [&self.id, &self.title, &self.lines].iter().any(|text| pattern.is_match(text))
    }
}

/// Rules, ready to be tried on signatures.
pub struct Rules(Vec<(Rule, Vec<Regex>)>);

impl Rules {
    pub fn new(rules: &[Rule]) -> Self {
        let compile =
            |rule: &Rule| rule.patterns.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect();
        let mut rules: Vec<(Rule, Vec<Regex>)> =
            rules.iter().map(|rule| (rule.clone(), compile(rule))).collect();
        rules.sort_by_key(|(rule, _)| !rule.is_bug);
        Self(rules)
    }

    /// The first bug that it matches, or else the first other rule. A bug that one signature of a merged
    /// group matches is thus never claimed for the rest.
    pub fn find(&self, signature: &Signature) -> Option<&Rule> {
        let applies = |(rule, patterns): &&(Rule, Vec<Regex>)| {
            rule.signatures.contains(&signature.id)
                || patterns.iter().any(|pattern| signature.matches(pattern))
        };
        self.0.iter().find(applies).map(|(rule, _)| rule)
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

    let mut groups: Vec<SignatureReport> = Vec::new();
    let mut of_rule: BTreeMap<&str, usize> = BTreeMap::new();
    for mut report in signatures {
        let Some(rule) = rules.find(&report.signature) else {
            groups.push(report);
            continue;
        };
        if let Some(&index) = of_rule.get(rule.name.as_str()) {
            groups[index].absorb(report);
            continue;
        }
        match rule.is_bug {
            true => report.bug = Some(rule.name.clone()),
            false => report.signature.title.clone_from(&rule.name),
        }
        report.rule = Some(rule.name.clone());
        of_rule.insert(&rule.name, groups.len());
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
        self.merged.push(other.signature.id);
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
