//! Which workers can serve which cells of one campaign.

use std::collections::{BTreeMap, BTreeSet};

use jtfarm_model::{CellState, NotRun, NotRunKind, Platform, WorkerFault};

use crate::queues::{Inputs, QueueKey};
use crate::workers::Worker;

const WORKER_PREFIX: &str = "worker ";
const MOST_NOTICES: usize = 3;

/// A worker, as far as it matters for what it can run.
#[derive(Clone, Copy)]
pub struct Server<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    pub platforms: &'a [Platform],
}

impl Server<'_> {
    /// `key` is one of a cell's `refused_by`.
    pub fn is_named_by(self, key: &str) -> bool {
        key == self.kind || key.strip_prefix(WORKER_PREFIX) == Some(self.name)
    }
}

/// The key in a cell's `refused_by` that stands for one worker, and not for a kind of machine.
pub fn worker_key(name: &str) -> String {
    format!("{WORKER_PREFIX}{name}")
}

/// By name, each with its kind and platforms. One worker stands for all of its kind that are not singled out.
type Roster = BTreeMap<String, (String, Vec<Platform>)>;

#[derive(Default)]
pub struct Servers {
    in_service: Roster,
    /// Those that have gone silent lately, and may well come back.
    lost: Roster,
    /// Workers that cannot run all that others of their kind can.
    singled_out: BTreeSet<String>,
    /// These are found again after a restart, when the worker is next lent such runs.
    faults: BTreeMap<Inputs, BTreeMap<String, WorkerFault>>,
}

impl Servers {
    pub fn new<'a>(states: impl Iterator<Item = &'a CellState>) -> Self {
        let keys = states.flat_map(|state| state.refused_by.keys());
        let singled_out = keys.filter_map(|key| key.strip_prefix(WORKER_PREFIX)).map(str::to_owned).collect();
        Self { singled_out, ..Self::default() }
    }

    pub fn survey(&mut self, in_service: &[&Worker], lost: &[&Worker]) {
        (self.in_service, self.lost) = (self.roster(in_service), self.roster(lost));
    }

    fn roster(&self, workers: &[&Worker]) -> Roster {
        let (mut kinds, servers) = (BTreeSet::new(), workers.iter().map(|worker| worker.server()));
        let needed = servers.filter(|it| self.singled_out.contains(it.name) || kinds.insert(it.kind));
        needed.map(|it| (it.name.to_owned(), (it.kind.to_owned(), it.platforms.to_vec()))).collect()
    }

    /// A survey must follow, as it must after [`Self::set_aside`].
    pub fn single_out(&mut self, name: &str) {
        self.singled_out.insert(name.to_owned());
    }

    /// False if that was known.
    pub fn set_aside(&mut self, name: &str, inputs: Inputs, fault: &WorkerFault) -> bool {
        self.single_out(name);
        self.faults.entry(inputs).or_default().insert(name.to_owned(), fault.clone()).is_none()
    }

    /// Gives the workers that `which` accepts another try.
    pub fn forget_faults(&mut self, which: impl Fn(&str) -> bool) {
        self.faults.values_mut().for_each(|faults| faults.retain(|name, _| !which(name)));
    }

    pub fn is_set_aside(&self, name: &str, inputs: Inputs) -> bool {
        self.faults.get(&inputs).is_some_and(|faults| faults.contains_key(name))
    }

    pub fn suits(&self, key: &QueueKey, server: Server) -> bool {
        server.platforms.contains(&key.platform)
            && !key.refused_by.iter().any(|refused| server.is_named_by(refused))
            && !self.is_set_aside(server.name, key.inputs)
    }

    pub fn is_served(&self, key: &QueueKey) -> bool {
        self.any_suits(&self.in_service, key)
    }

    /// Whether the workers that were asked have said no, and no other that might say yes is expected back.
    pub fn is_refused(&self, key: &QueueKey) -> bool {
        (!key.refused_by.is_empty() || self.shortfall(key.inputs).is_some())
            && !self.any_suits(&self.lost, key)
    }

    fn any_suits(&self, roster: &Roster, key: &QueueKey) -> bool {
        roster.iter().any(|(name, (kind, platforms))| self.suits(key, Server { name, kind, platforms }))
    }

    /// Why cells with these inputs do not run, once every worker has been set aside.
    pub fn shortfall(&self, inputs: Inputs) -> Option<NotRun> {
        let faults = self.faults.get(&inputs)?;
        let (name, fault) = faults.first_key_value()?;
        let others =
            if faults.len() > 1 { format!(", nor could {} more", faults.len() - 1) } else { String::new() };
        Some(NotRun::new(NotRunKind::SetupFailed, format!("worker {name} could not run it{others}: {fault}")))
    }

    pub fn notices(&self) -> impl Iterator<Item = String> {
        let faults = self.faults.values().flatten().take(MOST_NOTICES);
        faults.map(|(name, fault)| format!("worker {name} is set aside: {fault}"))
    }
}
