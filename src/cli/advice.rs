//! What to do about a failure of the Kafka client's.

use kafka_protocol::ResponseError::*;

use crate::client::ClientError;

pub(super) fn on(failure: &ClientError) -> Option<&'static str> {
    Some(match failure {
        ClientError::Connect { source, .. } if source.to_string().contains("TLS") => {
            "Check security.protocol and the ssl. keys in --command-config against the broker's listener."
        }
        ClientError::Connect { .. } => {
            "Start a broker with `trunkline serve`, or name one with --bootstrap-server HOST:PORT."
        }
        ClientError::Advertised { .. } => {
            "Set that broker's advertised.listeners to an address that this machine can reach. In a container, that is \
             KAFKA_ADVERTISED_LISTENERS, with the host's name and the published port."
        }
        ClientError::Connection { .. } | ClientError::BadReply { .. } => {
            "If that is a Kafka listener with TLS or SASL, give a client's properties with --command-config FILE."
        }
        ClientError::Unsupported { .. } => return None,
        ClientError::Refused { error, .. } => match error {
            UnknownTopicOrPartition => {
                "`trunkline topic list` shows the topics, and `trunkline topic create` makes one."
            }
            TopicAlreadyExists => "Choose another name, or pass --if-not-exists.",
            InvalidReplicationFactor => "Leave out --replicas.",
            GroupIdNotFound => "`trunkline group list` shows the groups.",
            NonEmptyGroup | UnknownMemberId => {
                "Stop its consumers first. `trunkline group describe` shows them."
            }
            TopicAuthorizationFailed | GroupAuthorizationFailed | ClusterAuthorizationFailed => {
                "Log in as another user with --command-config FILE, or be given the right with `trunkline acl create`."
            }
            SaslAuthenticationFailed => {
                "Check the user and the password in the sasl.jaas.config of --command-config."
            }
            UnsupportedSaslMechanism | IllegalSaslState => {
                "Check security.protocol and sasl.mechanism in --command-config against the broker's listener."
            }
            MessageTooLarge => {
                "Lower --batch-size, or raise the topic's limit with `trunkline topic alter TOPIC -c max.message.bytes=N`."
            }
            NotEnoughReplicas
            | NotEnoughReplicasAfterAppend
            | LeaderNotAvailable
            | CoordinatorNotAvailable
            | RequestTimedOut => "`trunkline cluster status` shows which nodes are missing.",
            _ => return None,
        },
    })
}
