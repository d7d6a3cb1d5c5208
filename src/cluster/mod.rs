//! Replica sets: shipping the log from a master to its replicas, and the controller that chooses masters.
//!
//! What decides is free of sockets and clocks, so that a seed can drive it: the [`member`] on each broker, and the
//! controller's [`controller::Conductor`]. They share one picture, the [`View`]. The [`link`] carries their words.

pub mod controller;
pub mod courier;
pub mod desk;
mod inbox;
pub mod link;
pub mod member;
pub mod mending;
mod report;
mod roster;
mod routes;
mod view;

pub use self::desk::Desk;
pub use self::inbox::{Event, Inbox};
pub use self::report::{Ballot, Report, Stance};
pub use self::roster::{MemberId, Members, Roster, Rules};
pub use self::routes::{Mastery, Peers, Routes};
pub use self::view::{Endpoint, Node, ReplicaSet, View};
pub use crate::catalog::FIRST_SET;
