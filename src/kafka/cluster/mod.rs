//! What serving requests means in a cluster: where each is served, who is named as a leader, passing a request on
//! to the first set's master, and giving up on a commit that cannot come.
//!
//! Nothing here changes what a lone broker does.

mod forward;
mod forwarded;
mod leaders;
mod patience;
mod venue;

pub(super) use self::forward::Origin;
pub(super) use self::leaders::{Address, Leaders};
pub(super) use self::patience::{bounded_by, refuse};
pub(super) use self::venue::{Venue, route};
