//! One test binary, so that the JVM's recording is made once.

mod comparison;
mod damage;
mod jvm;
mod references;
mod writer;

use std::io::Write;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The same cases on every run.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

fn damage_kinds(audit: &jtfarm_jfr::Audit) -> Vec<jtfarm_jfr::DamageKind> {
    audit.contents.damage.iter().map(|damage| damage.kind).collect()
}
