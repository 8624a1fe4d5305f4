//! Where replays run. Tests that share agents take turns in one directory, as those of one jtreg thread do.

use std::path::{Path, PathBuf};
use std::{fs, io};

use jtfarm_jtreg::agent::AgentUsers;
use jtfarm_jtreg::recipe::Recipe;

use crate::execute::agent::Agents;
use crate::execute::agent_users;
use crate::workspace::{Sandbox, Workspace};

pub struct WorkDirectory {
    pub sandbox: Sandbox,
    pub scratch: String,
    pub agents: Agents,
    pub users: AgentUsers,
    copies_of_classes: u32,
}

impl WorkDirectory {
    pub fn new(workspace: &Workspace) -> io::Result<Self> {
        let sandbox = workspace.sandbox()?;
        let scratch = format!("{}/scratch", sandbox.directory);
        fs::create_dir(&scratch)?;
        Ok(Self { sandbox, scratch, agents: Agents::default(), users: agent_users(), copies_of_classes: 0 })
    }

    /// A running agent may have them open, so those that are there stay as they are.
    pub fn add_agent_files(&self, recipe: &Recipe) -> io::Result<()> {
        for (name, bytes) in &recipe.agent_files {
            let path = Path::new(&self.sandbox.directory).join(name);
            if !path.exists() {
                path.parent().into_iter().try_for_each(fs::create_dir_all)?;
                fs::write(path, bytes)?;
            }
        }
        Ok(())
    }

    /// Where the next test can have classes of its own. They stay, since what it leaves in an agent may need them.
    pub fn next_classes_directory(&mut self) -> PathBuf {
        self.copies_of_classes += 1;
        Path::new(&self.sandbox.directory).join(format!("classes-{}", self.copies_of_classes))
    }

    /// It is the agents' current directory, so it cannot be replaced. False if something is left in it.
    pub fn empty_scratch(&self) -> bool {
        let entries = || fs::read_dir(&self.scratch);
        entries().into_iter().flatten().flatten().for_each(|entry| jtfarm_bundle::remove_tree(&entry.path()));
        entries().is_ok_and(|mut left| left.next().is_none())
    }
}
