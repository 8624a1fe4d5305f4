//! The builds of a rerun: the campaign's own or new ones, and those of its baseline.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jtfarm_bundle::stamp;
use jtfarm_jtreg::install::{Jdk, version};
use jtfarm_jtreg::named_files::named_files;
use jtfarm_jtreg::recipe::replace_path;
use jtfarm_model::text::printable;
use jtfarm_model::{ARM, Build, CampaignId, JtregOptions, Mount, OptionName, Plan};
use jtfarm_report::rerun::{BASELINE_ARM, FIRST_BUILD};

use super::cells::FailedCells;
use crate::farm::Farm;
use crate::plan::builds::{Candidate, ON_WORKER, candidates, text};
use crate::plan::file::BuildEntry;
use crate::plan::{here, sending};
use crate::view;

/// A nightly is built in the same place each night, so the baseline's JDK may need another path to be mounted at.
const BASELINE_ROOT: &str = "/baseline";

/// Brings this machine's files to the farm.
pub struct Files<'a> {
    pub farm: &'a Farm,
    /// False for the local farm, and in a dry run.
    pub sends: bool,
}

impl Files<'_> {
    async fn send(&self, path: &str) -> Result<Option<Mount>> {
        if self.sends { sending::send_path(self.farm, path).await.map(Some) } else { Ok(None) }
    }

    async fn send_jdk(&self, candidate: &Candidate) -> Result<Option<Mount>> {
        if candidate.is_on_worker { Ok(None) } else { self.send(&candidate.build.jdk).await }
    }
}

/// Moves cells to the builds that `--jdk` and `--build` name.
pub async fn replace(
    cells: &mut FailedCells,
    files: &Files<'_>,
    jdks: &[String],
    directories: &[String],
) -> Result<()> {
    let jdks = jdks.iter().map(|jdk| BuildEntry::of_jdk(jdk));
    let entries = jdks.chain(directories.iter().map(|directory| BuildEntry::of_directory(directory)));
    let replacements = pair_with_builds(cells, files.farm, entries.collect())?;
    for index in cells.builds() {
        let build = &mut cells.plan.builds[index as usize];
        let Some(new) = replacements.get(&index) else {
            if files.farm.is_local() {
                use_as_it_is(build)?;
            }
            continue;
        };
        let mut named = BTreeSet::new();
        for setup in cells.setups.iter_mut().map(|it| &mut it.setup).filter(|it| it.build == index) {
            ensure!(
                !has_aot_cache(&setup.options),
                "the campaign's AOT cache suits only the JDK that made it; give `jtfarm run` the new build and \
                 -status:fail,error instead"
            );
            if new.build.name != build.name {
                setup.axes.entry(FIRST_BUILD.to_owned()).or_insert_with(|| build.name.clone());
            }
            if let Some(image) = new.spec.test_image.as_deref().map(text).transpose()? {
                use_test_image(&mut setup.options, &image);
                let in_image = named_files(&setup.options).filter(|path| Path::new(path).starts_with(&image));
                named.extend(in_image.map(str::to_owned));
            }
        }
        *build = Build { jtreg: build.jtreg.clone(), ..new.build.clone() };
        set_mount(&mut cells.plan, files.send_jdk(new).await?);
        for path in named {
            set_mount(&mut cells.plan, files.send(&path).await?);
        }
    }
    Ok(())
}

/// Gives each cell a second one, on the JDK that `--baseline-jdk` names for its build.
pub async fn add_baseline_jdks(cells: &mut FailedCells, files: &Files<'_>, jdks: &[String]) -> Result<()> {
    let entries = jdks.iter().map(|jdk| BuildEntry::of_jdk(jdk)).collect();
    for (index, candidate) in pair_with_builds(cells, files.farm, entries)? {
        let mount = files.send_jdk(&candidate).await?;
        add_baseline_cells(cells, index, candidate.build, mount);
    }
    Ok(())
}

