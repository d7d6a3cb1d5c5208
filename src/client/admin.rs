//! Creating and deleting topics. The controller is asked again about those that it refused in passing.

use foldhash::HashSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest, TopicName};

use super::{ClientError, Cluster, Patience, TIMEOUT_MS};

const FIRST_WITH_DEFAULT_REPLICATION: i16 = 4;
const FIRST_WITH_TOPIC_STATES: i16 = 6;

impl Cluster {
    /// Creates topics with the cluster's default replication factor and configs.
    ///
    /// Whatever the outcome, `made` gains the names of those that this call has made or may have made.
    pub async fn create_topics(
        &mut self,
        names: &[TopicName],
        partitions: i32,
        made: &mut HashSet<TopicName>,
    ) -> Result<(), ClientError> {
        let (mut pending, mut patience) = (names.iter().cloned().collect(), Patience::default());
        while let Err(failure) = self.try_create(&mut pending, partitions, made).await {
            patience.outlast(failure).await?;
        }
        Ok(())
    }

    async fn try_create(
        &mut self,
        pending: &mut HashSet<TopicName>,
        partitions: i32,
        made: &mut HashSet<TopicName>,
    ) -> Result<(), ClientError> {
        let controller = self.controller().await?;
        let has_default =
            controller.requests.version::<CreateTopicsRequest>()? >= FIRST_WITH_DEFAULT_REPLICATION;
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
    pub async fn delete_topics(&mut self, names: &[TopicName]) -> Result<(), ClientError> {
        let (mut pending, mut patience) = (names.iter().cloned().collect(), Patience::default());
        while let Err(failure) = self.try_delete(&mut pending).await {
            patience.outlast(failure).await?;
        }
        Ok(())
    }

    async fn try_delete(&mut self, pending: &mut HashSet<TopicName>) -> Result<(), ClientError> {
        let mut outcome = Ok(());
        for (name, result) in self.ask_to_delete(pending.iter().cloned()).await? {
            match result {
                Ok(()) | Err(ClientError::Refused { error: ResponseError::UnknownTopicOrPartition, .. }) => {
                    pending.remove(&name);
                }
                failure => outcome = outcome.and(failure),
            }
        }
        outcome
    }

    /// Asks once, and returns what became of each topic.
    pub async fn ask_to_delete(
        &mut self,
        names: impl ExactSizeIterator<Item = TopicName>,
    ) -> Result<Vec<(TopicName, Result<(), ClientError>)>, ClientError> {
        let (controller, count) = (self.controller().await?, names.len());
        let mut request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
        if controller.requests.version::<DeleteTopicsRequest>()? >= FIRST_WITH_TOPIC_STATES {
            request.topics = names.map(|name| DeleteTopicState::default().with_name(Some(name))).collect();
        } else {
            request.topic_names = names.collect();
        }
        let results = controller.call(&request).await?.responses.into_iter().map(|result| {
            let name = result.name.unwrap_or_default();
            let action = || format!("delete the topic {:?}", name.as_str());
            let outcome = ClientError::check(result.error_code, result.error_message.as_ref(), action);
            (name, outcome)
        });
        if results.len() == count {
            Ok(results.collect())
        } else {
            Err(controller.replies.bad("it lacks a topic"))
        }
    }
}
