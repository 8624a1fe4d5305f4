//! The flag that makes a JVM size its heap as if the machine had some other amount of memory.

use crate::{Build, JtregOptions, Platform};

/// `-XX:MaxRAM` is deprecated in this release, ignored in the next and rejected after that.
const FIRST_WITHOUT_MAX_RAM: u32 = 26;
/// HotSpot's heap where its percentages would give less, unless that is too much of a small machine.
const DEFAULT_HEAP_MIB: f64 = 96.0 * 1.3;

/// Reads `128g`, `512MB` or `1TiB`, in lower case.
pub(crate) fn mebibytes(text: &str) -> Option<u32> {
    let size = text.trim_end_matches("ib").trim_end_matches('b');
    let (digits, unit) = size.split_at_checked(size.len().checked_sub(1)?)?;
    let unit = 1 << (10 * ["m", "g", "t"].iter().position(|it| *it == unit)?);
    digits.parse::<u32>().ok()?.checked_mul(unit).filter(|&mib| mib > 0)
}

pub(crate) fn size(mib: u64) -> String {
    if mib.is_multiple_of(1024) { format!("{}g", mib / 1024) } else { format!("{mib}m") }
}

/// `None` if the options fix the heap's size themselves, so that the machine's memory has no say.
pub(crate) fn flag(mib: u32, build: &Build, options: &JtregOptions) -> Option<String> {
    // No JDK for x86_32 is that new, and none could be given the heap of a large machine.
    if build.feature().map_or(build.platform == Platform::X86_32, |feature| feature < FIRST_WITHOUT_MAX_RAM) {
        return Some(format!("-XX:MaxRAM={}", size(mib.into())));
    }
    let last = |names: &[&str]| {
        options.flags().filter_map(|flag| names.iter().find_map(|name| flag.strip_prefix(name))).last()
    };
    if last(&["-Xmx", "-XX:MaxHeapSize="]).is_some() {
        return None;
    }
    let share = |name, default| {
        f64::from(mib) * last(&[name]).and_then(|it| it.parse().ok()).unwrap_or(default) / 100.0
    };
    let heap = match share("-XX:MinRAMPercentage=", 50.0) {
        of_small_machine if of_small_machine < DEFAULT_HEAP_MIB => of_small_machine,
        _ => share("-XX:MaxRAMPercentage=", 25.0).max(DEFAULT_HEAP_MIB),
    };
    let initial = last(&["-Xms", "-XX:InitialHeapSize="]).and_then(|size| mebibytes(&size.to_lowercase()));
    Some(format!("-XX:MaxHeapSize={}", size((heap.ceil() as u64).max(initial.unwrap_or(0).into()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jdk_without_max_ram_is_given_the_heap_that_it_would_have_chosen() {
        let check = |memory, version: &str, flags: &str| {
            let build = Build { version: version.to_owned(), ..Build::default() };
            let java_options = flags.split_whitespace().map(str::to_owned).collect();
            flag(
                mebibytes(memory).unwrap(),
                &build,
                &JtregOptions { java_options, ..JtregOptions::default() },
            )
            .unwrap_or_default()
        };
        assert_eq!(check("128g", "25.0.1", ""), "-XX:MaxRAM=128g");
        assert_eq!(check("128g", "26", ""), "-XX:MaxHeapSize=32g");
        assert_eq!(check("128g", "", "-XX:MaxRAMPercentage=12.5"), "-XX:MaxHeapSize=16g");
        assert_eq!(check("400m", "28-ea", ""), "-XX:MaxHeapSize=125m");
        assert_eq!(check("200m", "28-ea", ""), "-XX:MaxHeapSize=100m");
        assert_eq!(check("1g", "28-ea", "-Xms512M"), "-XX:MaxHeapSize=512m");
        assert_eq!(check("128g", "28-ea", "-Xmx768m"), "");
    }
}