/// Gives each cell a second one on the baseline's build, where that is another one and can still be had.
pub async fn add_builds_of_baseline(
    cells: &mut FailedCells,
    farm: &Farm,
    id: CampaignId,
    baseline: &Plan,
) -> Result<()> {
    for index in cells.builds() {
        let own = &cells.plan.builds[index as usize];
        let first_name = cells.first_name(index);
        let alike = baseline.builds.iter().filter(|build| build.platform == own.platform);
        let named = alike.clone().find(|build| build.name == *first_name);
        let only = alike.filter(|build| build.debug_level == own.debug_level).exactly_one().ok();
        let Some(old) = named.or(only) else {
            let (id, platform) = (id.short(), own.platform);
            view::note(&printable(&format!("The baseline {id} has no build `{first_name}` for {platform}.")));
            continue;
        };
        let (mount, own_mount) = (mount_of(baseline, &old.jdk), mount_of(&cells.plan, &own.jdk));
        let is_same = match (&mount, &own_mount) {
            (Some(old), Some(own)) => (old.bundle, &old.inner) == (own.bundle, &own.inner),
            _ => (&old.jdk, &old.stamp) == (&own.jdk, &own.stamp),
        };
        let is_there = match &mount {
            Some(mount) => sending::is_kept(farm, mount).await?,
            None => !farm.is_local() || stamp::of_jdk(Path::new(&old.jdk)) == old.stamp,
        };
        if is_there && !is_same {
            add_baseline_cells(cells, index, old.clone(), mount);
            continue;
        }
        let why = match (is_same, farm.is_local()) {
            (true, _) => "is the one under test",
            (false, true) => "has been changed or removed",
            (false, false) => "is no longer kept by the farm",
        };
        view::note(&printable(&format!(
            "The JDK of the baseline {}, {}, {why}, so only that campaign's own results are compared. \
             --baseline-jdk names a JDK to run on.",
            id.short(),
            old.jdk
        )));
    }
    Ok(())
}

/// For the builds with failures, by their indexes, what stands for each. An entry stands for the build of its
/// name, or else for the only one with failures on its platform.
fn pair_with_builds(
    cells: &FailedCells,
    farm: &Farm,
    mut entries: Vec<BuildEntry>,
) -> Result<BTreeMap<u32, Candidate>> {
    let failed = cells.builds();
    let build = |index: &u32| &cells.plan.builds[*index as usize];
    let platform = failed.iter().map(|index| build(index).platform).all_equal_value().ok();
    for entry in entries.iter_mut().filter(|it| it.jdk.as_ref().is_some_and(|jdk| jdk.starts_with(ON_WORKER)))
    {
        ensure!(!farm.is_local(), "a JDK that is named as `{ON_WORKER}PATH` needs a shared farm");
        let named = failed.iter().map(build).find(|build| Some(&build.name) == entry.name.as_ref());
        entry.platform = named.map(|build| build.platform).or(platform);
    }
    let (here, jtreg) = (here()?, Path::new(&build(&failed[0]).jtreg));
    let entries = entries.into_iter().map(|entry| (entry, here.clone())).collect_vec();
    let names = failed.iter().map(build).map(|it| format!("`{}` for {}", it.name, it.platform)).join(", ");

    let mut pairs = BTreeMap::new();
    for candidate in candidates(&entries, &[], Some(jtreg).filter(|path| path.exists()))? {
        let Build { name, platform, jdk, .. } = &candidate.build;
        let alike = (0..cells.plan.builds.len() as u32).filter(|index| build(index).platform == *platform);
        let named =
            alike.clone().find(|index| build(index).name == *name || cells.first_name(*index) == name);
        let Some(index) = named.or(alike.filter(|index| failed.contains(index)).exactly_one().ok()) else {
            bail!(
                "say as NAME=PATH which build {jdk}, for {platform}, stands for; the failures are on {names}"
            );
        };
        let has_compiler =
            |options: &JtregOptions| candidate.has_compiler || options.has(OptionName::CompileJdk);
        ensure!(
            cells
                .setups
                .iter()
                .filter(|it| it.setup.build == index)
                .all(|it| has_compiler(&it.setup.options)),
            "{jdk} has no bin/javac; name a whole JDK"
        );
        ensure!(!pairs.contains_key(&index), "two JDKs are named for the build `{}`", build(&index).name);
        if failed.contains(&index) {
            pairs.insert(index, candidate);
        }
    }
    ensure!(
        entries.is_empty() || !pairs.is_empty(),
        "nothing failed on the builds that those stand for; the failures are on {names}, so write NAME=PATH"
    );
    Ok(pairs)
}

