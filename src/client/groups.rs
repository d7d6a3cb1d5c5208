//! Groups of every kind: who is in them, and where they stand.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use foldhash::HashSet;
use kafka_protocol::ResponseError::{self, GroupIdNotFound, UnsupportedVersion};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};

use super::cluster::{address_of, addresses};
use super::{ClientError, Cluster, Partition};
use crate::decode::decode;

/// The last version that names one key.
const FIND_COORDINATOR_VERSION: i16 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GroupKind {
    Classic,
    Consumer,
    Share,
}

pub struct Group {
    pub kind: GroupKind,
    pub state: StrBytes,
    pub assignor: StrBytes,
    pub members: Vec<Member>,
}

pub struct Member {
    pub id: StrBytes,
    pub client_id: StrBytes,
    pub host: StrBytes,
    pub partitions: Vec<Partition>,
}

fn partitions_of(topics: impl IntoIterator<Item = (TopicName, Vec<i32>)>) -> Vec<Partition> {
    let of_topic = |(topic, all): (TopicName, Vec<i32>)| {
        all.into_iter().map(move |index| Partition { topic: topic.clone(), index })
    };
    topics.into_iter().flat_map(of_topic).collect()
}

/// Later versions only add fields at the end. Members that are no consumers have assignments of their own kinds.
fn classic_assignment(mut bytes: Bytes) -> Option<Vec<Partition>> {
    bytes.try_get_i16().ok()?;
    let assignment: ConsumerProtocolAssignment = decode(&mut bytes, 0, false).ok()?;
    Some(partitions_of(assignment.assigned_partitions.into_iter().map(|it| (it.topic, it.partitions))))
}

/// Whether a reply is about a group of the kind that was asked for.
fn is_found(id: &GroupId, code: i16, message: Option<&StrBytes>) -> Result<bool, ClientError> {
    if matches!(ResponseError::try_from_code(code), Some(GroupIdNotFound | UnsupportedVersion)) {
        return Ok(false);
    }
    ClientError::check(code, message, || format!("describe the group {:?}", id.as_str())).map(|()| true)
}

impl Cluster {
    /// Sends a request in its newest version up to `max_version`.
    pub(super) async fn ask_coordinator<R: Request>(
        &mut self,
        group: &GroupId,
        (request, max_version): (&R, i16),
    ) -> Result<R::Response, ClientError> {
        let address = self.coordinator(group).await?;
        self.broker(&address).await?.call_up_to(max_version, request).await
    }

    async fn coordinator(&mut self, group: &GroupId) -> Result<Arc<str>, ClientError> {
        if let Some(address) = self.coordinators.get(group) {
            return Ok(address.clone());
        }
        // An advertised address is checked against the cluster's id.
        if self.id.is_none() {
            self.metadata(Some(&[])).await?;
        }
        let find = FindCoordinatorRequest::default().with_key(group.0.clone());
        let found = self.any().await?.call_up_to(FIND_COORDINATOR_VERSION, &find).await?;
        let action = || format!("find the coordinator of {:?}", group.as_str());
        ClientError::check(
            found.error_code,
            found.error_message.as_ref().filter(|it| !it.is_empty()),
            action,
        )?;
        let address = address_of(&found.host, found.port);
        self.coordinators.insert(group.clone(), address.clone());
        Ok(address)
    }

    /// Each broker lists its own.
    pub async fn list_groups(&mut self) -> Result<Vec<ListedGroup>, ClientError> {
        self.persist(async |cluster| {
            let mut groups = BTreeMap::new();
            for address in addresses(&cluster.metadata(Some(&[])).await?).values() {
                let reply = cluster.broker(address).await?.call(&ListGroupsRequest::default()).await?;
                ClientError::check(reply.error_code, None, || "list the groups".into())?;
                groups.extend(reply.groups.into_iter().map(|it| (it.group_id.clone(), it)));
            }
            Ok(groups.into_values().collect())
        })
        .await
    }

