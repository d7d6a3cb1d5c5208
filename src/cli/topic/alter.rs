//! Changing a topic's configs and its number of partitions.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{CreatePartitionsRequest, IncrementalAlterConfigsRequest};

use super::describe::TOPIC_RESOURCE;
use crate::cli::Failure;
use crate::cli::table::{Table, row};
use crate::cli::target::{key_and_value, text};
use crate::client::{ClientError, Cluster, TIMEOUT_MS};

const SET: i8 = 0;
const DELETE: i8 = 1;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Arguments {
    topic: String,
    /// Set a topic config; may be repeated
    #[arg(short, long, alias = "set", group = "change", value_name = "KEY=VALUE", value_parser = key_and_value)]
    config: Vec<(String, String)>,
    /// Have a config follow the broker's again; may be repeated
    #[arg(long, group = "change", value_name = "KEY")]
    unset: Vec<String>,
    /// Grow to this many partitions. Keys then go to other partitions than before
    #[arg(short, long, group = "change", value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
}

pub async fn run(cluster: &mut Cluster, arguments: Arguments) -> Result<Table, Failure> {
    // They are two requests. Both are tried out first, so that a mistake in one changes nothing.
    for validate_only in [true, false] {
        arguments.change_configs(cluster, validate_only).await?;
        arguments.grow(cluster, validate_only).await?;
    }
    let set = arguments.config.iter().map(|(key, value)| row![key, value]);
    let unset = arguments.unset.iter().map(|key| row![key, ()]);
    let grown = arguments.partitions.map(|count| row!["partitions", count]);
    Ok(Table::new(&["changed", "to"], set.chain(unset).chain(grown)))
}

impl Arguments {
    async fn change_configs(&self, cluster: &mut Cluster, validate_only: bool) -> Result<(), ClientError> {
        let change = |key, operation, value: Option<&String>| {
            AlterableConfig::default()
                .with_name(text(key))
                .with_config_operation(operation)
                .with_value(value.map(|it| text(it)))
        };
        let set = self.config.iter().map(|(key, value)| change(key, SET, Some(value)));
        let configs: Vec<_> = set.chain(self.unset.iter().map(|key| change(key, DELETE, None))).collect();
        if configs.is_empty() {
            return Ok(());
        }
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(&self.topic));
        let request =
            IncrementalAlterConfigsRequest::default().with_resources(vec![resource.with_configs(configs)]);
        let results = cluster.ask_controller(&request.with_validate_only(validate_only)).await?.responses;
        let action = || format!("change the configs of {:?}", self.topic);
        results.iter().try_for_each(|it| ClientError::check(it.error_code, it.error_message.as_ref(), action))
    }

    async fn grow(&self, cluster: &mut Cluster, validate_only: bool) -> Result<(), ClientError> {
        let Some(count) = self.partitions else { return Ok(()) };
        let topic = CreatePartitionsTopic::default()
            .with_name(text(&self.topic))
            .with_count(count)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        let results = cluster.ask_controller(&request.with_validate_only(validate_only)).await?.results;
        let action = || format!("add partitions to {:?}", self.topic);
        results.iter().try_for_each(|it| ClientError::check(it.error_code, it.error_message.as_ref(), action))
    }
}
