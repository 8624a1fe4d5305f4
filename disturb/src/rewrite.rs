//! Inserts calls of the probe into a class file, and leaves all else in it as it was.
//!
//! A call neither branches nor touches a local variable. So the stack map frames keep their types and only move,
//! no class has to be loaded to compute them, and the JIT sees the same variables as dead.

use std::collections::BTreeMap;
use std::ops::Range;

use noak::reader::cpool::{ConstantPool, Item};

use crate::class_file::{ClassFile, Method};
use crate::probe;

/// Of a call and its two arguments.
const CALL_BYTES: usize = 8;
const MAX_CODE_BYTES: usize = 65_535;
/// Of the magic number and the version.
const POOL_COUNT_AT: usize = 8;

const NOP: u8 = 0x00;
const BIPUSH: u8 = 0x10;
const SIPUSH: u8 = 0x11;
const DUP: u8 = 0x59;
const IFEQ: u8 = 0x99;
const JSR: u8 = 0xa8;
const TABLESWITCH: u8 = 0xaa;
const LOOKUPSWITCH: u8 = 0xab;
const INVOKESTATIC: u8 = 0xb8;
const MONITORENTER: u8 = 0xc2;
const MONITOREXIT: u8 = 0xc3;
const IFNULL: u8 = 0xc6;
const IFNONNULL: u8 = 0xc7;
const GOTO_W: u8 = 0xc8;
const JSR_W: u8 = 0xc9;

/// The numbers of the probes that are called before each line.
pub type ProbesByLine = BTreeMap<u32, Vec<u32>>;

/// What is inserted for each probe. It takes a multiple of four bytes, so that the padding of a switch stays as it is.
#[derive(Clone, Copy)]
pub struct Call {
    class: &'static str,
    method: &'static str,
    descriptor: &'static str,
    /// The code that uses up the result.
    then: &'static [u8],
}

impl Call {
    pub const IN_TEST: Self = Self { class: probe::CLASS, method: "at", descriptor: "(II)V", then: &[] };
    pub const IN_JDK: Self = Self { class: probe::HOOK_CLASS, ..Self::IN_TEST };
    pub const WITH_LOCK: Self = Self {
        class: probe::CLASS,
        method: "lockAt",
        descriptor: "(II)Ljava/lang/Object;",
        then: &[DUP, MONITORENTER, MONITOREXIT, NOP],
    };
}

/// A method that would outgrow a limit of the format keeps its code. `None` if the class cannot be read or is full.
pub fn with_probes(bytes: &[u8], probes: &ProbesByLine, call: Call) -> Option<Vec<u8>> {
    let file = ClassFile::read(bytes).ok()?;
    let pool = file.class.pool();
    let first_new = u16::from_be_bytes(array_at(bytes, POOL_COUNT_AT)?);
    let (constants, count) = probe_constants(first_new, call)?;
    let pool_end = POOL_COUNT_AT + 2 + pool.iter().map(size_of_constant).sum::<usize>();

    let mut calls: BTreeMap<usize, BTreeMap<usize, &[u32]>> = BTreeMap::new();
    for (line, (method, offset)) in file.line_starts() {
        if let Some(numbers) = probes.get(&line) {
            calls.entry(method).or_default().insert(offset as usize, numbers);
        }
    }
    let mut out =
        [&bytes[..POOL_COUNT_AT], &count.to_be_bytes(), &bytes[POOL_COUNT_AT + 2..pool_end], &constants]
            .concat();
    let mut copied = pool_end;
    for (index, calls) in calls {
        let method = &file.methods[index];
        let Some(code) = Insertion::new(calls, call).apply(method, pool, count - 1) else { continue };
        let place = range_within(bytes, method.bytes);
        out.extend(&bytes[copied..place.start - 4]);
        push_sized(&mut out, &code);
        copied = place.end;
    }
    out.extend(&bytes[copied..]);
    Some(out)
}

