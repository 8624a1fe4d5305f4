//! What ran is what is reported.
