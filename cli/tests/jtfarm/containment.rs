//! Nothing outlives its run, and no run takes more than its share.

use rustix::process::Signal;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::lab::{Lab, cell, counts, text, wait_until};

/// Starts a process in a session of its own, with the lab's path on its command line.
const START_DAEMON: &str = r#"
    new ProcessBuilder("sh", "-c", "setsid sh -c 'sleep 600; : daemon' " + NOTES + " </dev/null >/dev/null 2>&1 &").start().waitFor();
"#;

#[test]
fn a_daemon_does_not_outlive_its_run() {
    let lab = Lab::new();
    lab.test("Forks", "", START_DAEMON);
    assert_eq!(counts(&lab.json("run -n 3 --slots 1 suite")["cells"][0]), "3 passed, 2 replayed");
    assert_eq!(lab.processes(": daemon"), []);
}

#[test]
fn nor_does_it_where_orphans_cannot_be_adopted() {
    let as_under_qemu = || {
        let call = libc::PR_SET_CHILD_SUBREAPER as u64;
        let call = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, call).unwrap();
        let rules = [(libc::SYS_prctl, vec![SeccompRule::new(vec![call]).unwrap()])].into();
        let (refusal, machine) = (SeccompAction::Errno(libc::EINVAL as u32), std::env::consts::ARCH);
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, machine.try_into().unwrap());
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        assert_eq!(rustix::process::set_child_subreaper(None), Err(rustix::io::Errno::INVAL));
        a_daemon_does_not_outlive_its_run();
    };
    // The filter stays with its thread, and with the processes that it starts.
    std::thread::spawn(as_under_qemu).join().unwrap();
}

#[test]
fn nothing_is_left_after_an_interrupt_or_a_kill_and_the_campaign_goes_on() {
    let lab = Lab::new();
    let hang = format!(
        r#"int turn = turn(); if (turn >= 2 && turn <= 4) {{ {START_DAEMON} Files.createFile(NOTES.resolve("hangs." + turn)); Thread.sleep(600_000); }}"#
    );
    lab.test("Hangs", "", &hang);
    let hanging = |count, line| {
        let running = lab.spawn(line);
        wait_until(|| lab.notes("hangs.").len() == count && !lab.processes(": daemon").is_empty());
        running
    };
    let all_gone =
        || wait_until(|| lab.processes(": daemon").is_empty() && lab.processes("MainWrapper").is_empty());

    let running = hanging(1, "run --json -n 5 --slots 1 suite");
    running.signal(Signal::INT);
    let finished = running.finish();
    let report = finished.json();
    assert_eq!(
        (finished.code, text(&report["state"]), counts(&report["cells"][0]).as_str()),
        (130, "interrupted", "2 passed, 1 replayed")
    );
    assert_eq!(report["cells"][0]["rate"]["method"], "confidence_sequence");
    all_gone();

    hanging(2, "extend").signal(Signal::KILL);
    all_gone();
    assert_eq!(lab.json("report")["state"], "interrupted");

    let running = hanging(3, "extend");
    lab.processes("local-farm")
        .into_iter()
        .for_each(|farm| rustix::process::kill_process(farm, Signal::KILL).unwrap());
    assert_eq!(running.finish().code, 3);
    all_gone();

    let report = lab.json("extend");
    assert_eq!(
        (text(&report["state"]), counts(&report["cells"][0]).as_str()),
        ("finished", "5 passed, 4 replayed")
    );
    assert_eq!(report["cells"][0]["rate"]["method"], "clopper_pearson");
    wait_until(|| lab.processes("local-farm").is_empty());
}

#[test]
fn a_gigabyte_of_output_costs_little() {
    let lab = Lab::new();
    let flood = r#"
        byte[] block = "x".repeat(1 << 20).getBytes();
        for (int i = replayed() ? 512 : 8; i > 0; i--) { System.out.write(block); System.err.write(block); }
        long keeper = ProcessHandle.current().parent().get().pid();
        Files.copy(Path.of("/proc/" + keeper + "/status"), NOTES.resolve("status." + replayed()));
        try (var large = new java.io.RandomAccessFile("large", "rw")) { large.setLength(1L << 30); }
        System.err.println();
        throw new Error("the end");
    "#;
    lab.test("Floods", "", flood);
    let report = lab.json("run -n 2 --slots 1 suite");
    assert_eq!(
        (counts(&report["cells"][0]).as_str(), &report["signatures"][0]["count"]),
        ("2 failed, 1 replayed", &2.into())
    );
    let status = &lab.notes("status.true")[0];
    let peak_kilobytes: u64 =
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    assert!(peak_kilobytes < 50_000, "{peak_kilobytes}");
    for run in lab.json("artifacts").as_array().unwrap() {
        let [result, large] = &run["artifacts"].as_array().unwrap()[..] else { panic!("{run}") };
        assert!(
            result["size"].as_u64() < Some(500_000) && text(&large["dropped"]).contains("over the limit"),
            "{run}"
        );
    }
}

#[test]
fn an_orphan_that_holds_the_output_open_is_a_timeout_both_ways() {
    let lab = Lab::new();
    let orphan =
        r#"if (turn() > 0) { new ProcessBuilder("sleep", "600").inheritIO().start(); Thread.sleep(500); }"#;
    lab.test("Orphans", "@run main/timeout=30 Orphans", orphan);
    let report = lab.json("run -n 3 --slots 1 -timeoutFactor:0.1 suite");
    assert_eq!(counts(&report["cells"][0]), "1 passed, 2 timed_out, 1 replayed");
    assert_eq!(report["signatures"][0]["count"], 2);
}

