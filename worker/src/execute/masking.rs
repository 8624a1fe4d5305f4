//! Hides secrets in a file of any size that a run has left.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use jtfarm_jtreg::secrets::Secrets;

const CHUNK_BYTES: u64 = 1 << 20;

/// The file keeps its length, so a recording or a core stays readable.
pub fn hide_in_file(secrets: &Secrets, path: &Path) -> io::Result<()> {
    if secrets.longest() == 0 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    let file = File::options().read(true).write(true).open(path)?;
    let (size, mut chunk) = (file.metadata()?.len(), Vec::new());
    for offset in (0..size).step_by(CHUNK_BYTES as usize) {
        // Chunks overlap, so that a secret across their border is whole in one of them.
        chunk.resize((size - offset).min(CHUNK_BYTES + secrets.longest() as u64) as usize, 0);
        file.read_exact_at(&mut chunk, offset)?;
        if secrets.hide_in_bytes(&mut chunk) {
            file.write_all_at(&chunk, offset)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use jtfarm_model::JtregOptions;

    use super::*;

    #[test]
    fn a_secret_is_hidden_across_chunks() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("file");
        let text = |value: &str| format!("{}{value}.", " ".repeat(CHUNK_BYTES as usize - 3));
        fs::write(&file, text("hunter2")).unwrap();
        let environment = [("JTREG_KEY".to_owned(), "hunter2".to_owned())].into();
        hide_in_file(&Secrets::of(&JtregOptions { environment, ..JtregOptions::default() }), &file).unwrap();
        assert!(fs::read_to_string(file).unwrap() == text("*******"));
    }
}
