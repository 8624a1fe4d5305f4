//! Kills the coordinator and the workers at random, and cuts their connections.
//!
//! `JTFARM_CHAOS_FAULTS` sets how many times.

use std::collections::BTreeMap;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use itertools::Itertools;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::lab::{Running, cells, text, wait_until};
use crate::remote::Remote;
use crate::shared_farm::on_workers;

/// Stands between the workers and the coordinator.
struct Proxy {
    address: String,
    state: Arc<Mutex<(Vec<TcpStream>, Instant)>>,
}

impl Proxy {
    fn to(target: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            address: listener.local_addr().unwrap().to_string(),
            state: Arc::new(Mutex::new((Vec::new(), Instant::now()))),
        };
        let state = proxy.state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (streams, down_until) = &mut *state.lock().unwrap();
                let Some(server) = TcpStream::connect(&target).ok().filter(|_| Instant::now() > *down_until)
                else {
                    continue;
                };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || {
                        (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
                    });
                }
                streams.extend([client, server]);
            }
        });
        proxy
    }

    fn cut(&self, time: Duration) {
        let (streams, down_until) = &mut *self.state.lock().unwrap();
        *down_until = Instant::now() + time;
        streams.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}

#[test]
fn nothing_acknowledged_is_lost_and_nothing_is_counted_twice() {
    let faults: u32 = std::env::var("JTFARM_CHAOS_FAULTS").map_or(12, |count| count.parse().unwrap());
    let options = "--lease-timeout 15s";
    let (remote, mut coordinator) = Remote::start(options);
    // A failure leaves a file of several pieces that only its own run can have written.
    let body = r#"
        long seed = Long.getLong("jdk.test.lib.random.seed", 1);
        if (seed % 4 != 0) return;
        Files.writeString(Path.of("mark"), (seed + "\n").repeat(120_000));
        throw new Error();
    "#;
    ["First", "Second"].iter().for_each(|name| remote.lab.test(name, "", body));
    let proxy = Proxy::to(remote.address.clone());
    let start =
        |index: usize| remote.worker(&format!("worker{index}"), &format!("--coordinator {}", proxy.address));
    let mut workers = [start(0), start(1)];
    remote.jtfarm(&format!("run -n 20 --detach {} suite", on_workers()));
    wait_until(|| remote.json("list")[0]["totals"]["passed"].as_u64() > Some(6));

    let mut random = SmallRng::seed_from_u64(1);
    let mut acknowledged = BTreeMap::new();
    let mut check_runs = || {
        let runs = remote.json("report --runs");
        let runs: BTreeMap<String, _> = runs
            .as_array()
            .unwrap()
            .iter()
            .map(|run| (text(&run["run"]).to_owned(), run.clone()))
            .into_group_map()
            .into_iter()
            .collect();
        assert!(runs.values().all(|results| results.len() == 1), "a run has two results");
        assert!(
            acknowledged.iter().all(|(id, result)| runs.get(id) == Some(result)),
            "a result was lost or changed"
        );
        acknowledged = runs;
        acknowledged.values().filter(|results| results[0]["counted"] == true).count()
    };
    let mut asked = 20;
    for fault in 0..faults {
        if remote.json("list")[0]["remaining"].as_u64() < Some(60) {
            assert_eq!(remote.jtfarm("extend -n 30 --detach").code, 0);
            asked += 30;
        }
        std::thread::sleep(Duration::from_millis(random.random_range(0..1500)));
        check_runs();
        match random.random_range(0..4) {
            0 => {
                drop(coordinator);
                coordinator = remote.coordinator(options);
            }
            // Now and then for longer than a lease lasts.
            1 => proxy.cut(Duration::from_millis(if fault % 25 == 24 {
                17_000
            } else {
                random.random_range(0..1000)
            })),
            index => {
                drop(Running(workers[index - 2].0.take()));
                workers[index - 2] = start(index - 2);
            }
        }
    }

    let report = remote.json("watch");
    assert_eq!(report["state"], "finished", "{report}");
    assert!(
        cells(&report)
            .iter()
            .all(|cell| cell["passed"].as_u64().unwrap() + cell["failed"].as_u64().unwrap() == asked),
        "{report}"
    );
    assert_eq!(check_runs() as u64, 2 * asked);
    wait_until(|| !remote.jtfarm("artifacts").stdout.contains("not kept"));
    let failures = remote.json("artifacts -o saved");
    let counted = failures.as_array().unwrap().iter().filter(|run| run["counted"] == true).collect_vec();
    assert!(!counted.is_empty() && counted.len() as u64 == report["totals"]["failed"]);
    for run in &counted {
        let mark =
            std::fs::read_to_string(remote.lab.path(&format!("saved/{}/scratch/mark", text(&run["run"]))))
                .unwrap();
        assert!(mark == format!("{}\n", run["seed"]).repeat(120_000));
    }
    println!("{faults} faults, {} runs, {} failures with their files", 2 * asked, counted.len());
}
