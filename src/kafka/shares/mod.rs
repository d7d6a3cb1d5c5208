//! The requests of share groups.

super::apis::apis! {}
