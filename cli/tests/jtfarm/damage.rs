//! Damaged stores, backups and files.
