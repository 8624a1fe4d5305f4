//! Class files in memory, and what each says of where it came from.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// A directory of class files. Its paths are relative.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassFiles {
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// These exist even if they are empty, since jtreg leaves one that does not off the class path.
    pub directories: BTreeSet<PathBuf>,
}

impl ClassFiles {
    /// Takes all files, and the directories at the top.
    pub fn read(directory: &Path) -> io::Result<Self> {
        let mut classes = Self::default();
        for entry in WalkDir::new(directory).min_depth(1) {
            let entry = entry?;
            let relative = entry.path().strip_prefix(directory).map_err(io::Error::other)?.to_owned();
            if !entry.file_type().is_dir() {
                classes.files.insert(relative, fs::read(entry.path())?);
            } else if entry.depth() == 1 {
                classes.directories.insert(relative);
            }
        }
        Ok(classes)
    }

    pub fn write(&self, directory: &Path) -> io::Result<()> {
        self.make_directories(directory)?;
        self.files.iter().try_for_each(|(relative, bytes)| fs::write(directory.join(relative), bytes))
    }

    pub fn make_directories(&self, directory: &Path) -> io::Result<()> {
        let parents = self.files.keys().filter_map(|path| path.parent());
        let all: BTreeSet<&Path> = parents.chain(self.directories.iter().map(PathBuf::as_path)).collect();
        fs::create_dir_all(directory)?;
        all.into_iter().try_for_each(|relative| fs::create_dir_all(directory.join(relative)))
    }

    /// Whether writing them would make class files only, and none outside the directory.
    pub fn are_harmless(&self) -> bool {
        let is_inside = |path: &PathBuf| path.components().all(|part| matches!(part, Component::Normal(_)));
        self.files.keys().chain(&self.directories).all(is_inside) && self.files.keys().all(|it| is_class(it))
    }
}

pub fn is_class(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "class")
}

/// What a class file says of itself. Classes are named as in `java/util/Map$Entry`.
#[derive(Debug)]
pub struct Class {
    pub name: String,
    /// The name of the file that it was compiled from.
    pub source_file: String,
    /// Each is a class that javac had in hand when it compiled this one.
    pub mentioned: HashSet<String>,
    pub needs_preview: bool,
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self, length: usize) -> Option<usize> {
        Some(self.take(length)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Each with the index of its name.
    fn attributes(&mut self) -> Option<Vec<(usize, &'a [u8])>> {
        let count = self.number(2)?;
        let attribute = |_| {
            let (name, length) = (self.number(2)?, self.number(4)?);
            Some((name, self.take(length)?))
        };
        (0..count).map(attribute).collect()
    }
}

impl Class {
    /// The format is that of chapter 4 of the JVM specification.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes.strip_prefix(b"\xca\xfe\xba\xbe")?);
        let (minor_version, _major_version, count) =
            (reader.number(2)?, reader.number(2)?, reader.number(2)?);
        let (mut texts, mut classes, mut literals) = (HashMap::new(), HashMap::new(), HashSet::new());
        let mut indexes = 1..count;
        while let Some(index) = indexes.next() {
            match reader.number(1)? {
                1 => {
                    let length = reader.number(2)?;
                    texts.insert(index, String::from_utf8_lossy(reader.take(length)?));
                }
                7 => _ = classes.insert(index, reader.number(2)?),
                8 => _ = literals.insert(reader.number(2)?),
                16 | 19 | 20 => _ = reader.take(2)?,
                15 => _ = reader.take(3)?,
                3 | 4 | 9..=12 | 17 | 18 => _ = reader.take(4)?,
                // A long or a double takes two places.
                5 | 6 => _ = (reader.take(8)?, indexes.next()),
                _ => return None,
            }
        }
        let (_flags, this, _parent) = (reader.number(2)?, reader.number(2)?, reader.number(2)?);
        let interfaces = reader.number(2)?;
        reader.take(2 * interfaces)?;
        for _fields_then_methods in 0..2 {
            for _ in 0..reader.number(2)? {
                reader.take(6)?;
                reader.attributes()?;
            }
        }
        let name = texts.get(classes.get(&this)?)?.to_string();
        let is_source_file = |index: &usize| texts.get(index).is_some_and(|text| text == "SourceFile");
        let source_file = match reader.attributes()?.into_iter().find(|(name, _)| is_source_file(name)) {
            Some((_, value)) => texts.get(&Reader(value).number(2)?)?.to_string(),
            None => format!("{}.java", name.rsplit('/').next()?.split('$').next()?),
        };
        let descriptors =
            texts.iter().filter(|(index, text)| !literals.contains(*index) && text.contains(';'));
        let types = descriptors.flat_map(|(_, text)| text.split([';', '<']));
        let in_descriptors = types.filter_map(|part| Some(part.split_once('L')?.1.to_owned()));
        let named = classes.values().filter_map(|index| Some(texts.get(index)?.to_string()));
        let mentioned = named.chain(in_descriptors).collect();
        Some(Self { name, source_file, mentioned, needs_preview: minor_version == 0xffff })
    }

    /// With dots.
    pub fn package(&self) -> String {
        self.name.rsplit_once('/').map_or(String::new(), |(package, _)| package.replace('/', "."))
    }

    /// Where it lies within a directory of the class path.
    pub fn path(&self) -> PathBuf {
        format!("{}.class", self.name).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_would_land_elsewhere_or_are_no_classes_are_not_harmless() {
        let with_file =
            |path: &str| ClassFiles { files: [(path.into(), Vec::new())].into(), ..Default::default() };
        assert!(with_file("a/B.d/C.class").are_harmless());
        for path in ["../C.class", "/tmp/C.class", "a/../../C.class", "a/lib.so"] {
            assert!(!with_file(path).are_harmless(), "{path}");
        }
        assert!(!ClassFiles { directories: ["..".into()].into(), ..Default::default() }.are_harmless());
    }
}
