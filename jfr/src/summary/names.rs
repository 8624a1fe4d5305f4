//! Keeps just enough of a chunk's pools to put names to what its events refer to.

use foldhash::HashMap;

use crate::format::{Key, Object, Value};

/// From a stack trace to a method, its class, the class's symbol and a pooled string.
const MAX_HOPS: u8 = 5;

/// A name, or the way to one.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Name {
    Unknown,
    Text(Box<str>),
    Pooled(Key),
    Method { class: Key, name: Key },
}

impl Name {
    pub fn of_field(object: Object, field: &str) -> Self {
        match object.get(field) {
            Some(Value::Text(text)) => Name::Text(text.into()),
            Some(Value::Reference(key)) => Name::Pooled(key),
            _ => Name::Unknown,
        }
    }

    /// About how much memory it takes as an entry of a hash table.
    pub fn footprint(&self) -> usize {
        96 + if let Name::Text(text) = self { text.len() } else { 0 }
    }
}

/// Where the entries of a pool have their name.
#[derive(Clone, Copy)]
pub(super) enum Naming {
    Field(&'static str),
    Method,
    TopFrame,
}

impl Naming {
    pub fn of_pool(type_name: &str) -> Option<Self> {
        Some(match type_name {
            "java.lang.String" => Naming::Field(""),
            "java.lang.Class" | "jdk.types.GCName" => Naming::Field("name"),
            "jdk.types.Symbol" => Naming::Field("string"),
            "jdk.types.GCCause" => Naming::Field("cause"),
            "jdk.types.VMOperationType" => Naming::Field("type"),
            "jdk.types.Method" => Naming::Method,
            "jdk.types.StackTrace" => Naming::TopFrame,
            _ => return None,
        })
    }

    pub fn name(self, entry: Object) -> Name {
        match self {
            Naming::Field(field) => Name::of_field(entry, field),
            Naming::Method => match (entry.get("type"), entry.get("name")) {
                (Some(Value::Reference(class)), Some(Value::Reference(name))) => Name::Method { class, name },
                _ => Name::Unknown,
            },
            Naming::TopFrame => match entry.get("frames") {
                Some(Value::Object(frame)) => Name::of_field(frame, "method"),
                _ => Name::Unknown,
            },
        }
    }
}

#[derive(Default)]
pub(super) struct Names(pub HashMap<Key, Name>);

impl Names {
    pub fn resolve(&self, name: &Name) -> Option<String> {
        match name {
            Name::Pooled(key) => match self.follow(*key)? {
                Name::Method { class, name } => {
                    let (Name::Text(class), Name::Text(name)) = (self.follow(*class)?, self.follow(*name)?)
                    else {
                        return None;
                    };
                    Some(format!("{}.{name}", stable_class_name(class)))
                }
                Name::Text(text) => Some(text.to_string()),
                _ => None,
            },
            Name::Text(text) => Some(text.to_string()),
            _ => None,
        }
    }

    fn follow(&self, mut key: Key) -> Option<&Name> {
        for _ in 0..MAX_HOPS {
            match self.0.get(&key)? {
                Name::Pooled(next) => key = *next,
                name => return Some(name),
            }
        }
        None
    }
}

/// The name as Java spells it, less the serial numbers and addresses that generated classes get
/// anew in each run.
fn stable_class_name(internal: &str) -> String {
    let lambda = internal.find("$$Lambda").map(|start| start + "$$Lambda".len());
    let address = || ["+0x", "/0x", ".0x"].iter().filter_map(|mark| internal.find(mark)).min();
    internal[..lambda.or_else(address).unwrap_or(internal.len())].replace('/', ".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_classes_have_the_same_name_in_every_run() {
        assert_eq!(stable_class_name("a/B$C"), "a.B$C");
        assert_eq!(stable_class_name("a/B$$Lambda$12+0x00007f10.99"), "a.B$$Lambda");
        assert_eq!(stable_class_name("a/LambdaForm$MH+0x00007f10/99"), "a.LambdaForm$MH");
    }
}
