//! Deleting topics, in either shape of the request.

use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{DeleteTopicsRequest, TopicName};

use super::{ClientError, Cluster, TIMEOUT_MS};

const FIRST_WITH_TOPIC_STATES: i16 = 6;

impl Cluster {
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
