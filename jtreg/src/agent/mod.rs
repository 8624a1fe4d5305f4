//! jtreg's agent: a JVM that stays alive and runs the actions that are sent to it over a socket.

pub mod command;
pub mod protocol;
mod users;

pub use self::users::{AGENT_ID_MESSAGE, AgentUse, AgentUsers};
