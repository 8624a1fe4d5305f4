//! Failures by cause, and the rules that tie them to bugs.

use anyhow::{Result, ensure};
use jtfarm_model::Rule;
use jtfarm_model::text::counted;
use jtfarm_proto::{Wire, from_wire, v1};

use jtfarm_proto::v1::render_request::Topic;

use super::rendered;
use crate::arguments::{FailuresArguments, GateArguments, RulesCommand};
use crate::farm::Farm;
use crate::view;
use jtfarm_report::table::Table;

pub async fn list(farm: &Farm, arguments: FailuresArguments, json: bool) -> Result<()> {
    let FailuresArguments { campaign, signature, regroup, force } = arguments;
    let mut reference = campaign.campaign;
    if regroup {
        let target = farm.target("Regroup", &reference, force.force).await?;
        let changed = farm.connection.campaigns().regroup(target.request()).await?.into_inner().changed;
        view::note(&format!("{} changed signature", counted(changed, "failure")));
        reference = target.id.to_string();
    }
    let request = v1::RenderRequest {
        topic: Some(signature.map_or(Topic::Causes(()), Topic::Cause)),
        ..rendered::request(farm, &reference, &GateArguments::default(), json)
    };
    rendered::print(farm.connection.campaigns().render(request).await?).await.map(drop)
}

pub async fn rules(farm: &Farm, command: Option<RulesCommand>, json: bool) -> Result<()> {
    let mut client = farm.connection.farm();
    match command.unwrap_or(RulesCommand::List) {
        RulesCommand::List => {}
        RulesCommand::Add { bug, merge, signatures, pattern } => {
            ensure!(signatures.len() + pattern.len() > 0, "a rule needs signatures, or a --pattern");
            let rule = Rule {
                is_bug: bug.is_some(),
                name: bug.or(merge).unwrap_or_default(),
                signatures,
                patterns: pattern,
                ..Rule::default()
            };
            client.add_rule(Wire::<v1::Rule>::into_wire(rule)).await?;
        }
        RulesCommand::Remove { name } => drop(client.remove_rule(v1::RuleReference { name }).await?),
    }
    let rules: Vec<Rule> = from_wire(client.list_rules(()).await?.into_inner().rules)?;
    if json {
        return view::print_json(&rules);
    }
    let mut table = Table::new(["rule", "kind", "signatures", "patterns"]);
    for Rule { name, is_bug, signatures, patterns, .. } in &rules {
        table.row([
            name.clone(),
            if *is_bug { "bug" } else { "merge" }.to_owned(),
            signatures.join(" "),
            jtfarm_report::naming::flags(patterns),
        ]);
    }
    view::print(&if rules.is_empty() {
        farm.option.add_to("There are no rules; `jtfarm rules add` makes one.")
    } else {
        table.render("")
    })
}
