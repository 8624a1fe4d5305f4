//! The reader without the rest of jtfarm, for benchmarks: `read check|summary FILE [--json]`.

use std::error::Error;
use std::fmt::Display;

use serde::Serialize;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.as_slice() {
        [command, file, options @ ..] if command == "check" => print(jtfarm_jfr::check(file)?, options),
        [command, file, options @ ..] if command == "summary" => print(jtfarm_jfr::summarize(file)?, options),
        _ => Err("usage: read check|summary FILE [--json]".into()),
    }
}

fn print(result: impl Display + Serialize, options: &[String]) -> Result<(), Box<dyn Error>> {
    if options == ["--json"] {
        println!("{}", serde_json::to_string(&result)?);
    } else {
        println!("{result}");
    }
    Ok(())
}