    /// `None` if there is no such group.
    pub async fn describe_group(&mut self, id: &GroupId) -> Result<Option<Group>, ClientError> {
        for kind in [GroupKind::Consumer, GroupKind::Classic, GroupKind::Share] {
            match self.persist(async |cluster| cluster.describe_as(kind, id).await).await {
                Ok(None) | Err(ClientError::Unsupported { .. }) => {}
                outcome => return outcome,
            }
        }
        Ok(None)
    }

    async fn describe_as(&mut self, kind: GroupKind, id: &GroupId) -> Result<Option<Group>, ClientError> {
        /// The replies for the two newer kinds have the same fields, in types of their own.
        macro_rules! describe {
            ($request:ident) => {{
                let request = $request::default().with_group_ids(vec![id.clone()]);
                let Some(group) = self.ask_coordinator(id, (&request, i16::MAX)).await?.groups.pop() else {
                    return Ok(None);
                };
                let members = group.members.into_iter().map(|it| {
                    let topics =
                        it.assignment.topic_partitions.into_iter().map(|it| (it.topic_name, it.partitions));
                    Member {
                        id: it.member_id,
                        client_id: it.client_id,
                        host: it.client_host,
                        partitions: partitions_of(topics),
                    }
                });
                let found = Group {
                    kind,
                    state: group.group_state,
                    assignor: group.assignor_name,
                    members: members.collect(),
                };
                Ok(is_found(id, group.error_code, group.error_message.as_ref())?.then_some(found))
            }};
        }
        match kind {
            GroupKind::Consumer => describe!(ConsumerGroupDescribeRequest),
            GroupKind::Share => describe!(ShareGroupDescribeRequest),
            GroupKind::Classic => {
                let request = DescribeGroupsRequest::default().with_groups(vec![id.clone()]);
                let Some(group) = self.ask_coordinator(id, (&request, i16::MAX)).await?.groups.pop() else {
                    return Ok(None);
                };
                let has_consumers = *group.protocol_type == *"consumer";
                let members = group.members.into_iter().map(|it| {
                    let partitions = classic_assignment(it.member_assignment)
                        .filter(|_| has_consumers)
                        .unwrap_or_default();
                    Member { id: it.member_id, client_id: it.client_id, host: it.client_host, partitions }
                });
                let is_found = is_found(id, group.error_code, group.error_message.as_ref())?
                    && *group.group_state != *"Dead";
                Ok(is_found.then(|| Group {
                    kind,
                    state: group.group_state,
                    assignor: group.protocol_data,
                    members: members.collect(),
                }))
            }
        }
    }

    /// Sends each coordinator one request, which takes one sync, and adds the groups that went to `deleted`.
    /// [`Cluster::delete_group`] is for the others: it waits for a refusal to pass, or reports it.
    pub async fn delete_together(
        &mut self,
        ids: &[GroupId],
        deleted: &mut HashSet<GroupId>,
    ) -> Result<(), ClientError> {
        self.persist(async |cluster| {
            let mut requests = BTreeMap::<_, DeleteGroupsRequest>::new();
            for id in ids.iter().filter(|id| !deleted.contains(*id)) {
                match cluster.coordinator(id).await {
                    Ok(address) => requests.entry(address).or_default().groups_names.push(id.clone()),
                    Err(ClientError::Refused { .. }) => {}
                    Err(failure) => return Err(failure),
                }
            }
            for (address, request) in requests {
                let results = cluster.broker(&address).await?.call(&request).await?.results;
                deleted.extend(results.into_iter().filter(|it| it.error_code == 0).map(|it| it.group_id));
            }
            Ok(())
        })
        .await
    }

    pub async fn delete_group(&mut self, id: &GroupId) -> Result<(), ClientError> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![id.clone()]);
        self.persist(async |cluster| {
            let results = cluster.ask_coordinator(id, (&request, i16::MAX)).await?.results;
            let action = || format!("delete the group {:?}", id.as_str());
            results.iter().try_for_each(|it| ClientError::check(it.error_code, None, action))
        })
        .await
    }
}
