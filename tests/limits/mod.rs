//! The limits of `docs/limits.md` that no other tests reach, and quotas.

mod memory;
