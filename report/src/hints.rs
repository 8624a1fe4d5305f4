//! Makes the commands that jtfarm suggests reach the farm that suggests them.

use jtfarm_model::text::printable;

/// The subcommands that work on the local farm unless they are given `--coordinator`, or that need it where
/// there are logins for several farms.
const ON_A_FARM: [&str; 23] = [
    "run",
    "rerun",
    "hunt",
    "minimize",
    "compare",
    "bisect",
    "list",
    "watch",
    "report",
    "history",
    "dashboard",
    "failures",
    "rules",
    "repro",
    "output",
    "artifacts",
    "extend",
    "cancel",
    "delete",
    "workers",
    "token",
    "backup",
    "doctor",
];

/// The `--coordinator` that a command needs to reach one farm. The default, for the local farm, is none.
///
/// jtfarm's messages write a command in backticks and as for the local farm, and pass through here before
/// they are shown.
#[derive(Clone, Debug, Default)]
pub struct CoordinatorOption(Option<String>);

impl CoordinatorOption {
    /// `address` is `HOST:PORT`. An empty one chooses the local farm in spite of `JTFARM_COORDINATOR`.
    pub fn new(address: &str) -> Self {
        Self(Some(address.to_owned()))
    }

    pub fn address(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub fn is_shared_farm(&self) -> bool {
        self.address().is_some_and(|address| !address.is_empty())
    }

    /// The option as a shell takes it.
    pub fn words(&self) -> Option<String> {
        let url = match self.address()? {
            "" => String::new(),
            address => printable(&format!("https://{address}")),
        };
        Some(format!("--coordinator {}", crate::naming::flags(&[url])))
    }

    /// `jtfarm ARGUMENTS`, for this farm.
    pub fn command(&self, arguments: &str) -> String {
        let subcommand = arguments.split(' ').next().unwrap_or_default();
        let needs_it = ON_A_FARM.contains(&subcommand) && !arguments.contains("--coordinator");
        match self.words().filter(|_| needs_it) {
            Some(option) => format!("jtfarm {arguments} {option}"),
            None => format!("jtfarm {arguments}"),
        }
    }

    /// The message with each of its commands made one for this farm.
    pub fn add_to(&self, mut message: &str) -> String {
        let mut whole = String::new();
        while let Some((before, rest)) = message.split_once("`jtfarm ")
            && let Some((arguments, after)) = rest.split_once('`')
        {
            whole += &format!("{before}`{}`", self.command(arguments));
            message = after;
        }
        whole + message
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_for_a_farm_get_its_address() {
        let message = "`jtfarm login`, then `jtfarm list` or `jtfarm repro 12`; not `ls` or `jtfarm ";
        assert_eq!(CoordinatorOption::default().add_to(message), message);
        assert_eq!(
            CoordinatorOption::new("farm:1").add_to(message),
            "`jtfarm login`, then `jtfarm list --coordinator https://farm:1` or \
             `jtfarm repro 12 --coordinator https://farm:1`; not `ls` or `jtfarm "
        );
    }

    #[test]
    fn an_address_stays_one_word() {
        let command = |address| CoordinatorOption::new(address).command("list");
        assert_eq!(command("[::1]:7470"), "jtfarm list --coordinator 'https://[::1]:7470'");
        assert_eq!(command(""), "jtfarm list --coordinator ''");
    }
}
