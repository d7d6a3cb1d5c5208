//! Finding the brokers of a cluster, and keeping connections to them through a change of leader.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use kafka_protocol::ResponseError::{self, UnknownTopicId, UnknownTopicOrPartition};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{BrokerId, GroupId, MetadataRequest, MetadataResponse, TopicName};
use kafka_protocol::protocol::{Request, StrBytes};
use tokio::time::{Instant, sleep};

use super::leaders::Leaders;
use super::{ClientError, Connection, Connector};

/// Many times what a failover takes.
const FAILOVER: Duration = Duration::from_secs(30);
/// A cluster goes on naming a dead broker for about this long.
const OBITUARY: Duration = Duration::from_secs(10);
/// One node may know of a new topic a moment after another.
const PROPAGATION: Duration = Duration::from_secs(1);
/// A busy Kafka takes seconds to create a topic, and answers meanwhile as one does that never will.
const CREATION: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct Cluster {
    pub connector: Arc<Connector>,
    /// Those that were given, and then those that the cluster has named.
    servers: Vec<String>,
    given_servers: usize,
    /// With its address.
    bootstrap: Option<(String, Connection)>,
    /// By address.
    connections: HashMap<Arc<str>, Connection>,
    pub(super) topics: HashMap<TopicName, Arc<Leaders>>,
    pub(super) coordinators: HashMap<GroupId, Arc<str>>,
    pub(super) id: Option<StrBytes>,
}

impl Cluster {
    /// Tries a list of `HOST:PORT` with commas, in order, and gives the last one's error if none answers.
    pub async fn connect(connector: Arc<Connector>, bootstrap_servers: &str) -> Result<Cluster, ClientError> {
        let servers: Vec<_> = bootstrap_servers.split(',').map(str::to_owned).collect();
        let (given_servers, (connections, topics, coordinators)) = (servers.len(), Default::default());
        let mut cluster = Cluster {
            connector,
            servers,
            given_servers,
            bootstrap: None,
            connections,
            topics,
            coordinators,
            id: None,
        };
        cluster.any().await?;
        Ok(cluster)
    }

