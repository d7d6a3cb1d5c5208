//! Share groups, through the real binary.
