//! Writes small recordings whose content is known exactly, for cases that no JVM makes on request.

pub const STRING: u64 = 11;
pub const SYMBOL: u64 = 20;
pub const CLASS: u64 = 21;
pub const METHOD: u64 = 22;
pub const STACK_TRACE: u64 = 24;
pub const SAMPLE: u64 = 100;
/// An id too high for the reader's table of common ones.
pub const MESSAGE: u64 = 3_000_000;
pub const SELF_CONTAINING: u64 = 300;
const LONG: u64 = 10;
const FRAME: u64 = 23;

/// A name, a type and the attribute, if any, that makes it a reference or an array.
type Field = (&'static str, u64, &'static str);

const TYPES: &[(u64, &str, &[Field])] = &[
    (LONG, "long", &[]),
    (STRING, "java.lang.String", &[]),
    (SYMBOL, "jdk.types.Symbol", &[("string", STRING, "")]),
    (CLASS, "java.lang.Class", &[("name", SYMBOL, "constantPool")]),
    (METHOD, "jdk.types.Method", &[("type", CLASS, "constantPool"), ("name", SYMBOL, "constantPool")]),
    (FRAME, "jdk.types.StackFrame", &[("method", METHOD, "constantPool")]),
    (STACK_TRACE, "jdk.types.StackTrace", &[("frames", FRAME, "dimension")]),
    (SAMPLE, "jdk.ExecutionSample", &[("startTime", LONG, ""), ("stackTrace", STACK_TRACE, "constantPool")]),
    (
        MESSAGE,
        "Message\x1b[2J",
        &[
            ("startTime", LONG, ""),
            ("duration", LONG, ""),
            ("text", STRING, ""),
            ("type", CLASS, "constantPool"),
        ],
    ),
    (SELF_CONTAINING, "SelfContaining", &[("inner", SELF_CONTAINING, "")]),
];

pub fn varints(values: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &(mut value) in values {
        for _ in 0..8 {
            if value < 0x80 {
                break;
            }
            bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        bytes.push(value as u8);
    }
    bytes
}

pub fn utf8(text: &str) -> Vec<u8> {
    [varints(&[3, text.len() as u64]), text.into()].concat()
}

pub struct Chunk {
    bytes: Vec<u8>,
    last_checkpoint: u64,
    metadata: u64,
}

impl Chunk {
    pub fn new() -> Self {
        Chunk { bytes: vec![0; 68], last_checkpoint: 0, metadata: 0 }
    }

    /// Has one sample, in `a.B.run`, and all that it refers to.
    pub fn with_sample() -> Self {
        let mut chunk = Chunk::new();
        chunk.metadata().record(SAMPLE, &varints(&[0, 1]));
        chunk.pool(STACK_TRACE, &[(1, varints(&[1, 1]))]).pool(METHOD, &[(1, varints(&[1, 2]))]);
        chunk.pool(CLASS, &[(1, varints(&[1]))]).pool(SYMBOL, &[(1, utf8("a/B")), (2, varints(&[2, 1]))]);
        chunk.pool(STRING, &[(1, utf8("run"))]);
        chunk
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn record(&mut self, type_id: u64, body: &[u8]) -> &mut Self {
        let rest = [&varints(&[type_id]), body].concat();
        // The size counts its own bytes.
        let size = (1..)
            .map(|own| (own, varints(&[(rest.len() + own) as u64])))
            .find(|(own, size)| size.len() == *own);
        self.bytes.extend(size.unwrap().1);
        self.bytes.extend(rest);
        self
    }

    /// Adds a checkpoint that has one pool.
    pub fn pool(&mut self, type_id: u64, entries: &[(u64, Vec<u8>)]) -> &mut Self {
        let here = self.bytes.len() as u64;
        let link = if self.last_checkpoint == 0 { 0 } else { self.last_checkpoint.wrapping_sub(here) };
        self.last_checkpoint = here;
        let mut body = varints(&[0, 0, link, 0, 1, type_id, entries.len() as u64]);
        for (id, value) in entries {
            body.extend(varints(&[*id]));
            body.extend(value);
        }
        self.record(1, &body)
    }

    pub fn metadata(&mut self) -> &mut Self {
        let (mut strings, mut tree) = (Vec::<String>::new(), Vec::new());
        let mut element = |tag: &str, attributes: &[(&str, &str)], children: usize| {
            let mut index = |text: &str| {
                strings.iter().position(|known| known == text).unwrap_or_else(|| {
                    strings.push(text.into());
                    strings.len() - 1
                }) as u64
            };
            tree.extend([index(tag), attributes.len() as u64]);
            tree.extend(attributes.iter().flat_map(|(key, value)| [index(key), index(value)]));
            tree.push(children as u64);
        };
        element("root", &[], 1);
        element("metadata", &[], TYPES.len());
        for &(id, name, fields) in TYPES {
            let parent = if id >= SAMPLE { "jdk.jfr.Event" } else { "" };
            element("class", &[("id", &id.to_string()), ("name", name), ("superType", parent)], fields.len());
            for &(name, class, marker) in fields {
                element("field", &[("name", name), ("class", &class.to_string()), (marker, "1")], 0);
            }
        }
        let mut body = varints(&[0, 0, 0, strings.len() as u64]);
        body.extend(strings.iter().flat_map(|text| utf8(text)));
        body.extend(varints(&tree));
        self.metadata = self.bytes.len() as u64;
        self.record(0, &body)
    }

    /// The chunk, as one that begins at `second` and lasts a second.
    pub fn finish(&self, second: u64) -> Vec<u8> {
        const GIGA: u64 = 1_000_000_000;
        let longs =
            [self.bytes.len() as u64, self.last_checkpoint, self.metadata, second * GIGA, GIGA, 0, GIGA];
        [b"FLR\0\0\x02\0\x01", longs.map(u64::to_be_bytes).as_flattened(), &[0, 0, 0, 1], &self.bytes[68..]]
            .concat()
    }
}
