//! The socket to one agent JVM.

use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jtfarm_jtreg::agent::protocol::{AgentMessage, CLOSE, KEEP_ALIVE};
use jtfarm_jtreg::status::Status;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

/// With the smallest timeout factor, an idle agent exits after 12 s of silence.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 64 << 10;

pub struct Connection {
    /// Locked for the time of an action.
    socket: Arc<Mutex<TcpStream>>,
    /// The start of a message whose end has not come yet.
    unread: Vec<u8>,
}

impl Connection {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        let socket = Arc::new(Mutex::new(socket));
        tokio::spawn(keep_alive(Arc::downgrade(&socket)));
        Ok(Self { socket, unread: Vec::new() })
    }

    /// Sends a request, and hands each piece of its `output` on with the name of the stream.
    ///
    /// An error means that the agent is gone, or has said nothing for the time of `silence`.
    pub async fn ask(
        &mut self,
        request: &[u8],
        silence: Duration,
        mut output: impl FnMut(&str, &str),
    ) -> io::Result<Status> {
        let mut socket = self.socket.lock().await;
        socket.write_all(request).await?;
        loop {
            let (mut rest, mut status) = (&self.unread[..], None);
            while status.is_none()
                && let Some(message) = AgentMessage::take(&mut rest)
            {
                match message {
                    AgentMessage::Output { stream, text } => output(&stream, &text),
                    AgentMessage::Status(reported) => status = Some(reported),
                    AgentMessage::KeepAlive => {}
                    AgentMessage::Unknown(byte) => {
                        return Err(io::Error::other(format!("unexpected op: {byte}")));
                    }
                }
            }
            self.unread.drain(..self.unread.len() - rest.len());
            if let Some(status) = status {
                return Ok(status);
            }
            self.unread.reserve(READ_BYTES);
            if tokio::time::timeout(silence, socket.read_buf(&mut self.unread)).await?? == 0 {
                return Err(io::Error::other("the agent's JVM ended in the middle of the action"));
            }
        }
    }

    /// Tells the agent to exit. One that has gone already needs no telling.
    pub async fn close(self) {
        let _ = self.socket.lock().await.write_u8(CLOSE).await;
    }
}

/// Nothing is sent during an action: if the agent died with bytes unread, its last output would be lost.
async fn keep_alive(socket: Weak<Mutex<TcpStream>>) {
    loop {
        tokio::time::sleep(KEEP_ALIVE_INTERVAL).await;
        let Some(socket) = socket.upgrade() else { return };
        if let Ok(idle) = socket.try_lock() {
            let _ = idle.try_write(&[KEEP_ALIVE]);
        }
    }
}
