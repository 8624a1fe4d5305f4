//! What the commands say of damaged stores and files.

use std::fs::{self, File};
use std::path::Path;

use crate::lab::{Lab, text, wait_until};
use crate::operations::unpack_first_format;

fn truncate(path: &Path, length: u64) {
    File::options().write(true).open(path).unwrap().set_len(length).unwrap();
}

fn wait_for_the_farm_to_exit(lab: &Lab) {
    wait_until(|| lab.processes("local-farm").is_empty());
}

#[test]
fn damaged_results_are_refused_and_repaired_from_the_backup_that_a_local_farm_took() {
    let lab = Lab::new();
    unpack_first_format(&lab);
    let before = lab.json("list");
    wait_for_the_farm_to_exit(&lab);
    assert_eq!(lab.jtfarm("repair data").stdout.trim(), "Nothing needed repair.");
    truncate(&lab.path("data/local/results/db"), 5000);

    let (refused, checked) = (lab.jtfarm("list"), lab.jtfarm("doctor --farm"));
    assert!(refused.code == 3 && refused.stderr.contains("data/local/results"), "{}", refused.stderr);
    assert!(checked.code == 1 && checked.stdout.contains("data/local/results"), "{}", checked.stdout);
    let command = refused.stderr.split('`').nth(1).unwrap().strip_prefix("jtfarm ").unwrap();
    let repaired = lab.jtfarm(command);
    assert!(repaired.stdout.contains("gone back to the automatic backup"), "{}", repaired.stderr);
    assert_eq!((lab.json("list"), lab.jtfarm("doctor --farm").code), (before, 0));
}

#[test]
fn a_damaged_file_is_named_and_the_others_are_saved() {
    let lab = Lab::new();
    unpack_first_format(&lab);
    let id = text(&lab.json("report recorded")["campaign"]).to_owned();
    wait_for_the_farm_to_exit(&lab);
    fs::remove_dir_all(lab.path(&format!("data/local/volumes/{id}/0"))).unwrap();

    let lines = ["artifacts recorded -o files", "backup farm.backup", "doctor --farm"];
    let [saved, backed_up, checked] = lines.map(|line| lab.jtfarm(line));
    assert_eq!([saved.code, backed_up.code, checked.code], [3, 3, 1]);
    let damage = saved.stderr.lines().find(|line| line.ends_with("is damaged")).unwrap();
    assert!(backed_up.stderr.contains(damage) && checked.stdout.contains(damage), "{damage}");

    assert_eq!(lab.jtfarm("restore farm.backup restored").code, 0);
    let restored = lab.jtfarm("--data-dir restored artifacts recorded -o again");
    assert!(
        restored.code == 0 && restored.stdout.contains("not kept: it was damaged"),
        "{}",
        restored.stdout
    );
    let (files, again) = (crate::operations::files(&lab, "files"), crate::operations::files(&lab, "again"));
    assert!(!files.is_empty() && files == again);
}
