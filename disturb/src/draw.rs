//! Chooses one run's disturbances from its seed and from what has been observed.
//!
//! A run gets as many as its time allows, since most do nothing. Lines are likelier if another thread ran at
//! about the same time, as in TSVD. Most runs hold back threads of one kind only, as PCT and rr's chaos mode do,
//! because pauses on both sides of a race cancel out. What has been tried becomes less likely, so that a test whose
//! runs are slow has had its likeliest lines after a few of them.

use std::collections::{BTreeMap, HashMap};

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
use crate::source_file::Origin;

const SHORT_PAUSES: [u32; 3] = [100, 100, 300];
/// Longer than the second that so many timeouts are, also those inside the JDK.
const LONG_PAUSE: u32 = 1500;
/// A test that allows more time than this is taken to allow enough.
const LONGEST_TIMEOUT: u64 = 10_000;
/// What a collection is taken to cost.
const GC_MILLIS: u32 = 10;
/// A run's disturbances may take about as long as the test does, within these bounds.
const BUDGET_MILLIS: (u32, u32) = (1500, 30_000);
const MOST_SITES: usize = 32;
/// Lots go by this power of the weight. The others get their turn as the weights of those that were tried decay.
const SHARPNESS: i32 = 2;
/// A field that is set no more often than this, by a method that is called more often, is taken to be set lazily.
const MOST_LAZY_WRITES: u32 = 15;
const MOST_LAZY_FIELDS: usize = 6;
/// The first calls of such a method are held for a moment each.
const HELD_CALLS: u32 = 200;
const CALL_PAUSE: u32 = 10;
/// Matches the kernel's names of the threads of C1 and C2.
const COMPILERS: &str = "C??Compiler*";

/// How often each line and each kind of thread has been chosen for each kind of disturbance.
#[derive(Default)]
pub struct Tried {
    /// By the index of the observation's visits.
    visits: HashMap<(RandomKind, usize), u32>,
    threads: HashMap<(RandomKind, ThreadPattern), u32>,
    lazy_writes: HashMap<usize, u32>,
    /// How many runs have had stalls.
    stalls: u32,
}

/// What is left of a weight after so many tries. In the long run, tries go by the square root of the weight.
fn decay(tries: Option<&u32>) -> f64 {
    f64::from(tries.copied().unwrap_or(0) + 1).powi(-2)
}

#[derive(Default)]
pub struct Drawn {
    pub disturbances: Vec<Disturbance>,
    /// How much longer they may make the run.
    pub millis: u32,
}

/// It is empty if the test has nothing that this kind could disturb.
pub fn draw(
    kind: RandomKind,
    program: &Program,
    observation: &Observation,
    tried: &mut Tried,
    seed: u64,
) -> Drawn {
    // All cells have the same seeds, and should not all choose the same lines.
    let random = SmallRng::seed_from_u64(seed.wrapping_add(kind as u64));
    let mut draw = Draw { program, observation, random, kind, tried };
    if kind == RandomKind::JdkPauses
        && draw.random.random_bool(0.5)
        && let Some(drawn) = draw.lazy_initializations()
    {
        return drawn;
    }
    match kind {
        RandomKind::Pauses | RandomKind::LongPauses | RandomKind::JdkPauses | RandomKind::JdkLongPauses => {
            let millis = draw.pause(kind.is_long());
            draw.sites(SiteAction::Pause { millis }, millis)
        }
        RandomKind::Gc | RandomKind::JdkGc => draw.sites(SiteAction::Gc, GC_MILLIS),
        RandomKind::Stalls => draw.stalls(),
    }
}