#[test]
fn a_hang_has_its_stack_though_a_child_holds_the_output_open() {
    let lab = Lab::new();
    let hang = r#"
        new ProcessBuilder("sh", "-c", "sleep 50; touch " + NOTES + "/survived").inheritIO().start();
        Thread.sleep(600_000);
    "#;
    lab.test("Lingers", "@run main/timeout=4 Lingers", hang);
    let report = lab.json("run -n 2 --slots 1 suite");
    assert_eq!(counts(&report["cells"][0]), "2 timed_out, 1 replayed");
    let title = "Timeout of main, waiting in Lingers.main at Thread.sleep";
    assert_eq!(
        (text(&report["signatures"][0]["title"]), &report["signatures"][0]["count"]),
        (title, &2.into())
    );
    assert_eq!(lab.json("run -agentvm suite")["signatures"][0]["title"], title);
    assert!(lab.notes("survived").is_empty(), "the run has waited for the child");
}

#[test]
fn a_test_that_kills_its_parent_or_its_group_fails_and_leaves_nothing() {
    let lab = Lab::new();
    // The first try is not counted. The third passes, so that the others are replayed.
    let kill = format!(
        r#"int turn = turn();
        if (turn == 2) return;
        {START_DAEMON}
        String parent = "" + ProcessHandle.current().parent().get().pid();
        String[] orders = {{"-KILL " + parent, "-KILL 0", "", "-KILL " + parent, "-TERM " + parent, "-TERM 0"}};
        new ProcessBuilder("sh", "-c", "kill " + orders[turn]).start();
        Thread.sleep(600_000);"#
    );
    lab.test("Kills", "", &kill);
    lab.test("Neighbour", "", "");
    let report = lab.json("run -n 5 --slots 1 suite");
    assert!(counts(cell(&report, "Kills")).starts_with("1 passed, 4 failed, "), "{report}");
    assert_eq!(
        (&cell(&report, "Neighbour")["passed"], &report["totals"]["host_faults"]),
        (&5.into(), &0.into())
    );
    let signature = &report["signatures"][0];
    assert_eq!((text(&signature["kind"]), &signature["count"]), ("killed_parent", &4.into()));
    assert_eq!((lab.processes(": daemon"), lab.processes("MainWrapper")), (vec![], vec![]));
}

#[test]
fn whatever_a_test_leaves_in_its_directory_it_only_fails() {
    let lab = Lab::new();
    lab.write("precious", "untouched");
    let script = r#"set -e
        echo text > core.1.jfr; echo a > "$(printf 'odd\377')"; echo b > "$(printf 'odd\376')"; echo c > "$(printf 'two\nlines')"
        mkfifo hs_err_pid1.log pipe.jfr; ln -s . circle; ln -s "$1/precious" link; ln "$1/precious" hard || cp "$1/precious" hard
        mkdir -p jfr-repository/date_1 jfr-repository/date_2; mkfifo jfr-repository/date_1/chunk.jfr
        ln -s "$1/precious" hotspot-pid-2-id-1-salvaged.jfr
        mkdir -p locked/in; chmod 0 locked/in locked
        hundred=$(printf 'd/%.0s' $(seq 100)); mkdir deep
        for i in $(seq "$2"); do mkdir -p "new/$hundred"; mv deep "new/$hundred"; mv new deep; done
    "#;
    lab.write("litter.sh", script);
    // The first run shows that JFR is not what makes the test fail.
    let litter = r#"
        if (turn() == 0) return;
        String lab = NOTES.getParent().toString(), hundreds = replayed() ? "250" : "1";
        int code = new ProcessBuilder("sh", lab + "/litter.sh", lab, hundreds).inheritIO().start().waitFor();
        throw new Error(code == 0 ? "littered" : "the script has failed");
    "#;
    lab.test("Litters", "", litter);
    let ways = [("-n 2 --jfr", "1 passed, 1 failed, 1 replayed"), ("--no-replay", "1 failed")];
    for (options, expected) in ways {
        let report = lab.json(&format!("run {options} --slots 1 suite"));
        assert_eq!(counts(&report["cells"][0]), expected);
        assert!(text(&report["signatures"][0]["title"]).contains("littered"), "{report}");
        let saved = lab.path(&format!("saved{}", options.len()));
        assert_eq!(lab.jtfarm(&format!("artifacts last -o {}", saved.display())).code, 0);
        let files = walkdir::WalkDir::new(saved).into_iter().flatten();
        let texts: Vec<String> = files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect();
        assert!(
            ["text\n", "a\n", "b\n", "c\n"].iter().all(|it| texts.contains(&it.to_string())),
            "{texts:?}"
        );
    }
    assert_eq!(std::fs::read_to_string(lab.path("precious")).unwrap(), "untouched");
    let left = walkdir::WalkDir::new(lab.path("data")).max_depth(8).into_iter().flatten();
    assert_eq!(left.filter(|it| it.file_name() == "deep" || it.file_name() == "locked").count(), 0);
}

#[test]
fn a_jvm_that_hangs_or_crashes_in_jtregs_probe_is_a_failure() {
    let lab = Lab::new();
    lab.test("Plain", "", "");
    let hangs = "--flags '-XX:+UnlockDiagnosticVMOptions -XX:+PauseAtStartup'";
    let crashes = "--flags '-XX:+UnlockDiagnosticVMOptions -XX:AbortVMOnException=java.lang.ClassNotFoundException -XX:-CreateCoredumpOnCrash -Djava.system.class.loader=None'";
    let report = lab.json(&format!("run {hangs} -timeoutFactor:0.1 suite"));
    assert_eq!(counts(&report["cells"][0]), "1 timed_out");
    assert_eq!(lab.processes("PauseAtStartup"), []);
    assert_eq!(counts(&lab.json(&format!("run -n 2 {crashes} suite"))["cells"][0]), "2 crashed");
}
