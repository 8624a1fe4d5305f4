//! Gates and baselines.

use serde_json::json;

use crate::lab::{Lab, text};

#[test]
fn a_known_failure_that_is_worse_fails_the_gate_even_after_a_rerun_of_another_test() {
    let lab = Lab::new();
    let flaky = r#"if (turn() % 8 == 0 || Files.exists(NOTES.resolve("broken"))) throw new Error("known");"#;
    lab.test("Flaky", "", flaky);
    lab.test("Sound", "", "");
    lab.jtfarm("rules add --bug JDK-1 --pattern known");
    assert_eq!(lab.jtfarm("run --baseline nightly suite").code, 2, "there is no such baseline yet");
    let first = lab.jtfarm("--json run -n 8 --slots 1 --name nightly --baseline nightly --fail-on new suite");
    assert_eq!((first.code, &first.json()["gate"]), (0, &json!({ "worse": [], "not_compared": ["JDK-1"] })));
    let first = text(&first.json()["campaign"]).to_owned();

    let rerun = lab.json("run --name nightly suite/Sound.java")["campaign"].clone();
    lab.write("notes/broken", "");
    let night = lab.jtfarm("run -n 8 --slots 1 --name nightly --fail-on new suite");
    assert_eq!(night.code, 1, "{}", night.stdout);
    for expected in ["(8 of 8 runs, from 1 of 8)", "worse than in the baseline: JDK-1"] {
        assert!(night.stdout.contains(expected), "{}", night.stdout);
    }
    assert_eq!(
        lab.json("report")["changes"]["baselines"],
        json!([{ "campaign": rerun, "cells": 1 }, { "campaign": first, "cells": 1 }])
    );
    assert_eq!((lab.jtfarm("watch").code, lab.jtfarm("report").code), (1, 0));
    for format in ["text", "json", "junit", "csv", "html", "markdown", "problemlist"] {
        assert_eq!(lab.jtfarm(&format!("report --fail-on new --format {format}")).code, 1, "{format}");
    }

    let branch =
        format!("run -n 8 --slots 1 --max-failures 8 --name fix --baseline {} --fail-on new", &first[..8]);
    assert_eq!(lab.jtfarm(&format!("{branch} suite/Flaky.java")).code, 1);
    assert_eq!(lab.jtfarm("watch fix --baseline nightly").code, 0, "the last night was as bad");
    assert_eq!(lab.jtfarm("extend fix -n 4 --baseline absent").code, 2);
    assert_eq!(lab.json("report fix")["totals"]["failed"], 8, "it was refused before it ran");
    assert_eq!(lab.jtfarm("extend fix -n 4").code, 1);
    lab.jtfarm(&format!("delete {first}"));
    assert_eq!(lab.jtfarm("watch fix").code, 3, "its baseline is gone");
}
