//! The strategies' error rates and costs, on seeded coin flips.
//!
//! `JTFARM_TRIALS` sets how often each experiment is repeated, and `--nocapture` prints the figures.

mod bisect;
mod compare;
mod pools;
mod saved_state;
mod search;
mod until_below;

use std::collections::VecDeque;

use jtfarm_model::*;
use jtfarm_scheduler::strategy::{Cells, Strategy, Supply, Trial, strategy};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

fn trials(default: u64) -> u64 {
    std::env::var("JTFARM_TRIALS").map_or(default, |count| count.parse().unwrap())
}

/// What a share seen in `trials` may exceed a true `share` by, short of three standard deviations.
fn allowing_for_chance(share: f64, trials: u64) -> f64 {
    share + 3.0 * (share * (1.0 - share) / trials as f64).sqrt()
}

fn quantile(mut values: Vec<u64>, share: f64) -> u64 {
    values.sort();
    values[(values.len() as f64 * share) as usize]
}

fn failure(signature: &str) -> Symptom {
    Symptom {
        signature: signature.to_owned(),
        aimed: true,
        strain: Strain::None,
        disturbed: Default::default(),
    }
}

/// A cell with a flag that starts so does not run.
const UNUSABLE: &str = "-unusable";

/// How a cell fails, each way with its rate. `None` if it does not run.
type Behaviour = Option<Vec<(Symptom, f64)>>;

struct Coin {
    behaviour: Behaviour,
    unusable_flags: Vec<String>,
    results: VecDeque<Option<Seen>>,
    taken: u32,
    wanted: u32,
    /// How long its runs have taken.
    millis: Option<u32>,
}

/// A farm of two slots whose runs are coin flips.
struct Coins<'a> {
    cells: Vec<Coin>,
    behave: &'a dyn Fn(CellId, &Variation) -> Behaviour,
    random: SmallRng,
    /// The cells that do not run should have.
    falls_short: bool,
    /// The second cell is of another test than the rest.
    has_two_tests: bool,
}

impl<'a> Coins<'a> {
    fn new(cells: u32, seed: u64, behave: &'a dyn Fn(CellId, &Variation) -> Behaviour) -> Self {
        let mut coins = Self {
            cells: Vec::new(),
            behave,
            random: SmallRng::seed_from_u64(seed),
            falls_short: false,
            has_two_tests: false,
        };
        (0..cells).for_each(|cell| _ = coins.add(CellId(cell), &Variation::default()));
        coins
    }

    /// Makes runs until none is wanted or the budget is spent, and says how many it made.
    fn serve(
        &mut self,
        strategy: &mut dyn Strategy,
        budget: u64,
        glitch: &dyn Fn(CellId, u32) -> Option<Symptom>,
    ) -> u64 {
        let (mut runs, mut idle) = (0, 0);
        while runs < budget && idle < 3 {
            strategy.steer(self);
            idle += 1;
            for _ in 0..2 {
                let open = (0..).map(CellId).zip(&mut self.cells);
                let open =
                    open.filter(|(_, it)| it.behaviour.is_some() && it.wanted as usize > it.results.len());
                let Some((cell, coin)) = open.min_by_key(|(_, coin)| coin.results.len()) else { break };
                let mut draw: f64 = self.random.random();
                let found = coin.behaviour.iter().flatten().find(|(_, rate)| {
                    draw -= rate;
                    draw < 0.0
                });
                let forced = glitch(cell, coin.taken + coin.results.len() as u32);
                coin.results
                    .push_back(forced.or(found.map(|(symptom, _)| symptom.clone())).map(Seen::Failure));
                (runs, idle) = (runs + 1, 0);
            }
        }
        runs
    }
}

impl Cells for Coins<'_> {
    fn supply(&self, cell: CellId) -> Supply {
        match &self.cells[cell.0 as usize] {
            Coin { behaviour: None, wanted: 1.., .. } | Coin { behaviour: None, taken: 1.., .. } => {
                Supply::Refused
            }
            coin if coin.results.is_empty() => Supply::Awaited,
            _ => Supply::Ready,
        }
    }

    fn fell_short(&self, cell: CellId) -> bool {
        self.falls_short && self.supply(cell) == Supply::Refused
    }

    fn unusable_flags(&self, cell: CellId) -> &[String] {
        if self.supply(cell) == Supply::Refused { &self.cells[cell.0 as usize].unusable_flags } else { &[] }
    }

    fn test_name(&self, cell: CellId) -> &str {
        if self.has_two_tests && cell == CellId(1) { "Other.java" } else { "Test.java" }
    }

    fn take(&mut self, cell: CellId) -> Trial {
        let coin = &mut self.cells[cell.0 as usize];
        coin.taken += 1;
        Trial { ordinal: coin.taken - 1, seen: coin.results.pop_front().unwrap() }
    }

    fn want(&mut self, cell: CellId, runs: u32) {
        let coin = &mut self.cells[cell.0 as usize];
        coin.taken += u32::from(coin.behaviour.is_none() && runs > 0);
        coin.wanted = runs;
    }

    fn add(&mut self, base: CellId, variation: &Variation) -> CellId {
        // Like a JVM, it names only the first flag that it cannot use.
        let unusable_flags =
            Vec::from_iter(variation.flags.iter().find(|flag| flag.starts_with(UNUSABLE)).cloned());
        let behaviour = (self.behave)(base, variation).filter(|_| unusable_flags.is_empty());
        let (results, millis) = (VecDeque::new(), Some(1000));
        self.cells.push(Coin { behaviour, unusable_flags, results, taken: 0, wanted: 0, millis });
        CellId(self.cells.len() as u32 - 1)
    }

    fn millis(&self, cell: CellId) -> Option<u32> {
        self.cells[cell.0 as usize].millis
    }

    fn slots(&self) -> u32 {
        2
    }
}

/// The answer, and the runs that were made for it, whether or not they were used.
fn ask(
    question: &Question,
    cells: u32,
    budget: u64,
    seed: u64,
    behave: &dyn Fn(CellId, &Variation) -> Behaviour,
) -> (Answer, u64) {
    ask_with(question, cells, budget, seed, behave, &|_, _| None)
}

/// `glitch` makes a cell's run of that ordinal fail, whatever its coin says.
fn ask_with(
    question: &Question,
    cells: u32,
    budget: u64,
    seed: u64,
    behave: &dyn Fn(CellId, &Variation) -> Behaviour,
    glitch: &dyn Fn(CellId, u32) -> Option<Symptom>,
) -> (Answer, u64) {
    let (mut coins, mut strategy) = (Coins::new(cells, seed, behave), strategy(question, cells, false));
    let runs = coins.serve(&mut *strategy, budget, glitch);
    (strategy.answer(&coins), runs)
}
