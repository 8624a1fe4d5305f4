//! Tests that take all memory, processes or disk.
