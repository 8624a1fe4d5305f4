//! What a class file says of its source: where each line starts, and what it does.

use std::collections::BTreeMap;

use noak::MStr;
use noak::error::DecodeError;
use noak::reader::attributes::{Code, RawInstruction, SourceFile};
use noak::reader::cpool::{ConstantPool, Item};
use noak::reader::{AttributeContent, Class};

/// Parts of the names of methods that take a time to wait for, in lower case.
const WAITING_METHODS: [&str; 8] = ["sleep", "wait", "join", "timeout", "poll", "try", "schedule", "park"];

pub struct ClassFile<'a> {
    pub class: Class<'a>,
    /// With slashes.
    pub name: String,
    /// Its source file with its package. `None` if it was compiled without debug information.
    pub source: Option<String>,
    pub methods: Vec<Method<'a>>,
}

/// A method that has code.
pub struct Method<'a> {
    pub code: Code<'a>,
    /// The content of its `Code` attribute, as a part of the class file.
    pub bytes: &'a [u8],
    name: String,
    descriptor: String,
    /// The source line that starts at each offset.
    lines: BTreeMap<u32, u32>,
}

/// What the code of one line does.
#[derive(Clone, Debug, Default)]
pub struct LineCode {
    /// The constant time that it passes to a method such as `sleep` or `await`, in milliseconds.
    pub timeout: Option<u64>,
    /// It changes a field, and not in a constructor or an initializer.
    pub writes_field: bool,
    /// The name and descriptor of the method that begins with it.
    pub begins: Option<Box<str>>,
}

impl Method<'_> {
    fn is_lambda(&self) -> bool {
        self.name.starts_with("lambda$")
    }
}

impl<'a> ClassFile<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let class = Class::new(bytes)?;
        let pool = class.pool();
        let name = text(pool.retrieve(class.this_class())?.name);
        let package = &name[..name.rfind('/').map_or(0, |slash| slash + 1)];
        let source = match class.attributes().find_attribute::<SourceFile>(pool)? {
            Some(file) => Some(format!("{package}{}", text(pool.retrieve(file.source_file())?))),
            None => None,
        };
        let mut methods = Vec::new();
        for method in class.methods() {
            let method = method?;
            for attribute in method.attributes() {
                let attribute = attribute?;
                let Ok(AttributeContent::Code(code)) = attribute.read_content(pool) else { continue };
                let mut lines = BTreeMap::new();
                for attribute in code.attributes() {
                    let attribute = attribute?;
                    if pool.retrieve(attribute.name())?.as_bytes() == b"LineNumberTable" {
                        lines.extend(line_table(attribute.content()));
                    }
                }
                let (name, descriptor) =
                    (text(pool.retrieve(method.name())?), text(pool.retrieve(method.descriptor())?));
                methods.push(Method { code, bytes: attribute.content(), name, descriptor, lines });
            }
        }
        Ok(Self { class, name, source, methods })
    }

    /// For each line, the index of the method that runs it and the offset at which it starts there.
    /// A line that makes a lambda and also holds its body belongs to the method that makes it.
    pub fn line_starts(&self) -> BTreeMap<u32, (usize, u32)> {
        let mut starts = BTreeMap::new();
        for is_lambda in [false, true] {
            for (index, method) in
                self.methods.iter().enumerate().filter(|(_, it)| it.is_lambda() == is_lambda)
            {
                for (&offset, &line) in &method.lines {
                    starts.entry(line).or_insert((index, offset));
                }
            }
        }
        starts
    }

    /// Each line that has code.
    pub fn lines(&self) -> Result<BTreeMap<u32, LineCode>, DecodeError> {
        let (pool, mut lines) = (self.class.pool(), BTreeMap::<u32, LineCode>::new());
        for method in &self.methods {
            let (mut line, mut number, mut unit) = (None, None, 1);
            for instruction in method.code.raw_instructions() {
                let (offset, instruction) = instruction?;
                if let Some(&next) = method.lines.get(&offset.as_u32()) {
                    (line, number, unit) = (Some(next), None, 1);
                }
                let Some(code) = line.map(|line| lines.entry(line).or_default()) else { continue };
                if offset.as_u32() == 0 {
                    code.begins.get_or_insert_with(|| format!("{}{}", method.name, method.descriptor).into());
                }
                let is_write =
                    matches!(instruction, RawInstruction::PutField { .. } | RawInstruction::PutStatic { .. });
                code.writes_field |= is_write && !method.name.starts_with('<');
                number = constant(pool, &instruction)?.or(number);
                let may_wait = !is_write && !matches!(instruction, RawInstruction::GetField { .. });
                let Some(name) = member_name(pool, &instruction)?.filter(|_| may_wait) else { continue };
                if name.ends_with("seconds") && !name.contains("milli") {
                    unit = u64::from(matches!(name.as_str(), "seconds" | "ofseconds")) * 1000;
                } else if WAITING_METHODS.iter().any(|word| name.contains(word)) {
                    let millis = number.and_then(|it| u64::try_from(it).ok()?.checked_mul(unit));
                    code.timeout = millis.filter(|&millis| millis > 0).or(code.timeout);
                }
            }
        }
        Ok(lines)
    }

    /// Stands in for the text of each line where there is no source: its method, and the members that it uses.
    pub fn outlines(&self) -> Result<BTreeMap<u32, String>, DecodeError> {
        let mut outlines = BTreeMap::new();
        for method in &self.methods {
            // A lambda's number changes when another is added.
            let (name, mut line) = (method.name.trim_end_matches(|it: char| it.is_ascii_digit()), 0);
            for instruction in method.code.raw_instructions() {
                let (offset, instruction) = instruction?;
                line = method.lines.get(&offset.as_u32()).copied().unwrap_or(line);
                let outline = outlines.entry(line).or_insert_with(|| name.to_owned());
                outline.extend(member_name(self.class.pool(), &instruction)?.map(|name| format!(",{name}")));
            }
        }
        Ok(outlines)
    }

    /// The name and descriptor of each member that it refers to.
    pub fn members_used(&self) -> impl Iterator<Item = String> {
        let pool = self.class.pool();
        pool.iter().filter_map(|item| match item {
            Item::NameAndType(it) => {
                Some(text(pool.retrieve(it.name).ok()?) + &text(pool.retrieve(it.descriptor).ok()?))
            }
            _ => None,
        })
    }

    /// The names of the classes that it refers to.
    pub fn classes_used(&self) -> impl Iterator<Item = String> {
        let pool = self.class.pool();
        pool.iter().filter_map(|item| match item {
            Item::Class(it) => pool.retrieve(it.name).ok().map(text),
            _ => None,
        })
    }
}

