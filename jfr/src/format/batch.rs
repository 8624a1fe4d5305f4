//! Sorts events by type, a few hundred at a time, for [`Columns`](super::columns::Columns).

use super::bytes::Bytes;
use super::header::RecordHeader;
use super::schema::{Schema, TypeIndex};

/// Small enough for the first-level cache, and for offsets of 16 bits.
const BATCH_SIZE: usize = 16 << 10;

/// For all types together.
const MAX_KEPT_ROWS: usize = 500_000;

/// Events that lie next to each other in a window.
pub(super) struct Batch {
    /// By type index.
    rows: Vec<Vec<Row>>,
    /// The types that have rows.
    present: Vec<TypeIndex>,
    /// The room that each type may keep between batches.
    kept_rows: usize,
}

/// One event, as offsets into the window.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub start: u16,
    body: u16,
    pub next_field: u16,
    pub end: u16,
}

impl Row {
    #[inline]
    pub fn body(self, window: &[u8]) -> Bytes<'_> {
        Bytes(&window[self.body.into()..self.end.into()])
    }
}

impl Batch {
    pub fn new(schema: &Schema) -> Self {
        let types = schema.types.len();
        Batch { rows: vec![Vec::new(); types], present: Vec::new(), kept_rows: MAX_KEPT_ROWS / types.max(1) }
    }

    /// Takes events from the start of `window`, up to the first record that is not an event or does
    /// not fit. Returns the bytes taken.
    pub fn gather<'a>(&mut self, schema: &Schema, window: &'a [u8]) -> &'a [u8] {
        let window = &window[..window.len().min(BATCH_SIZE)];
        let mut start = 0;
        loop {
            let mut bytes = Bytes(&window[start..]);
            let Ok(header) = RecordHeader::parse(&mut bytes) else { break };
            let Some(type_index) = schema.event_type(header.type_id) else { break };
            if header.body_size > bytes.0.len() as u64 {
                break;
            }
            let rows = &mut self.rows[type_index.get()];
            if rows.is_empty() {
                self.present.push(type_index);
            }
            let (body, end) = ((window.len() - bytes.0.len()) as u16, start + header.size as usize);
            rows.push(Row { start: start as u16, body, next_field: body, end: end as u16 });
            start = end;
        }
        &window[..start]
    }

    /// Hands over each type's events, and leaves the batch empty.
    pub fn drain(&mut self, mut take: impl FnMut(TypeIndex, &mut [Row])) {
        for type_index in self.present.drain(..) {
            let rows = &mut self.rows[type_index.get()];
            take(type_index, rows);
            rows.clear();
            rows.shrink_to(self.kept_rows);
        }
    }
}