struct Draw<'a> {
    program: &'a Program,
    observation: &'a Observation,
    random: SmallRng,
    kind: RandomKind,
    tried: &'a mut Tried,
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

    /// 0 if the line is not to be chosen.
    fn weight(&self, visits: &Visits, action: SiteAction) -> f64 {
        let factor = |holds: bool, factor: f64| if holds { factor } else { 1.0 };
        let (origin, is_pause) = (self.program.file_of(visits.line).origin, action != SiteAction::Gc);
        if self.kind.is_in_jdk() != (origin == Origin::Jdk) {
            return 0.0;
        }
        if !is_pause {
            // An object that the test passes on, or takes an argument from, can die as the JDK's method begins.
            let is_entry = self.kind.is_in_jdk() && self.program.is_called_by_test(visits.line);
            return factor(origin == Origin::Test, 10.0) * factor(is_entry, 100.0);
        }
        if self.kind.is_in_jdk() && !visits.is_near_other_thread {
            return 0.0;
        }
        // Nothing can overtake a thread that starts all others, unless it is that of a child JVM.
        let is_start_of_test = self.observation.first_lines.first() == Some(&visits.line);
        let writes_shared_field =
            visits.is_in_shared_file && self.program.line(visits.line).code.writes_field;
        let is_late_start = visits.is_first && !is_start_of_test;
        factor(origin == Origin::Test, 10.0)
            * factor(visits.is_near_other_thread || is_late_start, 3.0)
            * factor(is_late_start, 4.0)
            * factor(visits.follows_wait, 2.0)
            * factor(writes_shared_field, if self.kind.is_in_jdk() { 20.0 } else { 2.0 })
    }

    /// Indexes of visits, in the order in which they are to get a site.
    fn ranked(&mut self, action: SiteAction) -> Vec<usize> {
        let (program, visits) = (self.program, &self.observation.visits);
        let weight = |index: usize| {
            self.weight(&visits[index], action) * decay(self.tried.visits.get(&(self.kind, index)))
        };
        let weighted = (0..visits.len()).map(|index| (index, weight(index)));
        let mut weighted = weighted
            .filter(|&(index, weight)| weight > 0.0 && program.statement(visits[index].line).is_some())
            .collect_vec();
        if action != SiteAction::Gc && self.random.random_bool(0.8) {
            let kind_of = |index: usize| kind_of_thread(visits[index].threads.as_str());
            // A thread with few lines is as likely to be the late one as a thread with many.
            let kinds =
                weighted.iter().map(|&(index, _)| (kind_of(index), self.weight(&visits[index], action)));
            let kinds = kinds
                .into_grouping_map()
                .reduce(|a, _, b| a.max(b))
                .into_iter()
                .sorted_by(|a, b| a.0.cmp(&b.0));
            let kinds = kinds.map(|(kind, weight)| {
                (weight * decay(self.tried.threads.get(&(self.kind, kind.clone()))), kind)
            });
            if let Ok((_, kind)) =
                kinds.collect_vec().choose_weighted(&mut self.random, |it| it.0.powi(SHARPNESS))
            {
                weighted.retain(|&(index, _)| kind_of(index) == *kind);
                *self.tried.threads.entry((self.kind, kind.clone())).or_default() += 1;
            }
        }
        // Sorting by these lots is the same as drawing by weight again and again.
        let lots = weighted
            .into_iter()
            .map(|(index, weight)| (index, self.random.random::<f64>().ln() / weight.powi(SHARPNESS)));
        let mut order = lots.sorted_by(|a, b| b.1.total_cmp(&a.1)).map(|it| it.0).collect_vec();
        // With every line disturbed, one disturbance could hide what another does in every run.
        order.truncate(order.len().div_ceil(2).min(MOST_SITES));
        order
    }

    /// `millis` is what the action costs each time.
    fn sites(&mut self, action: SiteAction, millis: u32) -> Drawn {
        let observation = self.observation;
        let budget = observation.millis.clamp(BUDGET_MILLIS.0, BUDGET_MILLIS.1).max(3 * millis);
        let mut most_hits = budget / millis / 4;
        // Short pauses that add up to a long one show only what the test assumes, so some runs do without those.
        if action != SiteAction::Gc && millis < LONG_PAUSE_MILLIS && self.random.random_bool(0.5) {
            most_hits = most_hits.min((LONG_PAUSE_MILLIS - 1) / millis);
        }
        let (mut sites, mut spent) = (Vec::new(), 0_u32);
        for index in self.ranked(action) {
            let visits = &observation.visits[index];
            let (hits, times) = self.hits(visits, action, most_hits.max(1));
            let cost = millis.saturating_mul(times).saturating_mul(visits.jvms);
            if spent > 0 && spent.saturating_add(cost) > budget {
                continue;
            }
            if let Some(site) = self.site(visits.line, &visits.threads, action, hits) {
                sites.push((visits.line, site));
                spent += cost;
                *self.tried.visits.entry((self.kind, index)).or_default() += 1;
            }
        }
        // Where several sites would do, shrinking keeps the first, and the test's own lines tell the most.
        sites.sort_by_key(|(line, _)| *line);
        Drawn { disturbances: sites.into_iter().map(|(_, site)| site).collect(), millis: spent }
    }

    /// `None` if no condition could name it, as with a space or a colon in its file's name.
    fn site(
        &self,
        line: usize,
        threads: &ThreadPattern,
        action: SiteAction,
        hits: Option<Hits>,
    ) -> Option<Disturbance> {
        let (file, line) = (self.program.file_of(line), self.program.line(line).number);
        let (text, thread) = (file.texts().and_then(|texts| texts.of(line)), Some(threads.clone()));
        let site = Disturbance::Site(Site { file: file.name.clone(), line, action, thread, hits, text });
        (!file.name.contains([' ', ',', ':']) && site.to_string().parse::<Disturbance>().is_ok())
            .then_some(site)
    }

    /// A race on a lazily set field takes two sites. Threads that are held before the write each set the field in turn,
    /// and one that is held between two calls of the method then sees two values.
    fn lazy_initializations(&mut self) -> Option<Drawn> {
        let (program, visits) = (self.program, &self.observation.visits);
        let calls = |write: &Visits| {
            let start = program.start_of_method(write.line).filter(|start| *start != write.line)?;
            let writes = write.most_in_a_thread.filter(|writes| *writes <= MOST_LAZY_WRITES)?;
            let at_start = visits[visits.partition_point(|it| it.line < start)..]
                .iter()
                .take_while(|it| it.line == start);
            at_start
                .filter(|it| it.has_several_threads)
                .find(|it| it.most_in_a_thread.is_none_or(|calls| calls > writes))
        };
        let writes = visits.iter().enumerate().filter(|(_, it)| {
            program.file_of(it.line).origin == Origin::Jdk
                && program.line(it.line).code.writes_field
                && program.statement(it.line).is_some()
        });
        let lots = writes.filter_map(|(index, write)| {
            let weight = decay(self.tried.lazy_writes.get(&index)).powi(SHARPNESS);
            Some((index, calls(write)?, self.random.random::<f64>().ln() / weight))
        });
        let chosen = lots.sorted_by(|a, b| b.2.total_cmp(&a.2)).take(MOST_LAZY_FIELDS).collect_vec();
        let (mut sites, pause) = (BTreeMap::new(), SHORT_PAUSES[0]);
        for &(index, calls, _) in &chosen {
            *self.tried.lazy_writes.entry(index).or_default() += 1;
            let hits = Some(Hits { first: 1, last: HELD_CALLS });
            for (line, millis) in [(calls.line, CALL_PAUSE), (visits[index].line, pause)] {
                sites.extend(
                    self.site(line, &calls.threads, SiteAction::Pause { millis }, hits).map(|it| (line, it)),
                );
            }
        }
        // The calls come from several threads, whose pauses overlap.
        let millis = chosen.len() as u32 * (pause + HELD_CALLS * CALL_PAUSE / 4);
        (!sites.is_empty()).then(|| Drawn { disturbances: sites.into_values().collect(), millis })
    }

    /// At which of its hits a line is disturbed, and how often that can be for one thread.
    fn hits(&mut self, visits: &Visits, action: SiteAction, most: u32) -> (Option<Hits>, u32) {
        let only = |hit: u32| (Some(Hits { first: hit, last: hit }), 1);
        if self.program.statement(visits.line) == Some(Statement::LoopHead) {
            return only(1);
        }
        // Most races inside the JDK are those of a first use.
        if self.kind.is_in_jdk() && action != SiteAction::Gc && self.random.random_bool(0.7) {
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
        self.tried.stalls += 1;
        // There is only one way to stall the compilers, so it comes first and then ever more seldom.
        if self.tried.stalls.isqrt().pow(2) == self.tried.stalls {
            // The test should be over before they have compiled anything. Nothing waits for them, as a rule.
            let millis = whole.next_multiple_of(1000).clamp(2 * LONG_PAUSE, LONGEST_TIMEOUT as u32);
            let target = StallTarget::Threads(ThreadPattern::new(COMPILERS));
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
