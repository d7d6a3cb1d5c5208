//! The limits of `docs/limits.md` that no other tests reach, and quotas.

mod counts;
mod memory;
mod quotas;
