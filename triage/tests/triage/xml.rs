use proptest::prelude::*;
use proptest::sample::{Index, select};
use quick_xml::escape::escape;

use crate::inputs::*;
use crate::properties::samples;
use crate::sample::*;

/// As `jtreg -xml` writes a run whose actions were `actions`.
fn as_xml(run: &Sample, actions: &str) -> String {
    let [status, stdout, stderr] = [&run.status, &run.stdout, &run.stderr]
        .map(|text| escape(text.replace("\\u", "\\uu")).replace('\u{7}', "\\u0007"));
    format!(
        "<?xml version=\"1.0\" encoding=\"ANSI_X3.4-1968\" ?>\n<testsuite errors=\"0\" name=\"{}\">\n<properties>\n\
         <property name=\"sections\" value=\"script_messages {actions}\" />\n\
         <property name=\"execStatus\" value=\"{status}\" />\n</properties>\n\
         <testcase><failure type=\"Failed.\">\n{status}    \n</failure></testcase>\n\
         <system-out>{stdout}    </system-out>\n<system-err>{stderr}    </system-err>\n</testsuite>",
        run.test
    )
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_failure_whose_output_is_there_keeps_its_id(run in select(samples())) {
        let run = Sample { logs: Vec::new(), messages: String::new(), ..run };
        prop_assert_eq!(ids(&read_stream(as_xml(&run, "build main"))), [run.id()]);
    }

    #[test]
    fn any_message_survives(message in "[a-zé<>&'\"\\\\u\u{7}]{1,20}") {
        let run = threw_at(&format!("java.lang.Error: {message}"), &["Shop.main(Shop.java:1)"]);
        prop_assert_eq!(ids(&read_stream(as_xml(&run, "main"))), [run.id()]);
    }

    #[test]
    fn a_file_cut_short_is_reported(cut in any::<Index>()) {
        let xml = as_xml(&exited(3), "main");
        prop_assert_eq!(read_stream(&xml[..cut.index(xml.len())]).unreadable.len(), 1);
    }
}

#[test]
fn the_output_of_an_earlier_action_is_no_reason_and_the_result_file_is_preferred() {
    let run = exited(97).stdout("# ERROR: no event\n");
    let xml = as_xml(&run, "main main");
    let alone = read_stream(&xml);
    assert_eq!((ids(&alone), alone.signatures[0].without_output), (vec![exited(97).id()], 1));
    let jtr = as_jtr(&run);
    for named in [".", "Shop.jtr.xml"] {
        let triage = read_files(&[("Shop.jtr.xml", xml.as_bytes()), ("Shop.jtr", jtr.as_bytes())], &[named]);
        assert_eq!((triage.results, ids(&triage)), (1, vec![run.id()]));
    }
    assert!(
        read_stream("<?xml version=\"1.0\"?><project/>").unreadable[0]
            .contains("not what `jtreg -xml` writes")
    );
}
