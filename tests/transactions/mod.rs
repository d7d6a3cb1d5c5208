//! Transactions, through the real binary.
