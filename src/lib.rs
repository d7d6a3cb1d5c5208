//! Trunkline: a Kafka-compatible broker whose partitions are indexes into one shared commit log.

pub mod batch;

pub mod catalog;

pub mod cli;

pub mod groups;

pub mod kafka;

pub mod settings;

pub mod store;
