//! Access control lists, with the meaning that Kafka's standard authorizer gives them.
//!
//! The catalog stores them and applies them to [`Acls`]. A connection asks its [`Rights`], which needs no lock but
//! theirs, so it may ask under the store's lock or away from it.

mod binding;
mod filter;
mod host;
mod patterns;
mod rights;
mod table;
#[cfg(test)]
mod tests;
mod words;

pub use binding::Acl;
pub use filter::Filter;
pub use rights::{Authorizer, Rights};
pub use table::Acls;
pub use words::{Kind, Operation, PatternType, Permission, Principal, Resource};