/// Where a part of the bytes is in them.
pub fn range_within(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn size_of_constant(item: &Item) -> usize {
    match item {
        Item::Utf8(text) => 3 + text.content.len(),
        Item::Long(_) | Item::Double(_) => 9,
        Item::MethodHandle(_) => 4,
        Item::Class(_) | Item::String(_) | Item::MethodType(_) | Item::Module(_) | Item::Package(_) => 3,
        _ => 5,
    }
}

/// The constants that name the probe's method, which is the last of them, and the pool's new count.
fn probe_constants(first: u16, call: Call) -> Option<(Vec<u8>, u16)> {
    const UTF8: u8 = 1;
    const CLASS: u8 = 7;
    const METHOD: u8 = 10;
    const NAME_AND_TYPE: u8 = 12;
    let (count, mut bytes) = (first.checked_add(6)?, Vec::new());
    for text in [call.class, call.method, call.descriptor] {
        bytes.push(UTF8);
        bytes.extend((text.len() as u16).to_be_bytes());
        bytes.extend(text.as_bytes());
    }
    for (tag, parts) in [(CLASS, &[0][..]), (NAME_AND_TYPE, &[1, 2]), (METHOD, &[3, 4])] {
        bytes.push(tag);
        bytes.extend(parts.iter().flat_map(|part| (first + part).to_be_bytes()));
    }
    Some((bytes, count))
}

fn array_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn take_u16(bytes: &mut &[u8]) -> Option<usize> {
    Some(u16::from_be_bytes(bytes.split_off(..2)?.try_into().ok()?).into())
}

fn push_u16(out: &mut Vec<u8>, value: usize) -> Option<()> {
    out.extend(u16::try_from(value).ok()?.to_be_bytes());
    Some(())
}

fn push_sized(out: &mut Vec<u8>, content: &[u8]) {
    out.extend((content.len() as u32).to_be_bytes());
    out.extend(content);
}

/// The calls that go into one method, and where its old offsets end up.
struct Insertion<'a> {
    calls: BTreeMap<usize, &'a [u32]>,
    call: Call,
    /// How many bytes are inserted up to and including each of those offsets.
    growth: BTreeMap<usize, usize>,
}

impl<'a> Insertion<'a> {
    fn new(calls: BTreeMap<usize, &'a [u32]>, call: Call) -> Self {
        let mut total = 0;
        let grow = |(&offset, numbers): (&usize, &&[u32])| {
            total += numbers.len() * (CALL_BYTES + call.then.len());
            (offset, total)
        };
        Self { growth: calls.iter().map(grow).collect(), calls, call }
    }

    /// Where control goes that went to this offset, which is to the calls before the instruction.
    fn target(&self, offset: usize) -> usize {
        offset + self.growth.range(..offset).next_back().map_or(0, |(_, growth)| *growth)
    }

    /// Where the instruction at this offset is now.
    fn instruction(&self, offset: usize) -> usize {
        self.target(offset + 1) - 1
    }

    /// The new content of the method's `Code` attribute.
    fn apply<'c>(&self, method: &Method<'c>, pool: &ConstantPool<'c>, probe_method: u16) -> Option<Vec<u8>> {
        let length = u32::from_be_bytes(array_at(method.bytes, 4)?) as usize;
        let (old_code, mut rest) = method.bytes.get(8..)?.split_at_checked(length)?;
        let mut out = Vec::new();
        push_u16(&mut out, usize::from(method.code.max_stack()) + 2)?;
        push_u16(&mut out, method.code.max_locals().into())?;
        push_sized(&mut out, &self.code(method, old_code, probe_method)?);

