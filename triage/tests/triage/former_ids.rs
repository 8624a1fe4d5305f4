//! The ids on the right are those that jtfarm 0.1.0 gives. Users' rules hold them, so never change one.

use crate::partial_crashes::*;
use crate::sample::*;
use crate::shared_causes::in_two_tests;
use crate::stock_endings::*;

#[test]
fn each_failure_still_has_the_id_of_version_1() {
    let [in_library, _] = in_two_tests("java.lang.NullPointerException", &["lib.Vault.open(Vault.java:9)"]);
    let agent = Sample {
        agent_stdout: banner(SIGNAL),
        ..ended("Error. Agent communication error: java.io.EOFException")
    };
    let unloaded =
        checked("Expected to get exit value of [0]", "Error: Could not find or load main class A", 1);
    let changed = [
        (gave_up(&jammed(), "Some tests failed"), "540541430514"),
        (exited(97).stdout("# ERROR: no event\n"), "a615f2da1f38"),
        (exec_driver("-ea", 137), "840652ff4d79"),
        (unloaded, "2c758bcb65ae"),
        (in_library, "7f941f6e5598"),
        (threw("java.io.IOException: No space left on device"), "3cec663607d6"),
        (ended("Error. Can't find library: /test/lib"), "7cf394b39b97"),
        (printed_guarantee("Till::ring"), "302d05ed2cd2"),
        (exited(134).stdout(CUT_SHORT).stderr("free(): invalid pointer\n"), "e196f48e1fa9"),
        (in_c_library("make_request"), "dfed94916135"),
        (openj9_with(&backtrace(&["scan+0x18"])), "a6b838fa351a"),
        (agent, "040640865017"),
    ];
    for (run, id) in changed {
        assert_eq!(run.diagnosis().signature.former.map(|former| former.id).as_deref(), Some(id), "{run:#?}");
    }
    for (run, id) in [(gave_up("", "Some tests failed"), "540541430514"), (exited(97), "a615f2da1f38")] {
        assert_eq!((run.id().as_str(), run.diagnosis().signature.former), (id, None));
    }
}
