//! Creating and deleting topics, any number at once. One that is refused holds up no other.

use kafka_protocol::ResponseError::{TopicAlreadyExists, UnknownTopicOrPartition};
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::{CreateTopicsRequest, TopicName};

use crate::cli::Failure;
use crate::cli::outcomes::Outcomes;
use crate::cli::selection::names;
use crate::cli::target::{key_and_value, text};
use crate::client::{ClientError, Cluster, TIMEOUT_MS};
use crate::progress;

/// Kafka refuses to create over 10,000 at once.
const PARTITIONS_A_REQUEST: usize = 5000;
const DELETIONS_A_REQUEST: usize = 1000;

#[derive(clap::Args)]
pub struct Creation {
    /// A lone - reads names from standard input
    #[arg(required = true)]
    topics: Vec<String>,
    /// [default: the broker's num.partitions]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// [default: the broker's default.replication.factor]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(i16).range(1..))]
    replicas: Option<i16>,
    /// A topic config, such as retention.ms=86400000; may be repeated
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    config: Vec<(String, String)>,
    /// Pass over those that exist, and leave them as they are
    #[arg(long)]
    if_not_exists: bool,
}

pub async fn create(cluster: &mut Cluster, creation: Creation, is_json: bool) -> Result<(), Failure> {
    let configs = creation.config.iter();
    let configs = configs.map(|(key, value)| {
        CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
    });
    let topic = CreatableTopic::default()
        .with_num_partitions(creation.partitions.unwrap_or(-1))
        .with_replication_factor(creation.replicas.unwrap_or(-1))
        .with_configs(configs.collect());
    let (names, mut outcomes) = (names::<TopicName>(&creation.topics)?, Outcomes::default());
    let slice_length = (PARTITIONS_A_REQUEST / creation.partitions.unwrap_or(5) as usize).max(1);
    let bar = progress::bar_if_long("creating", names.len(), slice_length);
    for slice in names.chunks(slice_length) {
        let topics = slice.iter().map(|name| topic.clone().with_name(name.clone()));
        let request =
            CreateTopicsRequest::default().with_topics(topics.collect()).with_timeout_ms(TIMEOUT_MS);
        let Some(reply) = outcomes.unless_broken(cluster.ask_controller(&request).await) else { break };
        for result in reply.topics {
            let action = || format!("create the topic {:?}", result.name.as_str());
            let outcome = match result.error_code {
                code if creation.if_not_exists && code == TopicAlreadyExists.code() => Ok("exists"),
                code => ClientError::check(code, result.error_message.as_ref(), action).map(|()| "created"),
            };
            outcomes.note(&result.name, outcome);
        }
        bar.inc(slice.len() as u64);
    }
    drop(bar);
    outcomes.finish(&["topic", "outcome"], is_json)
}

pub async fn delete(
    cluster: &mut Cluster,
    topics: &[String],
    if_exists: bool,
    is_json: bool,
) -> Result<(), Failure> {
    let (names, mut outcomes) = (names::<TopicName>(topics)?, Outcomes::default());
    let bar = progress::bar_if_long("deleting", names.len(), DELETIONS_A_REQUEST);
    for slice in names.chunks(DELETIONS_A_REQUEST) {
        let results =
            cluster.persist(async |cluster| cluster.ask_to_delete(slice.iter().cloned()).await).await;
        let Some(results) = outcomes.unless_broken(results) else { break };
        for (name, outcome) in results {
            let outcome = match outcome {
                Err(ClientError::Refused { error: UnknownTopicOrPartition, .. }) if if_exists => Ok("absent"),
                outcome => outcome.map(|()| "deleted"),
            };
            outcomes.note(&name, outcome);
        }
        bar.inc(slice.len() as u64);
    }
    drop(bar);
    outcomes.finish(&["topic", "outcome"], is_json)
}