        let handlers = take_u16(&mut rest)?;
        push_u16(&mut out, handlers)?;
        for _ in 0..handlers {
            for _start_end_and_handler in 0..3 {
                push_u16(&mut out, self.target(take_u16(&mut rest)?))?;
            }
            out.extend(rest.split_off(..2)?);
        }
        out.extend(rest.split_off(..2)?);
        for attribute in method.code.attributes() {
            let attribute = attribute.ok()?;
            let content = match pool.retrieve(attribute.name()).ok()?.as_bytes() {
                b"StackMapTable" => self.frames(attribute.content())?,
                b"LineNumberTable" => self.table(attribute.content(), false)?,
                b"LocalVariableTable" | b"LocalVariableTypeTable" => self.table(attribute.content(), true)?,
                _ => attribute.content().to_vec(),
            };
            out.extend(attribute.name().as_u16().to_be_bytes());
            push_sized(&mut out, &content);
        }
        Some(out)
    }

    fn code(&self, method: &Method, old: &[u8], probe_method: u16) -> Option<Vec<u8>> {
        let starts = method.code.raw_instructions().map(|it| it.ok().map(|(at, _)| at.as_u32() as usize));
        let bounds: Vec<usize> = starts.chain([Some(old.len())]).collect::<Option<_>>()?;
        let mut code = Vec::new();
        for bound in bounds.windows(2) {
            let (offset, mut instruction) = (bound[0], old[bound[0]..bound[1]].to_vec());
            for number in self.calls.get(&offset).copied().unwrap_or_default() {
                let (high, low) = ((number >> 15) as u8, (number & 0x7fff) as u16);
                let ([a, b], [c, d]) = (low.to_be_bytes(), probe_method.to_be_bytes());
                code.extend::<[u8; CALL_BYTES]>([BIPUSH, high, SIPUSH, a, b, INVOKESTATIC, c, d]);
                code.extend(self.call.then);
            }
            self.redirect(offset, &mut instruction)?;
            code.extend(instruction);
        }
        (code.len() <= MAX_CODE_BYTES).then_some(code)
    }

    /// Makes a branch or a switch lead to where it did.
    fn redirect(&self, offset: usize, instruction: &mut [u8]) -> Option<()> {
        let moved = |jump: i32| {
            let target = self.target(offset.checked_add_signed(jump as isize)?);
            Some(target as i32 - self.instruction(offset) as i32)
        };
        let (default, end) = (4 - offset % 4, instruction.len());
        let wide_jumps: Vec<usize> = match instruction[0] {
            IFEQ..=JSR | IFNULL | IFNONNULL => {
                let jump = moved(i16::from_be_bytes(array_at(instruction, 1)?).into())?;
                instruction[1..].copy_from_slice(&i16::try_from(jump).ok()?.to_be_bytes());
                return Some(());
            }
            GOTO_W | JSR_W => vec![1],
            TABLESWITCH => (default + 12..end).step_by(4).chain([default]).collect(),
            LOOKUPSWITCH => (default + 12..end).step_by(8).chain([default]).collect(),
            _ => return Some(()),
        };
        for at in wide_jumps {
            let jump = moved(i32::from_be_bytes(array_at(instruction, at)?))?;
            instruction[at..at + 4].copy_from_slice(&jump.to_be_bytes());
        }
        Some(())
    }

    /// A table of lines, whose rows start with an offset, or of variables, which have a length after that.
    fn table(&self, mut old: &[u8], is_of_variables: bool) -> Option<Vec<u8>> {
        let mut out = old.split_off(..2)?.to_vec();
        while !old.is_empty() {
            let start = take_u16(&mut old)?;
            push_u16(&mut out, self.target(start))?;
            if is_of_variables {
                push_u16(&mut out, self.target(start + take_u16(&mut old)?) - self.target(start))?;
            }
            out.extend(old.split_off(..if is_of_variables { 6 } else { 2 })?);
        }
        Some(out)
    }

    /// See section 4.7.4 of the JVM specification. The short kinds of frame become their extended kinds.
    fn frames(&self, mut old: &[u8]) -> Option<Vec<u8>> {
        const ONE_STACK_ITEM: u8 = 247;
        const SAME: u8 = 251;
        const FULL: u8 = 255;
        let mut out = old.split_off(..2)?.to_vec();
        let (mut old_base, mut new_base) = (0, 0);
        while let Some(&kind) = old.split_off_first() {
            let (kind, delta) = match kind {
                0..64 => (SAME, kind.into()),
                64..128 => (ONE_STACK_ITEM, (kind - 64).into()),
                128..ONE_STACK_ITEM => return None,
                _ => (kind, take_u16(&mut old)?),
            };
            let offset = self.target(old_base + delta);
            out.push(kind);
            push_u16(&mut out, offset - new_base)?;
            (old_base, new_base) = (old_base + delta + 1, offset + 1);
            match kind {
                ONE_STACK_ITEM => self.copy_types(1, &mut old, &mut out)?,
                FULL => {
                    for _locals_and_stack in 0..2 {
                        let count = take_u16(&mut old)?;
                        push_u16(&mut out, count)?;
                        self.copy_types(count, &mut old, &mut out)?;
                    }
                }
                _ => self.copy_types(kind.saturating_sub(SAME).into(), &mut old, &mut out)?,
            }
        }
        Some(out)
    }

    fn copy_types(&self, count: usize, old: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
        const OBJECT: u8 = 7;
        /// It is known by the offset of the `new` that made it.
        const UNINITIALIZED: u8 = 8;
        for _ in 0..count {
            let tag = *old.split_off_first()?;
            out.push(tag);
            match tag {
                OBJECT => out.extend(old.split_off(..2)?),
                UNINITIALIZED => push_u16(out, self.instruction(take_u16(old)?))?,
                _ => {}
            }
        }
        Some(())
    }
}
