//! Reads any bytes as `jtfarm triage -` does. Their start makes them an archive, a console log, XML, a .jtr
//! file or a crash log, and each failure in them is diagnosed.

#![no_main]

use std::path::Path;

use jtfarm_triage::intake::Intake;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut intake = Intake::default();
    intake.add_stream(Path::new("input"), &mut { bytes });
    let triage = intake.finish().expect("what was kept can be read again");
    assert!(!triage.is_all_unknown || triage.results == 0 && triage.signatures.is_empty());
    for group in triage.signatures {
        let signature = group.signature;
        assert!((1..=200).contains(&signature.title.chars().count()) && !signature.title.contains('\n'));
        assert!(signature.lines.len() <= 3 * 1024 && group.without_output <= group.count);
        assert!(group.files.iter().all(|file| file.starts_with("input") && !file.contains("/../")));
    }
});
