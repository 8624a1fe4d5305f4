//! JFR: recording a test's JVMs, and checking every recording that a run leaves.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jtfarm_jfr::Audit;
use jtfarm_model::{FailureKind, Signature};

use super::scratch::regular_files;

/// In the scratch directory, so that the chunks of a JVM that is killed are found with its test.
const REPOSITORY: &str = "jfr-repository";
const MAX_FINDINGS: usize = 8;

/// JFR settings that override the campaign's. Viewers get recordings, and these events would give them
/// the values that `-e` passes on, and the command lines of all of the machine's processes.
pub const PRIVATE_EVENTS_OFF: &str = r#"<configuration version="2.0">
  <event name="jdk.InitialEnvironmentVariable"><setting name="enabled">false</setting></event>
  <event name="jdk.SystemProcess"><setting name="enabled">false</setting></event>
</configuration>
"#;

/// The contents of an argument file for the `java` launcher.
///
/// The file reaches the JVMs through `JDK_JAVA_OPTIONS`. As flags of jtreg's, these options would also
/// reach its probe, and tests that require `vm.flagless` would silently not be selected.
pub fn launcher_options(settings: &str, overrides: &Path, feature: Option<u32>) -> String {
    let settings = format!(r#"settings="{settings}",settings="{}""#, overrides.display());
    let settings = settings.replace('\\', "\\\\").replace('"', "\\\"");
    // Before 17 the JVM refuses this tag; from then on it would add lines to what tests read.
    let quiet = if feature.is_none_or(|feature| feature >= 17) { "-Xlog:jfr+startup=off\n" } else { "" };
    format!(
        "\"-XX:StartFlightRecording=dumponexit=true,{settings}\"\n-XX:FlightRecorderOptions=repository={REPOSITORY}\n{quiet}"
    )
}

/// A recording in a run's scratch directory.
pub struct Found {
    pub path: PathBuf,
    /// The campaign asked for it, and not the test.
    pub is_ours: bool,
    pub findings: Vec<Signature>,
}

/// `is_recorded` says whether the campaign records. Damage is a finding only if `ended_well`, since a
/// JVM that dies leaves it, and only in our own recordings, since some tests write it on purpose.
pub fn examine(scratch: &Path, is_recorded: bool, ended_well: bool) -> Vec<Found> {
    if is_recorded && let Err(error) = salvage(scratch) {
        tracing::warn!(%error, "cannot save the recording of a JVM that was killed");
    }
    let recordings = regular_files(scratch)
        .filter(|entry| jtfarm_model::is_recording(&entry.file_name().to_string_lossy()))
        .sorted_by(|one, other| one.path().cmp(other.path()));
    let examine = |entry: walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_ours = is_recorded && jtfarm_model::is_campaign_recording(&name);
        let findings = jtfarm_jfr::check(entry.path())
            .map(|audit| findings(&audit, &name, is_ours, ended_well))
            .unwrap_or_default();
        Found { path: entry.into_path(), is_ours, findings }
    };
    recordings.map(examine).collect()
}

fn findings(audit: &Audit, file: &str, is_ours: bool, ended_well: bool) -> Vec<Signature> {
    let absent = audit.faults.iter().map(|fault| format!("absent entry in pool {}", fault.pool));
    let damage = audit
        .contents
        .damage
        .iter()
        .filter(|damage| is_ours && ended_well && damage.kind != jtfarm_jfr::DamageKind::TooLarge);
    let finding = |what: String| {
        let lines = format!("{file}: {audit}");
        match is_ours {
            true => jtfarm_triage::recording_fault(&what, &lines),
            false => Signature {
                kind: FailureKind::TestRecording,
                ..jtfarm_triage::recording_fault(&format!("{what} of a test's own recording"), &lines)
            },
        }
    };
    absent
        .chain(damage.map(|damage| format!("{} chunk", damage.kind)))
        .unique()
        .take(MAX_FINDINGS)
        .map(finding)
        .collect()
}

/// Each JVM has a directory `DATE_PID` in the repository, which it removes when it exits.
fn salvage(scratch: &Path) -> io::Result<()> {
    let repository = scratch.join(REPOSITORY);
    if !scratch.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        return Ok(());
    }
    let chunks = regular_files(&repository).filter(|entry| entry.depth() == 2).map(|entry| entry.into_path());
    for (jvm, chunks) in chunks.sorted().into_group_map_by(|chunk| chunk.parent().map(Path::to_owned)) {
        let name = jvm.as_deref().and_then(Path::file_name).unwrap_or_default();
        let path = scratch.join(format!(
            "hotspot-pid-{}-id-1-salvaged.jfr",
            name.to_string_lossy().rsplit('_').next().unwrap_or_default()
        ));
        // The test may have left a link or a named pipe there.
        let _ = fs::remove_file(&path);
        if jtfarm_jfr::salvage(&chunks, &mut File::create_new(&path)?)? == 0 {
            fs::remove_file(path)?;
        }
    }
    jtfarm_bundle::remove_tree(&repository);
    Ok(())
}