/// The local farm keeps no copy of a JDK.
fn use_as_it_is(build: &mut Build) -> Result<()> {
    let home = Path::new(&build.jdk);
    Jdk::open(home).context("the campaign's JDK is no longer there; name another with --jdk")?;
    let stamp = stamp::of_jdk(home);
    if stamp != build.stamp {
        let jdk = printable(&build.jdk);
        view::note(&format!("The JDK {jdk} has changed since that campaign. This uses it as it is now."));
        (build.stamp, build.version) = (stamp, version(home).unwrap_or_default());
    }
    Ok(())
}

/// The tests and their native libraries stay those of the cells on `index`, so that only the JDK differs.
fn add_baseline_cells(cells: &mut FailedCells, index: u32, mut build: Build, mut mount: Option<Mount>) {
    if let Some(mount) = mount.as_mut().filter(|it| cells.plan.mounts.iter().any(|own| own.path == it.path)) {
        mount.path.insert_str(0, BASELINE_ROOT);
        build.jdk.clone_from(&mount.path);
    }
    set_mount(&mut cells.plan, mount);
    let (first_name, own) = (cells.first_name(index).clone(), &cells.plan.builds[index as usize]);
    let build = Build { name: format!("baseline-{first_name}"), jtreg: own.jtreg.clone(), ..build };
    let own = cells.setups.iter().filter(|it| it.setup.build == index && !has_aot_cache(&it.setup.options));
    let mut added = own.cloned().collect_vec();
    for setup in added.iter_mut().map(|it| &mut it.setup) {
        setup.build = cells.plan.builds.len() as u32;
        setup.axes.insert(FIRST_BUILD.to_owned(), first_name.clone());
        setup.axes.insert(ARM.to_owned(), BASELINE_ARM.to_owned());
    }
    cells.plan.builds.push(build);
    cells.setups.extend(added);
}

/// Where workers find `path`, if it has been sent.
fn mount_of(plan: &Plan, path: &str) -> Option<Mount> {
    let covering = plan.mounts.iter().filter(|mount| Path::new(path).starts_with(&mount.path));
    let mount = covering.max_by_key(|mount| mount.path.len())?;
    let inner = format!("{}{}", mount.inner, &path[mount.path.len()..]);
    Some(Mount { path: path.to_owned(), bundle: mount.bundle, inner })
}

/// It takes the place of what the first campaign had at that path.
fn set_mount(plan: &mut Plan, mount: Option<Mount>) {
    if let Some(mount) = mount {
        plan.mounts.retain(|old| old.path != mount.path);
        plan.mounts.push(mount);
    }
}

fn has_aot_cache(options: &JtregOptions) -> bool {
    options.flags().any(|flag| flag.starts_with("-XX:AOTCache="))
}

/// Makes the options name the files of `image` where they name those of another test image.
fn use_test_image(options: &mut JtregOptions, image: &str) {
    let passed = options.named_variables().find_map(|variable| variable.strip_prefix("TEST_IMAGE_DIR="));
    let native = options.values(OptionName::NativePath).find_map(|path| path.strip_suffix("/jtreg/native"));
    let of_native = native.and_then(|path| Some(path.rsplit_once('/')?.0));
    let Some(old) = passed.or(of_native).filter(|old| !old.is_empty()).map(str::to_owned) else { return };
    let values = options.other.iter_mut().filter_map(|option| option.value.as_mut());
    for text in values.chain(&mut options.vm_options).chain(&mut options.java_options) {
        *text = replace_path(text, &old, image);
    }
}
