//! The encodings of numbers and strings.

use std::borrow::Cow;

/// Longer strings are cut, since they serve only as names.
const MAX_NAME_CHARS: usize = 400;

/// The bit of each byte that says "another byte follows".
pub(super) const CONTINUATION_BITS: u64 = 0x8080_8080_8080_8080;

/// The first byte of a string.
pub(super) mod encoding {
    pub const NULL: u8 = 0;
    pub const EMPTY: u8 = 1;
    pub const POOLED: u8 = 2;
    pub const UTF8: u8 = 3;
    pub const UTF16: u8 = 4;
    pub const LATIN1: u8 = 5;
}

/// Why some bytes could not be decoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("it ends in the middle of a value")]
    End,
    #[error("it has a string in an unknown encoding")]
    Encoding,
    #[error("it uses a type that is not defined")]
    UndefinedType,
    #[error("it uses a string that is not defined")]
    UndefinedString,
    #[error("it is nested too deeply")]
    Nesting,
    #[error("its size does not match its content")]
    Size,
    #[error("it is a record of another kind")]
    WrongKind,
    #[error("it is larger than this reader allows")]
    TooLarge,
}

/// The unread part of a record.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    /// Reads seven bits a byte, lowest first; a ninth byte gives all eight of its bits.
    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        // Working on a whole word avoids a branch per byte, which lengths that vary would defeat.
        if let Some(word) = self.0.first_chunk() {
            let word = u64::from_le_bytes(*word);
            let last_bytes = !word & CONTINUATION_BITS;
            if last_bytes != 0 {
                self.0 = &self.0[last_bytes.trailing_zeros() as usize / 8 + 1..];
                return Ok(pack_septets(word & (last_bytes ^ (last_bytes - 1))));
            }
        }
        let (value, length) = varint_by_byte(self.0).ok_or(Malformed::End)?;
        self.0 = &self.0[length..];
        Ok(value)
    }

    #[inline(always)]
    pub fn take(&mut self, length: u64) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(length).map_err(|_| Malformed::End)?;
        let (taken, rest) = self.0.split_at_checked(length).ok_or(Malformed::End)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        Ok(self.take(1)?[0])
    }

    #[inline(always)]
    pub fn text(&mut self) -> Result<Text<'a>, Malformed> {
        Ok(match self.byte()? {
            encoding::NULL | encoding::EMPTY => Text::Utf8(&[]),
            encoding::POOLED => Text::Pooled(self.varint()?),
            encoding::UTF8 => Text::Utf8(self.counted()?),
            encoding::UTF16 => self.utf16()?,
            encoding::LATIN1 => Text::Latin1(self.counted()?),
            _ => return Err(Malformed::Encoding),
        })
    }

    #[inline(always)]
    fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.varint()?;
        self.take(length)
    }

    #[inline(always)]
    fn utf16(&mut self) -> Result<Text<'a>, Malformed> {
        let count = self.varint()?;
        let start = *self;
        // Most text is ASCII, which takes one byte a character here as in UTF-8.
        let ascii = self.take(count)?;
        if ascii.is_ascii() {
            return Ok(Text::Utf8(ascii));
        }
        *self = start;
        for _ in 0..count {
            self.varint()?;
        }
        Ok(Text::Utf16(self.since(start)))
    }

    /// What has been read since `earlier` was copied from `self`.
    #[inline(always)]
    pub fn since(self, earlier: Self) -> &'a [u8] {
        &earlier.0[..earlier.0.len() - self.0.len()]
    }
}

/// Joins the low seven bits of each byte.
#[inline(always)]
fn pack_septets(word: u64) -> u64 {
    let pairs = (word & 0x007f_007f_007f_007f) | ((word & 0x7f00_7f00_7f00_7f00) >> 1);
    let quads = (pairs & 0x0000_3fff_0000_3fff) | ((pairs & 0x3fff_0000_3fff_0000) >> 2);
    (quads & 0x0fff_ffff) | ((quads & 0x0fff_ffff_0000_0000) >> 4)
}

#[cold]
fn varint_by_byte(bytes: &[u8]) -> Option<(u64, usize)> {
    let mut value = 0;
    for index in 0..8 {
        let byte = *bytes.get(index)?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((value, index + 1));
        }
    }
    Some((value | u64::from(*bytes.get(8)?) << 56, 9))
}

/// A string as it is stored. A null string reads as an empty one.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Text<'a> {
    Utf8(&'a [u8]),
    Latin1(&'a [u8]),
    /// One varint per code unit.
    Utf16(&'a [u8]),
    /// An id in the pool of `java.lang.String`.
    Pooled(u64),
}

impl<'a> Text<'a> {
    /// The start of the string, or `None` if it is in the pool.
    pub fn decode(self) -> Option<Cow<'a, str>> {
        Some(match self {
            Text::Utf8(bytes) if bytes.len() <= MAX_NAME_CHARS => String::from_utf8_lossy(bytes),
            Text::Utf8(bytes) => {
                let start = &bytes[..bytes.len().min(4 * MAX_NAME_CHARS)];
                String::from_utf8_lossy(start).chars().take(MAX_NAME_CHARS).collect()
            }
            Text::Latin1(bytes) => bytes.iter().take(MAX_NAME_CHARS).copied().map(char::from).collect(),
            Text::Utf16(bytes) => {
                let mut bytes = Bytes(bytes);
                let units = std::iter::from_fn(|| bytes.varint().ok().map(|unit| unit as u16));
                let chars = char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER));
                chars.take(MAX_NAME_CHARS).collect()
            }
            Text::Pooled(_) => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_of_every_length_read_the_same_with_and_without_bytes_after_them() {
        for bits in 0..64 {
            let value = 0xdead_beef_cafe_f00d_u64 >> bits;
            let length = (64 - bits as usize).div_ceil(7).min(9);
            let mut encoded: Vec<u8> = (0..length).map(|index| (value >> (7 * index)) as u8 | 0x80).collect();
            encoded[length - 1] = (value >> (7 * (length - 1))) as u8;
            assert_eq!(Bytes(&encoded[..length - 1]).varint(), Err(Malformed::End));
            for after in [0, 12] {
                encoded.resize(length + after, 0xff);
                let mut bytes = Bytes(&encoded);
                assert_eq!((bytes.varint(), bytes.0.len()), (Ok(value), after));
            }
        }
    }

    #[test]
    fn strings_decode_from_each_encoding() {
        let decode = |bytes| Bytes(bytes).text().map(Text::decode);
        for encoded in [&[3, 3, b'n', 0xc3, 0xa9][..], &[4, 2, b'n', 0xe9, 0x01, b'x'], &[5, 2, b'n', 0xe9]] {
            assert_eq!(decode(encoded), Ok(Some("né".into())));
        }
        assert_eq!(decode(&[2, 9]), Ok(None));
        assert_eq!(decode(&[6]), Err(Malformed::Encoding));
    }
}
