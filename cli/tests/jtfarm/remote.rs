//! A shared farm on loopback, of real processes.

use std::fs::File;
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use crate::lab::{Finished, Lab, Running, wait_until};

pub struct Remote {
    pub lab: Lab,
    pub address: String,
}

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

impl Remote {
    /// A farm that has been made, and its coordinator, with the operator logged in.
    pub fn start(options: &str) -> (Self, Running) {
        let remote = Self { lab: Lab::new(), address: free_address() };
        assert_eq!(remote.lab.jtfarm(&format!("init farm --address {}", remote.address)).code, 0);
        let coordinator = remote.coordinator(options);
        let login = remote
            .lab
            .command("login")
            .stdin(File::open(remote.lab.path("farm/operator.join")).unwrap())
            .output()
            .unwrap();
        assert!(login.status.success(), "{login:?}");
        (remote, coordinator)
    }

    pub fn coordinator(&self, options: &str) -> Running {
        let running = self.service("coordinator", &format!("coordinator farm {options}"));
        wait_until(|| TcpStream::connect(&self.address).is_ok());
        running
    }

    pub fn worker(&self, name: &str, options: &str) -> Running {
        let join = if options.contains("--join") { "" } else { "--join farm/worker.join" };
        self.service(name, &format!("worker --data-dir {name} --name {name} --slots 1 {join} {options}"))
    }

    /// Its log is the note `log.NAME`.
    fn service(&self, name: &str, line: &str) -> Running {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.lab.path(&format!("notes/log.{name}")))
            .unwrap();
        Running(Some(self.lab.command(line).env("JTFARM_LOG", "trace").stderr(log).spawn().unwrap()))
    }

    pub fn line(&self, line: &str) -> String {
        format!("--coordinator https://{} {line}", self.address)
    }

    pub fn jtfarm(&self, line: &str) -> Finished {
        self.lab.jtfarm(&self.line(line))
    }

    pub fn json(&self, line: &str) -> Value {
        self.lab.json(&self.line(line))
    }

    pub fn wait_for_workers(&self, count: usize) {
        wait_until(|| {
            self.json("workers")
                .as_array()
                .unwrap()
                .iter()
                .filter(|worker| worker["connected"] == true)
                .count()
                == count
        });
    }
}
