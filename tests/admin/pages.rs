//! DescribeTopicPartitions.

use kafka_protocol::messages::DescribeTopicPartitionsRequest;
use kafka_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};

use crate::harness::{Broker, Client, topic_name};

/// Follows the cursor to the end. A page is its partitions as `topic-index` and its errors as `topic!code`.
fn pages(client: &mut Client, names: &[&str], limit: i32) -> Vec<String> {
    let topics = names.iter().map(|name| TopicRequest::default().with_name(topic_name(name)));
    let mut request = DescribeTopicPartitionsRequest::default()
        .with_topics(topics.collect())
        .with_response_partition_limit(limit);
    let mut pages = Vec::new();
    loop {
        let response = client.call(0, &request);
        let mut words = Vec::new();
        for topic in &response.topics {
            let name = topic.name.as_ref().unwrap().as_str();
            words.extend((topic.error_code != 0).then(|| format!("{name}!{}", topic.error_code)));
            words.extend(topic.partitions.iter().map(|it| format!("{name}-{}", it.partition_index)));
        }
        pages.push(words.join(" "));
        let Some(next) = response.next_cursor else { return pages };
        request.cursor = Some(
            Cursor::default().with_topic_name(next.topic_name).with_partition_index(next.partition_index),
        );
    }
}

#[test]
fn pages_hold_every_partition_once_in_the_order_of_names() {
    let broker = Broker::start_with(&["max.request.partition.size.limit=4"]);
    let client = &mut broker.connect();
    for (name, partitions) in [("c", 1), ("gone", 1), ("a", 3), ("b", 3)] {
        client.create_topic(name, partitions);
    }
    client.delete_topic("gone");
    assert_eq!(pages(client, &[], 2), ["a-0 a-1", "a-2 b-0", "b-1 b-2", "c-0"]);
    assert_eq!(pages(client, &[], i32::MAX), ["a-0 a-1 a-2 b-0", "b-1 b-2 c-0"]);
    assert_eq!(pages(client, &["gone", "c", "a", "a", "b ad"], 3), ["a-0 a-1 a-2", "b ad!17 c-0 gone!3"]);
    assert_eq!(pages(client, &["a"], -1), ["a-0", "a-1", "a-2"]);
}
