//! Listing topics, and describing one.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{BrokerId, DescribeConfigsRequest, TopicName};
use regex::Regex;

use crate::cli::Failure;
use crate::cli::table::{Sheet, Table, row};
use crate::cli::target::text;
use crate::client::{ClientError, Cluster, Isolation, Partition};
use crate::progress;
use crate::settings::Source;

pub(super) const TOPIC_RESOURCE: i8 = 2;

pub async fn list(
    cluster: &mut Cluster,
    pattern: Option<Regex>,
    has_internal: bool,
) -> Result<Table, Failure> {
    let _waiting = progress::spinner("listing");
    let mut topics = cluster.metadata(None).await?.topics;
    topics.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    let rows = topics.iter().filter(|it| has_internal || !it.is_internal).filter_map(|topic| {
        let name =
            topic.name.as_deref().filter(|name| pattern.as_ref().is_none_or(|it| it.is_match(name)))?;
        let replicas = topic.partitions.iter().map(|it| it.replica_nodes.len()).min();
        Some(row![name.as_str(), topic.partitions.len(), replicas])
    });
    Ok(Table::new(&["topic", "partitions", "replicas"], rows))
}

pub async fn describe(cluster: &mut Cluster, name: &str, has_defaults: bool) -> Result<Sheet, Failure> {
    let names = [text::<TopicName>(name)];
    cluster.partitions(&names).await?;
    let mut metadata = cluster.persist(async |cluster| cluster.metadata(Some(&names)).await).await?;
    let mut topic = metadata.topics.pop().unwrap_or_default();
    topic.partitions.sort_unstable_by_key(|it| it.partition_index);
    let led = topic.partitions.iter().filter(|it| it.leader_id >= 0.into());
    let led: Vec<_> =
        led.map(|it| Partition { topic: names[0].clone(), index: it.partition_index }).collect();
    let mut bounds = cluster.bounds(&led, Isolation::Uncommitted).await?.into_iter();
    let ids = |nodes: &[BrokerId]| Vec::from_iter(nodes.iter().map(|it| it.0));
    let rows = topic.partitions.iter().map(|it| {
        let leader = Some(it.leader_id.0).filter(|id| *id >= 0);
        let (start, end) = leader.and_then(|_| bounds.next()).map(|it| (it.start, it.end)).unzip();
        row![
            it.partition_index,
            leader,
            it.leader_epoch,
            ids(&it.replica_nodes),
            ids(&it.isr_nodes),
            start,
            end
        ]
    });
    let partitions =
        Table::new(&["partition", "leader", "epoch", "replicas", "in_sync", "start", "end"], rows);
    Ok(Sheet::default()
        .fact("topic", name)
        .fact("id", URL_SAFE_NO_PAD.encode(topic.topic_id))
        .table("configs", configs(cluster, name, has_defaults).await?)
        .table("partitions", partitions))
}

async fn configs(cluster: &mut Cluster, name: &str, has_defaults: bool) -> Result<Table, Failure> {
    let resource =
        DescribeConfigsResource::default().with_resource_type(TOPIC_RESOURCE).with_resource_name(text(name));
    let request =
        DescribeConfigsRequest::default().with_resources(vec![resource.with_configuration_keys(None)]);
    let mut result = cluster.any().await?.call(&request).await?.results.pop().unwrap_or_default();
    match ClientError::check(result.error_code, result.error_message.as_ref(), || {
        format!("read the configs of {name:?}")
    }) {
        Err(ClientError::Refused { error: ResponseError::TopicAuthorizationFailed, .. }) if !has_defaults => {
            tracing::warn!("its configs are left out, for want of the right DescribeConfigs");
        }
        outcome => outcome?,
    }
    result.configs.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    let rows =
        result.configs.iter().filter(|it| has_defaults || it.config_source == Source::Topic as i8).map(
            |it| {
                let source = match it.config_source {
                    code if code == Source::Topic as i8 => "topic",
                    code if code == Source::Default as i8 => "default",
                    _ => "broker",
                };
                row![it.name.as_str(), it.value.as_deref(), source]
            },
        );
    Ok(Table::new(&["config", "value", "source"], rows))
}
