//! A worker's open stream, and what happens when a second one comes under the same name.

use std::time::Duration;

use jtfarm_proto::v1;
use jtfarm_scheduler::Now;
use tokio::sync::mpsc::UnboundedSender;
use tonic::Status;
use uuid::Uuid;

/// A worker that has missed three heartbeats is taken to be gone, though its connection looks open.
const SILENCE: Duration = Duration::from_secs(15);
/// The last messages of a process that has died may still be on their way for this long.
const IN_FLIGHT: Duration = Duration::from_secs(2);

pub struct Session {
    pub id: Uuid,
    pub token: String,
    pub orders: UnboundedSender<Result<v1::Order, Status>>,
    /// Of the worker's directory, which a clone of its disk has too.
    pub identity: String,
    pub process: String,
    pub last_heard: Now,
    /// Other processes that have asked for its name, and when each first did.
    pub rivals: Vec<(String, Now)>,
}

impl Session {
    /// Whether `newcomer` may take this one's place. A process with the same directory is either this worker
    /// after a reboot or its clone, so it must wait until this one has spoken again or has stayed silent.
    pub fn yield_to(&mut self, newcomer: &Self, name: &str, now: Now) -> Result<(), Status> {
        let taken = |hint| {
            let message = format!("another worker is connected as `{name}`{hint}; choose a name with --name");
            Err(Status::already_exists(message))
        };
        if newcomer.identity != self.identity {
            return taken("");
        }
        if newcomer.process == self.process || now - self.last_heard > SILENCE {
            return Ok(());
        }
        self.rivals.retain(|(_, since)| now - *since < 4 * SILENCE);
        match self.rivals.iter().find(|(process, _)| *process == newcomer.process) {
            Some((_, since)) if self.last_heard > *since + IN_FLIGHT => {
                return taken(", and has a copy of this one's data directory");
            }
            Some(_) => {}
            None => self.rivals.push((newcomer.process.clone(), now)),
        }
        Err(Status::unavailable(format!(
            "waiting to see whether the worker that is connected as `{name}` is gone"
        )))
    }
}

#[cfg(test)]
mod tests {
    use tonic::Code;

    use super::*;

    #[test]
    fn a_clone_is_refused_and_a_rebooted_worker_gets_its_name_back() {
        let session = |process: &str| Session {
            id: Uuid::nil(),
            token: String::new(),
            orders: tokio::sync::mpsc::unbounded_channel().0,
            identity: "disk".to_owned(),
            process: process.to_owned(),
            last_heard: Now::ZERO,
            rivals: Vec::new(),
        };
        let mut first = session("first");
        let mut ask = |process, heard, now| {
            first.last_heard = Duration::from_secs(heard);
            first.yield_to(&session(process), "w", Duration::from_secs(now)).err().map(|status| status.code())
        };
        assert_eq!(ask("first", 0, 1), None);
        assert_eq!(ask("second", 0, 1), Some(Code::Unavailable));
        assert_eq!(ask("second", 2, 3), Some(Code::Unavailable));
        assert_eq!(ask("second", 5, 6), Some(Code::AlreadyExists));
        assert_eq!(ask("third", 5, 7), Some(Code::Unavailable));
        assert_eq!(ask("third", 5, 21), None);
    }
}
