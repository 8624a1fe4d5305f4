//! What a class file says of its source: where each line starts, and which times it waits for.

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
    is_lambda: bool,
    /// The source line that starts at each offset.
    lines: BTreeMap<u32, u32>,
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
                let is_lambda = pool.retrieve(method.name())?.as_bytes().starts_with(b"lambda$");
                methods.push(Method { code, bytes: attribute.content(), is_lambda, lines });
            }
        }
        Ok(Self { class, name, source, methods })
    }

    /// For each line, the index of the method that runs it and the offset at which it starts there.
    /// A line that makes a lambda and also holds its body belongs to the method that makes it.
    pub fn line_starts(&self) -> BTreeMap<u32, (usize, u32)> {
        let mut starts = BTreeMap::new();
        for is_lambda in [false, true] {
            for (index, method) in self.methods.iter().enumerate().filter(|(_, it)| it.is_lambda == is_lambda)
            {
                for (&offset, &line) in &method.lines {
                    starts.entry(line).or_insert((index, offset));
                }
            }
        }
        starts
    }

    /// The constant times, in milliseconds, that its lines pass to methods such as `sleep` and `await`.
    pub fn timeouts(&self) -> Result<BTreeMap<u32, u64>, DecodeError> {
        let (pool, mut timeouts) = (self.class.pool(), BTreeMap::new());
        for method in &self.methods {
            let (mut line, mut number, mut unit) = (0, None, 1);
            for instruction in method.code.raw_instructions() {
                let (offset, instruction) = instruction?;
                if let Some(&next) = method.lines.get(&offset.as_u32()) {
                    (line, number, unit) = (next, None, 1);
                }
                number = constant(pool, &instruction)?.or(number);
                let Some(name) = member_name(pool, &instruction)? else { continue };
                if name.ends_with("seconds") && !name.contains("milli") {
                    unit = u64::from(matches!(name.as_str(), "seconds" | "ofseconds")) * 1000;
                } else if WAITING_METHODS.iter().any(|word| name.contains(word)) {
                    let millis = number.and_then(|it| u64::try_from(it).ok()?.checked_mul(unit));
                    timeouts.extend(millis.filter(|&millis| millis > 0).map(|millis| (line, millis)));
                }
            }
        }
        Ok(timeouts)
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

/// The method that it calls or the static field that it reads, in lower case.
fn member_name<'a>(
    pool: &ConstantPool<'a>,
    instruction: &RawInstruction<'a>,
) -> Result<Option<String>, DecodeError> {
    use RawInstruction::*;
    let member = match *instruction {
        GetStatic { index } => pool.get(index)?.name_and_type,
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
