//! How long a campaign's runs take, on average over its cells.

/// Taken as a run's length until the campaign has one to go by.
const FIRST_GUESS_MILLIS: u32 = 1000;

#[derive(Default)]
pub struct RunLengths {
    sum: u64,
    cells: u64,
}

impl RunLengths {
    /// Takes a cell's new length in place of its old one.
    pub fn replace(&mut self, old: Option<u32>, new: Option<u32>) {
        self.sum = self.sum + u64::from(new.unwrap_or(0)) - u64::from(old.unwrap_or(0));
        self.cells += u64::from(old.is_none() && new.is_some());
    }

    /// Over the cells that have had a run.
    pub fn mean_millis(&self) -> Option<u32> {
        self.sum.checked_div(self.cells).map(|mean| mean as u32)
    }

    /// The length to assume for a cell that has not run yet.
    pub fn guess_millis(&self) -> u32 {
        self.mean_millis().unwrap_or(FIRST_GUESS_MILLIS)
    }
}
