//! Workers that cannot do their job.
