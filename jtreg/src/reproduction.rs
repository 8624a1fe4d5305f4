//! One run again: with its seeds, and as a command for a plain shell.

use itertools::Itertools;
use jtfarm_model::{Conditions, Job, JtregOptions, Test};
use regex::Regex;

use crate::environment::is_session_variable;
use crate::invocation::{RunOptions, experiment_arguments, stress_seed_flags};
use crate::recipe::quote;

/// Seeds that a run drew for itself: how each is printed, and how it is set.
const DRAWN_SEEDS: [(&str, &str); 3] = [
    (r"-Djdk\.test\.lib\.random\.seed=(-?\d+)\x22 to command line", "-Djdk.test.lib.random.seed="),
    (r"Seed from RandomFactory = (-?\d+)L", "-Dseed="),
    (r"\bStressSeed += (\d+) ", "-XX:StressSeed="),
];

/// Turns the seed that a run was given, and those that its `output` says it drew, into flags.
pub fn pin_seeds(options: &mut JtregOptions, seed: Option<i64>, output: &str) {
    options.java_options.extend(RunOptions::new(options, None, seed).words());
    (options.keeps_default_seed, options.seeds_stress) = (true, false);
    for (printed, flag) in DRAWN_SEEDS {
        let drawn = Regex::new(printed).expect("the pattern is valid").captures(output);
        match drawn.filter(|_| !options.flags().any(|given| given.starts_with(flag))) {
            Some(drawn) if flag.starts_with("-XX") => {
                options.java_options.extend(stress_seed_flags(&drawn[1]))
            }
            Some(drawn) => options.java_options.push(format!("{flag}{}", &drawn[1])),
            None => {}
        }
    }
}

/// Adds flags that are meant to show more of a run, so that the suite's probe still lets its test run.
pub fn add_flags(options: &mut JtregOptions, flags: &[String], test: &Test) {
    // OpenJDK's probe fails on an `-X` flag that is given twice.
    let is_replaced = |old: &String| {
        let has_same_size = |new: &String| {
            ["-Xmx", "-Xms", "-Xmn", "-Xss"].iter().any(|size| old.starts_with(size) && new.starts_with(size))
        };
        old.starts_with("-X") && flags.iter().any(|new| new == old || has_same_size(new))
    };
    options.vm_options.retain(|old| !is_replaced(old));
    options.java_options.retain(|old| !is_replaced(old));
    options.java_options.extend_from_slice(flags);
    if !flags.is_empty() && test.requires.contains("vm.flagless") && !test.requires.contains("!vm.flagless") {
        options.environment.insert("TEST_VM_FLAGLESS".to_owned(), "true".to_owned());
    }
}

/// It starts the jar itself, because jtreg's script splits and expands some arguments again.
pub fn shell_command(job: &Job, test: &str) -> String {
    let options = &job.options;
    let named = options.named_variables().collect_vec();
    let variables = options
        .environment
        .iter()
        .filter(|(name, _)| !is_session_variable(name) || named.contains(&name.as_str()));
    let variables = variables.map(|(name, value)| format!("{name}={value}")).collect_vec();
    // jtreg itself needs 11 or later.
    let can_run_jtreg = job.build.feature().is_none_or(|version| version >= 11);
    let java = if can_run_jtreg { format!("{}/bin/java", job.build.jdk) } else { "java".to_owned() };
    let jar = ["-jar".to_owned(), format!("{}/jtreg.jar", job.build.jtreg)];
    let start = (!variables.is_empty()).then(|| "env".to_owned()).into_iter().chain(variables).chain([java]);
    let start =
        start.chain(options.launcher_options.iter().cloned()).chain(jar).map(|word| quote(&word)).join(" ");
    let experiment =
        experiment_arguments(job, &RunOptions::default()).iter().map(|word| quote(word)).join(" ");
    let tests = options.after.iter().map(String::as_str).chain([test]);
    let test = tests.map(|test| quote(&format!("{}/{test}", job.suite_root))).join(" ");
    let jtreg = format!("{start} -w:\"$(mktemp -d)\" -nr -retain -v:fail,error,summary {experiment} {test}");
    let command = under(options.conditions, jtreg);
    match options.disturbances.iter().join(" ") {
        words if words.is_empty() => command,
        words => format!("{command} # it lacks {words}, which takes a patch or `jtfarm repro`"),
    }
}

