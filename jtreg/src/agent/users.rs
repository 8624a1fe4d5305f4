//! Which tests have used which agents, as their results say.

use itertools::Itertools;
use jtfarm_model::AgentTurn;

use crate::description::Action;
use crate::jtr::Jtr;

/// Starts the message that names the agent in which an action ran.
pub const AGENT_ID_MESSAGE: &str = "Agent id: ";

/// The tests of one jtreg process, or of one work directory of replays.
pub struct AgentUsers {
    /// Added to the agents' own numbers, which start at 1 everywhere.
    first_id: u32,
    /// In the order in which they ended, each with its agents.
    tests: Vec<(String, Vec<u32>)>,
}

/// What came before one run in its agents.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct AgentUse {
    pub turns: Vec<AgentTurn>,
    /// The earliest first.
    pub predecessors: Vec<String>,
}

impl AgentUsers {
    /// `first_id` should be random, so that no two agents of one pass get the same id.
    pub fn new(first_id: u32) -> Self {
        Self { first_id, tests: Vec::new() }
    }

    pub fn add(&mut self, test: &str, jtr: &Jtr) -> AgentUse {
        // A compilation that jtreg does on demand runs none of the test's code, and is not part of every run.
        let sections =
            jtr.sections.iter().filter(|it| Action::is_java_kind(&it.name) || it.written_action().is_some());
        let agents: Vec<u32> =
            sections.filter_map(|it| it.message(AGENT_ID_MESSAGE)?.parse().ok()).unique().collect();
        let turn = |agent: &u32| AgentTurn {
            agent: self.first_id.wrapping_add(*agent),
            turn: self.tests.iter().filter(|(_, used)| used.contains(agent)).count() as u32,
        };
        let earlier = self.tests.iter().filter(|(_, used)| used.iter().any(|it| agents.contains(it)));
        let predecessors = earlier.map(|(name, _)| name.clone()).collect();
        let turns = agents.iter().map(turn).collect();
        self.tests.push((test.to_owned(), agents));
        AgentUse { turns, predecessors }
    }

    pub fn tests(&self) -> impl ExactSizeIterator<Item = &str> {
        self.tests.iter().map(|(name, _)| name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jtr::Section;
    use crate::status::{Status, StatusKind};

    fn ran_in(agents: &[(&str, u32)]) -> Jtr {
        let section = |&(action, id): &(&str, u32)| Section {
            name: action.to_owned(),
            streams: vec![("messages".to_owned(), format!("{AGENT_ID_MESSAGE}{id}\n"))],
            status: None,
        };
        let sections = agents.iter().map(section).collect();
        Jtr { properties: Default::default(), sections, status: Status::new(StatusKind::Passed, "") }
    }

    #[test]
    fn a_run_follows_the_tests_that_ran_in_any_of_its_agents() {
        let mut users = AgentUsers::new(100);
        users.add("A", &ran_in(&[("compile", 1), ("main", 2)]));
        users.add("B", &ran_in(&[("driver", 3)]));
        assert!(users.add("C", &ran_in(&[("compile", 1), ("main", 4)])).predecessors.is_empty());
        users.add("D", &ran_in(&[("junit", 2), ("main", 2)]));
        let last = users.add("E", &ran_in(&[("driver", 3), ("main", 2)]));
        assert_eq!(last.predecessors, ["A", "B", "D"]);
        assert_eq!(last.turns, [AgentTurn { agent: 103, turn: 1 }, AgentTurn { agent: 102, turn: 2 }]);
    }
}
