//! The variables that travel with a campaign.

use std::collections::BTreeMap;

use jtfarm_model::JtregOptions;

/// Variables that describe the submitter's session, and mean nothing on another machine.
pub fn is_session_variable(name: &str) -> bool {
    let names = [
        "DBUS_SESSION_BUS_ADDRESS",
        "DESKTOP_SESSION",
        "DISPLAY",
        "GDMSESSION",
        "GNOME_DESKTOP_SESSION_ID",
        "GNOME_SHELL_SESSION_MODE",
        "HOME",
        "LPDEST",
        "PRINTER",
        "WAYLAND_DISPLAY",
        "XMODIFIERS",
        "XAUTHORITY",
        "PATH",
        "JAVA_HOME",
        "JTREG_JAVA",
        "JTREG_HOME",
    ];
    names.contains(&name) || name.starts_with("XDG_")
}

/// Variables that jtreg passes on by itself, and that only set the locale or the selection of tests.
const SETTINGS: [&str; 5] = ["LANG", "LC_ALL", "LC_CTYPE", "TZ", "TEST_VM_FLAGLESS"];

/// Whether anyone may see its value. Any other may be a secret.
pub fn is_harmless_variable(name: &str) -> bool {
    is_session_variable(name) || SETTINGS.contains(&name)
}

/// The variables among `all` that jtreg reads or passes on with these options.
pub fn travelling_variables(
    options: &JtregOptions,
    all: impl IntoIterator<Item = (String, String)>,
    with_session: bool,
) -> BTreeMap<String, String> {
    let named: Vec<&str> = options.named_variables().collect();
    let travels = |name: &str| match name {
        _ if named.contains(&name) => true,
        _ if is_session_variable(name) => with_session,
        _ => SETTINGS.contains(&name) || name.starts_with("JTREG_"),
    };
    all.into_iter().filter(|(name, _)| travels(name)).collect()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn only_jtregs_variables_travel() {
        let options = JtregOptions { other: vec!["-e:MINE".into()], ..JtregOptions::default() };
        let all = ["HOME", "SECRET", "MINE", "LANG"].map(|name| (name.to_owned(), String::new()));
        assert_eq!(
            travelling_variables(&options, all.clone(), true).into_keys().collect_vec(),
            ["HOME", "LANG", "MINE"]
        );
        assert_eq!(travelling_variables(&options, all, false).into_keys().collect_vec(), ["LANG", "MINE"]);
    }
}
