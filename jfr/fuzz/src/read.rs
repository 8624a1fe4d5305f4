#![no_main]

use jtfarm_jfr::{check_bytes, diff, summarize_bytes};

libfuzzer_sys::fuzz_target!(|recording: &[u8]| {
    let (audit, summary) = (check_bytes(recording), summarize_bytes(recording));
    assert_eq!(audit.is_ok(), summary.is_ok());
    if let (Ok(audit), Ok(summary)) = (audit, summary) {
        assert_eq!(audit.contents.event_counts, summary.contents.event_counts);
        assert_eq!(audit.contents.events, audit.contents.event_counts.total());
        let mut text = format!("{audit}{summary}");
        text += &diff(&[summary], &[Default::default()]).to_string();
        assert!(text.chars().all(|c| c == '\n' || !c.is_control()));
    }
});
