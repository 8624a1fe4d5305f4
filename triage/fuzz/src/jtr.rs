//! Reads any text as a .jtr file.

#![no_main]

use jtfarm_jtreg::jtr::Jtr;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(jtr) = Jtr::parse(&String::from_utf8_lossy(bytes)) {
        std::hint::black_box((
            jtr.failed_section(),
            jtr.has_skip(),
            jtr.is_from_at_least(&[7, 4]),
            jtr.to_string(),
        ));
    }
});
