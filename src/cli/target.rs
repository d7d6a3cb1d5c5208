//! The arguments by which a command finds a Kafka cluster, and the forms of text that it sends there.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;

use super::Failure;
use crate::client::{Cluster, Connector};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub(super) struct Target {
    /// A broker of the cluster, or several with commas
    #[arg(short, long, global = true, value_name = "HOST:PORT", value_parser = addresses)]
    #[arg(env = "TRUNKLINE_BOOTSTRAP_SERVER", default_value = "127.0.0.1:9092")]
    bootstrap_server: String,
    /// A Kafka client's properties, with security.protocol and its ssl. and sasl. keys
    #[arg(long, global = true, value_name = "FILE", env = "TRUNKLINE_COMMAND_CONFIG")]
    command_config: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Target {
    pub async fn connect(&self) -> Result<Cluster, Failure> {
        let connector = Arc::new(Connector::load(self.command_config.as_deref())?);
        Ok(Cluster::connect(connector, &self.bootstrap_server).await?)
    }
}

pub(super) fn addresses(list: &str) -> Result<String, &'static str> {
    let is_address = |address: &str| {
        address.rsplit_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && !host.contains(['/', ' ']) && port.parse::<NonZero<u16>>().is_ok()
        })
    };
    if list.split(',').all(is_address) {
        Ok(list.into())
    } else {
        Err("expected HOST:PORT, such as 127.0.0.1:9092")
    }
}

/// As one of the protocol's kinds of text.
pub(super) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

pub(super) fn key_and_value(pair: &str) -> Result<(String, String), &'static str> {
    let pair = pair.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}