/// The command's exit status is jtreg's, or that of one failing copy.
fn under(conditions: Conditions, mut command: String) -> String {
    let times_cpus = |count: u32| format!("for turn in $(seq $(({count} * $(nproc))))");
    // As on a worker, pinned copies are spread over the processors, and load cannot move away from them.
    let spread = |cpus: u32| {
        let first = format!("turn * {cpus} % ($(nproc) - {})", cpus - 1);
        format!("taskset -c $(({first}))-$(({first} + {})) ", cpus - 1)
    };
    match conditions.cpus {
        0 => {}
        cpus if conditions.oversubscribe > 0 => command.insert_str(0, &spread(cpus)),
        cpus => command.insert_str(0, &format!("taskset -c 0-{} ", cpus - 1)),
    }
    if conditions.oversubscribe > 0 {
        command = format!(
            "(copies= code=0; {}; do {command} & copies=\"$copies $!\"; done; \
             for copy in $(echo $copies); do wait $copy || code=$?; done; exit $code)",
            times_cpus(conditions.oversubscribe)
        );
    }
    if conditions.load > 0 {
        command = format!(
            "(busy=; trap 'kill $(echo $busy)' EXIT; trap exit INT TERM; \
             {}; do {}sh -c 'while :; do :; done' & busy=\"$busy $!\"; done; {command})",
            times_cpus(conditions.load),
            if conditions.cpus > 0 { spread(1) } else { String::new() }
        );
    }
    if conditions.idle { format!("{command} # on an idle machine") } else { command }
}

#[cfg(test)]
mod tests {
    use jtfarm_model::Build;

    use super::*;

    #[test]
    fn given_and_drawn_seeds_become_flags() {
        let pinned = |seeds_stress, output| {
            let mut options = JtregOptions { seeds_stress, ..JtregOptions::default() };
            pin_seeds(&mut options, Some(-1), output);
            options.java_options.join(" ")
        };
        let given = "-Djdk.test.lib.random.seed=-1";
        let stress = |seed| format!("{given} -XX:+UnlockDiagnosticVMOptions -XX:StressSeed={seed}");
        let flag_table = "     uint StressSeed                = 77        {C2 diagnostic} {ergonomic}";
        assert_eq!(pinned(false, "Seed from RandomFactory = 5L"), format!("{given} -Dseed=5"));
        assert_eq!(pinned(false, flag_table), stress(77));
        assert_eq!(pinned(true, flag_table), stress(2_147_483_647));
    }

    #[test]
    fn added_flags_replace_sizes_and_keep_a_flagless_test_selected() {
        let words = |text: &str| text.split(' ').map(str::to_owned).collect_vec();
        let mut options =
            JtregOptions { vm_options: words("-Xmx768m -Xss1m -Xint"), ..JtregOptions::default() };
        let test = Test { requires: "vm.flagless".to_owned(), ..Test::default() };
        add_flags(&mut options, &words("-Xmx2g -Xint -Xlog:gc"), &test);
        assert_eq!(options.flags().join(" "), "-Xss1m -Xmx2g -Xint -Xlog:gc");
        assert_eq!(options.environment["TEST_VM_FLAGLESS"], "true");
    }

    #[test]
    fn jdk_8_never_runs_jtreg_even_where_its_files_cannot_be_seen() {
        let command = |version: &str| {
            let build =
                Build { jdk: "/elsewhere".to_owned(), version: version.to_owned(), ..Build::default() };
            shell_command(&Job { build, ..Job::default() }, "A.java")
        };
        assert!(command("1.8.0_392-b08").starts_with("java -jar "));
        assert!(command("17.0.2+8").starts_with("/elsewhere/bin/java -jar "));
    }

    #[test]
    fn conditions_reach_the_command_and_leave_its_exit_status() {
        let conditions = Conditions { cpus: 1, load: 1, oversubscribe: 2, ..Conditions::default() };
        let command =
            under(conditions, "sh -c 'grep Cpus_allowed_list /proc/self/status; exit 7'".to_owned());
        let output = std::process::Command::new("sh").args(["-c", &command]).output().unwrap();
        let cores = std::process::Command::new("nproc").output().unwrap().stdout;
        let cores: usize = String::from_utf8(cores).unwrap().trim().parse().unwrap();
        let copies = String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).counts();
        assert_eq!((output.status.code(), copies.into_values().collect_vec()), (Some(7), vec![2; cores]));
    }
}
