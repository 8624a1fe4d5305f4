//! Slow and many readers.
