//! Whose campaign a name means, and which farm is asked.

use itertools::Itertools;
use jtfarm_proto::v1::control_request::Action;
use jtfarm_proto::{Address, Connection, Join, v1};
use serde_json::{Value, json};
use tonic::Code;

use crate::lab::{Finished, jdk, text};
use crate::remote::Remote;

/// Someone who has logged in with a token and a data directory of their own.
struct User<'a> {
    remote: &'a Remote,
    name: &'a str,
    join: Join,
}

impl<'a> User<'a> {
    fn new(remote: &'a Remote, name: &'a str, role: &str) -> Self {
        let join = text(&remote.json(&format!("token create {name} --role {role}"))["join"]).to_owned();
        remote.lab.write("new.join", &join);
        let file = std::fs::File::open(remote.lab.path("new.join")).unwrap();
        let login = remote.lab.command(&format!("--data-dir {name} login")).stdin(file).output().unwrap();
        assert!(login.status.success(), "{login:?}");
        Self { remote, name, join: join.parse().unwrap() }
    }

    fn jtfarm(&self, line: &str) -> Finished {
        self.remote.jtfarm(&format!("--data-dir {} {line}", self.name))
    }

    fn json(&self, line: &str) -> Value {
        self.jtfarm(&format!("--json {line}")).json()
    }

    /// The id of a new campaign.
    fn submit(&self, options: &str) -> String {
        text(&self.json(&run_line(options))["campaign"]).to_owned()
    }

    fn find(&self, reference: &str) -> String {
        text(&self.json(&format!("report {reference}"))["campaign"]).to_owned()
    }

    #[track_caller]
    fn is_refused(&self, line: &str, words: &str) {
        let Finished { code, stderr, .. } = self.jtfarm(line);
        assert!(code == 2 && stderr.contains(words), "{line}: {code}, {stderr}");
    }
}

/// The workers' own JDK spares the time to send one.
fn run_line(options: &str) -> String {
    format!(
        "run --detach --jdk worker:{} --platform {} {options} suite",
        jdk().display(),
        std::env::consts::ARCH
    )
}

#[test]
fn names_mean_your_own_campaigns_and_anothers_is_changed_only_by_force() {
    let (remote, _coordinator) = Remote::start("");
    remote.lab.test("Test", "", "");
    let [alice, bob] = ["alice", "bob"].map(|name| User::new(&remote, name, "operator"));
    let viewer = User::new(&remote, "vera", "viewer");
    let hers = alice.submit("--name nightly");
    for reader in [&bob, &viewer] {
        assert_eq!([reader.find("nightly"), reader.find("last")], [&*hers; 2]);
    }
    for change in ["cancel", "delete", "extend --detach", "failures --regroup"] {
        bob.is_refused(&format!("{change} last --force"), "no campaign of yours");
        bob.is_refused(&format!("{change} nightly --force"), "`alice/nightly`");
        for reference in ["alice/nightly", "alice/last", &hers] {
            bob.is_refused(&format!("{change} {reference}"), "is alice's");
        }
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut client = Connection::to(&Address::Remote(bob.join.clone())).unwrap().campaigns();
        let (campaign, force) = (hers.clone(), false);
        let change = v1::ChangeRequest { campaign: campaign.clone(), force };
        let held = v1::WatchRequest { campaign: campaign.clone(), force, hold: true };
        let refusals = [
            client
                .control(v1::ControlRequest { campaign, force, action: Some(Action::Interrupt(())) })
                .await
                .err(),
            client.delete(change.clone()).await.err(),
            client.regroup(change).await.err(),
            client.watch(held).await.err(),
        ];
        assert_eq!(refusals.map(|it| it.map(|status| status.code())), [Some(Code::FailedPrecondition); 4]);
    });

    let (his, newest) = (bob.submit("--name nightly"), alice.submit("--name fix/gc"));
    assert_eq!([bob.find("nightly"), bob.find("last"), viewer.find("bob/nightly")], [&*his; 3]);
    assert_eq!([alice.find("fix/gc"), bob.find("alice/fix/gc"), viewer.find("last")], [&*newest; 3]);
    viewer.is_refused("report nightly", "`bob/nightly` or `alice/nightly`");
    assert_eq!(bob.json("cancel nightly")["campaign"], his);
    bob.is_refused("delete last alice/last", "is alice's");
    assert_eq!(bob.json("delete last")["deleted"], json!([his]));
    assert_eq!(alice.json("report nightly")["state"], "running");

    assert_eq!(bob.json("cancel alice/nightly --force")["cancelled_by"], "bob");
    alice.jtfarm("cancel nightly");
    let [plain, markdown] =
        ["text", "markdown"].map(|it| alice.jtfarm(&format!("report nightly --format {it}")).stdout);
    assert!(plain.contains("submitted by alice and cancelled by bob"), "{plain}");
    assert!(markdown.contains("cancelled by `bob`") && markdown.contains(" by `alice`."), "{markdown}");
}

#[test]
fn a_baseline_is_your_own_unless_you_name_its_user_and_suggested_commands_reach_the_farm() {
    let (remote, _coordinator) = Remote::start("");
    let _worker = remote.worker("one", "");
    remote.lab.test("Test", "", "throw new Error();");
    let [ci, bob] = ["ci", "bob"].map(|name| User::new(&remote, name, "operator"));
    let nightly = ci.submit("--name nightly");
    ci.jtfarm("watch");
    bob.is_refused(&run_line("--baseline nightly"), "`ci/nightly`");
    bob.submit("--name nightly");
    assert_eq!(bob.json("watch")["changes"], json!(null));
    bob.submit("--name fix --baseline ci/nightly");
    let report = bob.json("watch");
    assert_eq!(report["changes"]["baseline"], nightly);

    let (signature, run) = (&report["signatures"][0]["id"], &report["signatures"][0]["example_run"]);
    let lines =
        ["report", "failures", &format!("failures last {}", text(signature)), "report absent", "rules"];
    let printed = lines.map(|line| bob.jtfarm(line)).map(|it| it.stdout + &it.stderr).concat();
    let commands = printed.split('`').filter_map(|it| it.strip_prefix("jtfarm ")).collect_vec();
    let option = format!("--coordinator https://{}", remote.address);
    assert!(commands.len() >= 6 && commands.iter().all(|it| it.ends_with(&option)), "{printed}");
    assert!(printed.contains(&format!("This is the farm at {}", remote.address)), "{printed}");
    assert_eq!(remote.lab.jtfarm(&format!("--data-dir bob {}", commands[0])).code, 0);
    let pages = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (connection, mut pages) =
            (Connection::to(&Address::Remote(bob.join.clone())).unwrap(), Vec::new());
        for path in [
            format!("/runs/{}", text(run)),
            "/campaigns/absent".into(),
            "/campaigns/ci%2Fnightly/report/text".into(),
        ] {
            let body =
                axum::body::Body::new(connection.get(path.parse().unwrap()).await.unwrap().into_body());
            pages.push(
                String::from_utf8(axum::body::to_bytes(body, usize::MAX).await.unwrap().into()).unwrap(),
            );
        }
        pages
    });
    assert!(pages.iter().all(|page| page.contains(&option)), "{pages:?}");
    assert!(!(printed + &pages.concat()).contains(&bob.join.token));

    for line in ["list".to_owned(), format!("repro {}", text(run))] {
        let note = remote.lab.jtfarm(&format!("--data-dir bob {line}")).stderr;
        assert!(note.contains(&format!("This is the local farm. For a shared one, add {option}")), "{note}");
    }
    assert_eq!(remote.lab.jtfarm("--data-dir bob --coordinator '' list").stderr, "");
}
