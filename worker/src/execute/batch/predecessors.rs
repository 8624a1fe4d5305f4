//! Follows the tests that a jtreg process runs only to bring its agents into a state.

use jtfarm_jtreg::jtr::without_query;
use jtfarm_model::Test;

/// jtreg runs its tests in the order of their names, which need not be the order that is wanted.
pub struct Predecessors<'a> {
    tests: &'a [Test],
    running: Option<&'a Test>,
    finished: usize,
    /// So far they have run in the wanted order, and before the test that counts.
    pub are_in_order: bool,
}

impl<'a> Predecessors<'a> {
    pub fn new(tests: &'a [Test]) -> Self {
        Self { tests, running: None, finished: 0, are_in_order: true }
    }

    /// jtreg has started the test of this name, which may also be the one that counts.
    pub fn started(&mut self, name: &str) {
        let has_name = |test: &&Test| without_query(&test.name) == name;
        self.running = self.tests.iter().find(has_name);
        self.are_in_order &= self.tests.get(self.finished).is_none_or(|next| has_name(&next));
    }

    pub fn running(&self) -> Option<&'a Test> {
        self.running
    }

    /// jtreg has finished a test. Gives it if it was one of these.
    pub fn finished(&mut self) -> Option<&'a Test> {
        self.running.take().inspect(|_| self.finished += 1)
    }

    pub fn have_all_run(&self) -> bool {
        self.finished == self.tests.len()
    }
}
