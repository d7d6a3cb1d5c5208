//! Creating and deleting topics. The controller is asked again about those that it refused in passing.

use foldhash::HashSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{CreateTopicsRequest, TopicName};

use super::patience::Patience;
use crate::client::{ClientError, Cluster, TIMEOUT_MS};

const FIRST_WITH_DEFAULT_REPLICATION: i16 = 4;

/// Creates topics with the cluster's default replication factor and configs.
///
/// Whatever the outcome, `made` gains the names of those that this call has made or may have made.
pub async fn create_topics(
    cluster: &mut Cluster,
    names: &[TopicName],
    partitions: i32,
    made: &mut HashSet<TopicName>,
) -> Result<(), ClientError> {
    let (mut pending, mut patience) = (names.iter().cloned().collect(), Patience::default());
    while let Err(failure) = try_create(cluster, &mut pending, partitions, made).await {
        patience.outlast(failure).await?;
    }
    Ok(())
}

async fn try_create(
    cluster: &mut Cluster,
    pending: &mut HashSet<TopicName>,
    partitions: i32,
    made: &mut HashSet<TopicName>,
) -> Result<(), ClientError> {
    let controller = cluster.controller().await?;
    let has_default = controller.requests.version::<CreateTopicsRequest>()? >= FIRST_WITH_DEFAULT_REPLICATION;
    let topic = CreatableTopic::default()
        .with_num_partitions(partitions)
        .with_replication_factor(if has_default { -1 } else { 1 });
    let topics = pending.iter().map(|name| topic.clone().with_name(name.clone())).collect();
    let request = CreateTopicsRequest::default().with_topics(topics).with_timeout_ms(TIMEOUT_MS);
    // If no reply comes, any of them may exist.
    made.extend(pending.iter().cloned());
    let mut outcome = Ok(());
    for result in controller.call(&request).await?.topics {
        if !pending.contains(&result.name) {
            return Err(controller.replies.bad("it names a topic that was not asked for"));
        }
        // A creation that has timed out goes on.
        if [0, ResponseError::RequestTimedOut.code()].contains(&result.error_code) {
            pending.remove(&result.name);
        } else {
            made.remove(&result.name);
            let action = || format!("create the topic {:?}", result.name.as_str());
            outcome =
                outcome.and(ClientError::check(result.error_code, result.error_message.as_ref(), action));
        }
    }
    outcome.and_then(|()| {
        if pending.is_empty() { Ok(()) } else { Err(controller.replies.bad("it lacks a topic")) }
    })
}

/// A topic that does not exist counts as deleted.
pub async fn delete_topics(cluster: &mut Cluster, names: &[TopicName]) -> Result<(), ClientError> {
    let (mut pending, mut patience) = (names.iter().cloned().collect(), Patience::default());
    while let Err(failure) = try_delete(cluster, &mut pending).await {
        patience.outlast(failure).await?;
    }
    Ok(())
}

async fn try_delete(cluster: &mut Cluster, pending: &mut HashSet<TopicName>) -> Result<(), ClientError> {
    let mut outcome = Ok(());
    for (name, result) in cluster.ask_to_delete(pending.iter().cloned()).await? {
        match result {
            Ok(()) | Err(ClientError::Refused { error: ResponseError::UnknownTopicOrPartition, .. }) => {
                pending.remove(&name);
            }
            failure => outcome = outcome.and(failure),
        }
    }
    outcome
}
