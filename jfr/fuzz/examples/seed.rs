//! Starts the corpus with a recording small enough for most mutations to matter.

#[allow(dead_code)]
#[path = "../../tests/reader/writer.rs"]
mod writer;

use writer::{Chunk, MESSAGE};

fn main() -> std::io::Result<()> {
    let mut chunk = Chunk::with_sample();
    for text in [&[1][..], &[2, 1], &[3, 1, b'a'], &[4, 2, b'a', 0xe9, 1], &[5, 1, 0xe9]] {
        chunk.record(MESSAGE, &[&[0, 0], text, &[1]].concat());
    }
    let corpus = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/read");
    std::fs::create_dir_all(corpus)?;
    std::fs::write(format!("{corpus}/one-chunk"), chunk.finish(0))?;
    std::fs::write(format!("{corpus}/two-chunks"), [chunk.finish(0), chunk.finish(1)].concat())
}