    /// For what every broker answers.
    pub async fn any(&mut self) -> Result<&mut Connection, ClientError> {
        let mut servers = self.servers.iter().peekable();
        while self.bootstrap.is_none() {
            let address = servers.next().expect("a list that is split has an item");
            match Connection::open(&self.connector, address).await {
                Ok(connection) => self.bootstrap = Some((address.clone(), connection)),
                Err(error) if servers.peek().is_none() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(&mut self.bootstrap.as_mut().expect("it was just opened").1)
    }

    /// A connection to an address that the cluster has named. It is kept for the next call.
    pub async fn broker(&mut self, address: &Arc<str>) -> Result<&mut Connection, ClientError> {
        if !self.connections.contains_key(address) {
            let connection = self.open_advertised(address).await?;
            self.connections.insert(address.clone(), connection);
        }
        Ok(self.connections.get_mut(address).expect("it was just opened"))
    }

    async fn open_advertised(&self, address: &str) -> Result<Connection, ClientError> {
        let bootstrap = self.bootstrap.as_ref().map(|(bootstrap, _)| bootstrap).filter(|it| *it != address);
        let Some(bootstrap) = bootstrap else { return Connection::open(&self.connector, address).await };
        let misled = |why| ClientError::Advertised { bootstrap: bootstrap.clone(), why };
        let mut connection =
            Connection::open(&self.connector, address).await.map_err(|it| misled(it.to_string()))?;
        let found =
            connection.call(&metadata_request(Some(&[]))).await.map_err(|it| misled(it.to_string()))?;
        match found.cluster_id == self.id {
            true => Ok(connection),
            false => Err(misled(format!("{address:?} is a broker of another cluster"))),
        }
    }

    pub async fn controller(&mut self) -> Result<&mut Connection, ClientError> {
        let metadata = self.metadata(Some(&[])).await?;
        let absent = || ClientError::refused("find the controller".into(), ResponseError::NotController);
        let address = addresses(&metadata).remove(&metadata.controller_id).ok_or_else(absent)?;
        self.broker(&address).await
    }

    /// The errors within the reply are the caller's to check.
    pub async fn ask_controller<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        self.persist(async |cluster| cluster.controller().await?.call(request).await).await
    }

    /// Of some topics, or else of all. It creates none.
    pub async fn metadata(&mut self, names: Option<&[TopicName]>) -> Result<MetadataResponse, ClientError> {
        self.ask_for_metadata(&metadata_request(names)).await
    }

    /// Has the cluster create a topic that is missing, if its settings allow that.
    pub async fn hint_at(&mut self, name: &TopicName) -> Result<(), ClientError> {
        let request = metadata_request(Some(std::slice::from_ref(name))).with_allow_auto_topic_creation(true);
        let before = self.metadata(Some(std::slice::from_ref(name))).await?;
        if before.topics.iter().any(|it| it.error_code == UnknownTopicOrPartition.code()) {
            let deadline = Instant::now() + CREATION;
            let may_pass =
                |code| ResponseError::try_from_code(code).is_some_and(|error| error.is_retriable());
            while self.ask_for_metadata(&request).await?.topics.iter().any(|it| may_pass(it.error_code))
                && Instant::now() < deadline
            {
                sleep(RETRY_PAUSE).await;
            }
        }
        Ok(())
    }

    async fn ask_for_metadata(&mut self, request: &MetadataRequest) -> Result<MetadataResponse, ClientError> {
        let metadata = self.any().await?.call(request).await?;
        ClientError::check(metadata.error_code, None, || "describe the cluster".into())?;
        self.servers.truncate(self.given_servers);
        self.servers.extend(addresses(&metadata).values().map(ToString::to_string));
        self.id.clone_from(&metadata.cluster_id);
        Ok(metadata)
    }

    /// Tries again for as long as a failure may pass. An attempt must be safe to repeat.
    pub async fn persist<T>(
        &mut self,
        mut attempt: impl AsyncFnMut(&mut Cluster) -> Result<T, ClientError>,
    ) -> Result<T, ClientError> {
        let mut first_failure = None;
        loop {
            let failure = match attempt(self).await {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            if first_failure.get_or_insert_with(Instant::now).elapsed() >= self.patience_with(&failure) {
                return Err(failure);
            }
            self.topics.clear();
            self.coordinators.clear();
            if !matches!(failure, ClientError::Refused { .. }) {
                (self.bootstrap, self.connections) = Default::default();
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    fn patience_with(&self, failure: &ClientError) -> Duration {
        let brokers = self.servers.len() - self.given_servers;
        match failure {
            ClientError::Refused { error: UnknownTopicOrPartition | UnknownTopicId, .. } => {
                if brokers > 1 {
                    PROPAGATION
                } else {
                    Duration::ZERO
                }
            }
            ClientError::Refused { error, .. } if error.is_retriable() => FAILOVER,
            ClientError::Advertised { .. } if brokers > 1 => OBITUARY,
            // Before any answer, it is more likely that the settings are wrong.
            ClientError::Connect { .. } | ClientError::Connection { .. } if brokers > 0 => FAILOVER,
            _ => Duration::ZERO,
        }
    }
}

fn metadata_request(names: Option<&[TopicName]>) -> MetadataRequest {
    let topic = |name: &TopicName| MetadataRequestTopic::default().with_name(Some(name.clone()));
    let topics = names.map(|names| names.iter().map(topic).collect());
    MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(false)
}

pub fn address_of(host: &str, port: i32) -> Arc<str> {
    let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
    if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into()
}

pub(super) fn addresses(metadata: &MetadataResponse) -> HashMap<BrokerId, Arc<str>> {
    metadata.brokers.iter().map(|broker| (broker.node_id, address_of(&broker.host, broker.port))).collect()
}
