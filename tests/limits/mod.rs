//! The limits of `docs/limits.md` that no other tests reach, and quotas.

mod connections;
mod counts;
mod memory;
pub mod quotas;
