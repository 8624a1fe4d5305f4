//! Chooses one run's disturbances from its seed and from what has been observed.
//!
//! A run gets as many as its time allows, since most do nothing. Lines are likelier if another thread ran at
//! about the same time, as in TSVD. Most runs hold back threads of one kind only, as PCT and rr's chaos mode do,
//! because pauses on both sides of a race cancel out.

use itertools::Itertools;
use jtfarm_model::{
    Disturbance, Hits, LONG_PAUSE_MILLIS, RandomKind, Site, SiteAction, Stall, StallTarget, ThreadPattern,
};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};

use crate::observation::{Observation, Visits, kind_of_thread};
use crate::program::Program;
use crate::source::Statement;

const SHORT_PAUSES: [u32; 3] = [100, 100, 300];
/// Longer than the second that so many timeouts are, also those inside the JDK.
const LONG_PAUSE: u32 = 1500;
/// A test that allows more time than this is taken to allow enough.
const LONGEST_TIMEOUT: u64 = 10_000;
/// What a collection is taken to cost.
const GC_MILLIS: u32 = 20;
/// A run's disturbances may take about as long as the test does, within these bounds.
const BUDGET_MILLIS: (u32, u32) = (1500, 10_000);
const MOST_SITES: usize = 32;
/// Matches the kernel's names of the threads of C1 and C2.
const COMPILERS: &str = "C??Compiler*";

#[derive(Default)]
pub struct Drawn {
    pub disturbances: Vec<Disturbance>,
    /// How much longer they may make the run.
    pub millis: u32,
}

/// It is empty if the test has nothing that this kind could disturb.
pub fn draw(kind: RandomKind, program: &Program, observation: &Observation, seed: u64) -> Drawn {
    // All cells have the same seeds, and should not all choose the same lines.
    let random = SmallRng::seed_from_u64(seed.wrapping_add(kind as u64));
    let mut draw = Draw { program, observation, random };
    match kind {
        RandomKind::Pauses | RandomKind::LongPauses => {
            let millis = draw.pause(kind == RandomKind::LongPauses);
            draw.sites(SiteAction::Pause { millis }, millis)
        }
        RandomKind::Gc => draw.sites(SiteAction::Gc, GC_MILLIS),
        RandomKind::Stalls => draw.stalls(),
    }
}

struct Draw<'a> {
    program: &'a Program,
    observation: &'a Observation,
    random: SmallRng,
}

