//! What one undisturbed run shows: which lines ran, in which threads and when, and which times the test waits for.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use jtfarm_model::ThreadPattern;

use crate::probe::{Hit, MOST_LOGGED, most_hits_in_jdk};
use crate::program::Program;
use crate::source_file::Origin;

/// Lines of two threads that run within this time of each other could well run in the other order.
const NEAR_MILLIS: i64 = 50;
/// A thread that took this long from one line to the next has most likely been waiting.
const WAIT_MILLIS: i64 = 20;

#[derive(Default)]
pub struct Observation {
    pub visits: Vec<Visits>,
    /// The constant times that lines which ran sleep or wait for, in milliseconds.
    pub timeouts: BTreeSet<u64>,
    /// The threads that the kernel saw, each with the longest that one of its kind lived, in milliseconds.
    pub threads: BTreeMap<ThreadPattern, u32>,
    /// How many processes the test started.
    pub children: u32,
    pub millis: u32,
    /// The lines with which the test began in one of its JVMs.
    pub first_lines: Vec<usize>,
    /// The outermost classes that its JVMs loaded, with slashes. It is empty if they did not list them.
    pub loaded_classes: BTreeSet<String>,
}

/// What threads of one kind did at one line.
pub struct Visits {
    /// An index into the program's lines.
    pub line: usize,
    pub threads: ThreadPattern,
    pub has_several_threads: bool,
    pub jvms: u32,
    pub most_in_a_jvm: u32,
    /// `None` if it ran too often to be counted. In the JDK it is only a bound.
    pub most_in_a_thread: Option<u32>,
    /// A thread began here, so a pause makes it start late.
    pub is_first: bool,
    /// A thread came here after it had waited, so a pause makes it wake late.
    pub follows_wait: bool,
    pub is_near_other_thread: bool,
    /// Several threads of one JVM ran lines of its file.
    pub is_in_shared_file: bool,
}

/// Threads of a pool differ only in their numbers.
pub fn kind_of_thread(name: &str) -> ThreadPattern {
    const LONGEST: usize = 60;
    let characters = name.chars().map(|it| if it.is_ascii_digit() { '*' } else { it });
    let end = (name.is_empty() || name.chars().count() > LONGEST).then_some('*');
    let pattern: String =
        characters.take(LONGEST).chain(end).dedup_by(|a, b| (*a, *b) == ('*', '*')).collect();
    ThreadPattern::new(&pattern)
}

impl Observation {
    /// `hits` are in the order of their times, and their probes are the indexes of their lines.
    pub fn of_lines(program: &Program, hits: &[Hit]) -> Self {
        let thread_of = |hit: &Hit| (hit.jvm, hit.thread);
        let mut near = HashSet::new();
        let turns = hits.iter().enumerate().chunk_by(|(_, hit)| thread_of(hit));
        let turns: Vec<Vec<(usize, &Hit)>> = turns.into_iter().map(|(_, turn)| turn.collect()).collect();
        for (before, after) in turns.iter().tuple_windows() {
            let (end, start) = (before[before.len() - 1].1.millis, after[0].1.millis);
            near.extend(before.iter().filter(|it| start - it.1.millis <= NEAR_MILLIS).map(|it| it.0));
            near.extend(after.iter().filter(|it| it.1.millis - end <= NEAR_MILLIS).map(|it| it.0));
        }
        let mut last_seen = HashMap::new();
        let gaps: Vec<Option<i64>> = hits
            .iter()
            .map(|hit| last_seen.insert(thread_of(hit), hit.millis).map(|last| hit.millis - last))
            .collect();
        let logged = hits.iter().counts_by(|hit| (hit.probe, hit.jvm));
        let by_line = hits.iter().into_group_map_by(|hit| hit.probe);

        let threads_in_files =
            hits.iter().map(|hit| (program.file_index(hit.probe), thread_of(hit))).unique();
        let shared_files: HashSet<usize> =
            threads_in_files.map(|(file, (jvm, _))| (file, jvm)).duplicates().map(|it| it.0).collect();

        let mut kinds = HashMap::new();
        let mut groups: BTreeMap<(usize, ThreadPattern), Vec<usize>> = BTreeMap::new();
        for (index, hit) in hits.iter().enumerate() {
            let kind = kinds.entry(&hit.thread_name).or_insert_with(|| kind_of_thread(&hit.thread_name));
            groups.entry((hit.probe, kind.clone())).or_default().push(index);
        }
        let summarize = |((line, kind), indexes): ((usize, ThreadPattern), Vec<usize>)| {
            let own = || indexes.iter().map(|&index| &hits[index]);
            let (by_jvm, by_thread) = (own().counts_by(|hit| hit.jvm), own().counts_by(thread_of));
            let is_counted = by_jvm.keys().all(|&jvm| logged[&(line, jvm)] < MOST_LOGGED as usize);
            let most_in_a_thread = match program.file_of(line).origin {
                Origin::Jdk => most_hits_in_jdk(by_line[&line].iter().copied()),
                _ => by_thread.values().max().filter(|_| is_counted).map(|&most| most as u32),
            };
            // The numbers in other names may be ports or addresses, which the next run does not have.
            let only_name = own().map(|hit| &hit.thread_name).all_equal_value().ok();
            let only_name = only_name.filter(|name| name.len() < 20 && name.starts_with("Thread-"));
            Visits {
                line,
                threads: only_name.map_or(kind, |name| ThreadPattern::new(name)),
                has_several_threads: by_thread.len() > by_jvm.len(),
                jvms: by_jvm.len() as u32,
                most_in_a_jvm: by_jvm.into_values().max().unwrap_or(0) as u32,
                most_in_a_thread,
                is_first: indexes.iter().any(|&index| gaps[index].is_none()),
                follows_wait: indexes.iter().any(|&index| gaps[index] >= Some(WAIT_MILLIS)),
                is_near_other_thread: indexes.iter().any(|index| near.contains(index)),
                is_in_shared_file: shared_files.contains(&program.file_index(line)),
            }
        };
        let visits: Vec<Visits> = groups.into_iter().map(summarize).collect();
        let timeouts = visits.iter().filter_map(|it| program.line(it.line).code.timeout).collect();
        let in_test = hits.iter().filter(|hit| program.file_of(hit.probe).origin != Origin::Jdk);
        let first_lines = in_test.unique_by(|hit| hit.jvm).map(|hit| hit.probe).unique().collect();
        Self { visits, timeouts, first_lines, ..Self::default() }
    }

    /// Whether these threads are the only ones that ran the line.
    pub fn is_run_only_by(&self, line: usize, threads: &ThreadPattern) -> bool {
        self.visits.iter().filter(|it| it.line == line).map(|it| &it.threads).eq([threads])
    }
}