/// noak 0.7 takes the offsets in this table for four bytes wide, and they are two.
fn line_table(content: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    let number = |high: u8, low: u8| u32::from(u16::from_be_bytes([high, low]));
    let (rows, _) = content.get(2..).unwrap_or_default().as_chunks();
    rows.iter().map(move |&[a, b, c, d]| (number(a, b), number(c, d)))
}

fn text(name: &MStr) -> String {
    name.chars_lossy().collect()
}

fn constant(pool: &ConstantPool, instruction: &RawInstruction) -> Result<Option<i64>, DecodeError> {
    use RawInstruction::*;
    Ok(match *instruction {
        LConst1 => Some(1),
        BIPush { value } => Some(value.into()),
        SIPush { value } => Some(value.into()),
        LdC { index } | LdCW { index } | LdC2W { index } => match pool.get(index)? {
            Item::Integer(integer) => Some(integer.value.into()),
            Item::Long(long) => Some(long.value),
            _ => None,
        },
        _ => None,
    })
}

/// The method that it calls or the field that it uses, in lower case.
fn member_name<'a>(
    pool: &ConstantPool<'a>,
    instruction: &RawInstruction<'a>,
) -> Result<Option<String>, DecodeError> {
    use RawInstruction::*;
    let member = match *instruction {
        GetStatic { index } | PutStatic { index } | GetField { index } | PutField { index } => {
            pool.get(index)?.name_and_type
        }
        InvokeVirtual { index } => pool.get(index)?.name_and_type,
        InvokeInterface { index, .. } => pool.get(index)?.name_and_type,
        InvokeStatic { index } => match pool.get(index)? {
            Item::MethodRef(method) => method.name_and_type,
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    Ok(Some(text(pool.retrieve(member)?.name).to_lowercase()))
}