impl Draw<'_> {
    /// One of the usual lengths, or one that outlasts a time that the test waits for.
    fn pause(&mut self, is_long: bool) -> u32 {
        let timeouts = self.observation.timeouts.range(..=LONGEST_TIMEOUT);
        let outlasting = timeouts.map(|&millis| (millis as u32 * 3 / 2 + 20).next_multiple_of(10));
        let own =
            outlasting.filter(|&millis| (millis >= LONG_PAUSE_MILLIS) == is_long).choose(&mut self.random);
        match own {
            Some(millis) if self.random.random_bool(0.4) => millis,
            _ if is_long => LONG_PAUSE,
            _ => *SHORT_PAUSES.choose(&mut self.random).expect("there are some"),
        }
    }

    fn weight(&self, visits: &Visits, action: SiteAction) -> f64 {
        let factor = |holds: bool, factor: f64| if holds { factor } else { 1.0 };
        let is_pause = action != SiteAction::Gc;
        factor(self.program.file_of(visits.line).is_own, 10.0)
            * factor(is_pause && visits.is_near_other_thread, 3.0)
            * factor(is_pause && visits.is_first, 4.0)
            * factor(is_pause && visits.follows_wait, 2.0)
    }

    /// `millis` is what the action costs each time.
    fn sites(&mut self, action: SiteAction, millis: u32) -> Drawn {
        let (program, observation) = (self.program, self.observation);
        let possible = observation.visits.iter().filter(|it| program.statement(it.line).is_some());
        let weighted = possible.map(|visits| (visits, self.weight(visits, action))).collect_vec();
        // Sorting by these lots is the same as drawing by weight again and again.
        let lots = weighted
            .into_iter()
            .map(|(visits, weight)| (visits, self.random.random::<f64>().powf(1.0 / weight)));
        let mut order = lots.sorted_by(|a, b| b.1.total_cmp(&a.1)).map(|it| it.0).collect_vec();
        if action != SiteAction::Gc && !order.is_empty() && self.random.random_bool(0.8) {
            let kind = kind_of_thread(order[0].threads.as_str());
            order.retain(|visits| kind_of_thread(visits.threads.as_str()) == kind);
        }
        // With every line disturbed, one disturbance could hide what another does in every run.
        order.truncate(order.len().div_ceil(2).min(MOST_SITES));

        let budget = observation.millis.clamp(BUDGET_MILLIS.0, BUDGET_MILLIS.1).max(2 * millis);
        let mut drawn = Drawn::default();
        for visits in order {
            let (hits, times) = self.hits(visits, (budget / millis / 4).max(1));
            let cost = millis.saturating_mul(times).saturating_mul(visits.jvms);
            if drawn.millis > 0 && drawn.millis.saturating_add(cost) > budget {
                continue;
            }
            let (file, line) = (program.file_of(visits.line), program.lines[visits.line].number);
            let text = file.source.as_ref().and_then(|(_, source)| source.text_of(line));
            let thread = Some(visits.threads.clone());
            let site = Disturbance::Site(Site { file: file.name.clone(), line, action, thread, hits, text });
            // A condition cannot name a file with a space or a colon in its name.
            if !file.name.contains([' ', ',', ':']) && site.to_string().parse::<Disturbance>().is_ok() {
                drawn.disturbances.push(site);
                drawn.millis += cost;
            }
        }
        drawn
    }

    /// At which of its hits a line is disturbed, and how often that can be for one thread.
    fn hits(&mut self, visits: &Visits, most: u32) -> (Option<Hits>, u32) {
        let only = |hit: u32| (Some(Hits { first: hit, last: hit }), 1);
        if self.program.statement(visits.line) == Some(Statement::LoopHead) {
            return only(1);
        }
        // Threads that are all held alike keep their order among each other.
        let singles_out = visits.has_several_threads && self.random.random_bool(0.4);
        match (visits.most_in_a_thread, self.random.random_range(0..4)) {
            (Some(times), _) if times <= most && !singles_out => (None, times),
            (_, 0) => only(visits.most_in_a_jvm),
            (_, 1) => only(self.random.random_range(1..=visits.most_in_a_jvm)),
            _ if singles_out => only(1),
            _ => (Some(Hits { first: 1, last: most }), most),
        }
    }

    fn stalls(&mut self) -> Drawn {
        let Observation { threads, children, millis: whole, .. } = self.observation;
        let is_long = self.random.random_bool(0.5);
        let millis = self.pause(is_long);
        let mut stalls = Vec::new();
        if self.random.random_bool(0.4) {
            // The test should be over before they have compiled anything. Nothing waits for them, as a rule.
            let (target, millis) = (StallTarget::Threads(ThreadPattern::new(COMPILERS)), 2 * LONG_PAUSE);
            stalls.push(Stall { target, millis, after_millis: 0, hits: None });
        } else if *children > 0 && self.random.random_bool(0.4) {
            let child = self.random.random_range(1..=*children);
            let after_millis = self.random.random_range(0..=whole / children);
            let hits = Some(Hits { first: child, last: child });
            stalls.push(Stall { target: StallTarget::Children, millis, after_millis, hits });
        } else {
            for (kind, &lifetime) in
                threads.iter().choose_multiple(&mut self.random, threads.len().div_ceil(3))
            {
                let after_millis = self.random.random_range(0..=lifetime) * self.random.random_range(0..=1);
                stalls.push(Stall {
                    target: StallTarget::Threads(kind.clone()),
                    millis,
                    after_millis,
                    hits: None,
                });
            }
            stalls.truncate(MOST_SITES);
        }
        let millis = stalls.iter().map(|stall| stall.millis).sum::<u32>().saturating_mul(children + 1);
        Drawn { disturbances: stalls.into_iter().map(Disturbance::Stall).collect(), millis }
    }
}
