//! Events for the outside world. Each is stored with the commit that causes it, until it has been delivered.

use std::time::SystemTime;

use crate::Result;
use crate::database::{Database, Writes};
use crate::tables::OUTBOX;

pub struct Event {
    pub created: SystemTime,
    pub body: String,
}

pub fn add(database: &Database, bodies: Vec<String>, writes: &mut Writes) -> Result<()> {
    if bodies.is_empty() {
        return Ok(());
    }
    let newest = database.keys(OUTBOX.all()).next_back().transpose()?.unwrap_or(0);
    for (body, number) in bodies.into_iter().zip(newest + 1..) {
        writes.put(OUTBOX.at(number), &Event { created: SystemTime::now(), body });
    }
    Ok(())
}
