//! The requests of consumer groups and their offsets.

mod committing;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod delete_groups;
mod describe_groups;
pub(super) mod fields;
mod heartbeat;
mod join_group;
mod leave_group;
mod list_groups;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod sync_group;
mod txn_offset_commit;

super::apis::apis! {
    offset_commit: OffsetCommit, OffsetCommitRequest, custom, Appends;
    offset_fetch: OffsetFetch, OffsetFetchRequest, custom, Reads;
    txn_offset_commit: TxnOffsetCommit, TxnOffsetCommitRequest, custom, Appends;
    join_group: JoinGroup, JoinGroupRequest, waiting, Appends;
    heartbeat: Heartbeat, HeartbeatRequest, immediate, Reads;
    leave_group: LeaveGroup, LeaveGroupRequest, immediate, Appends;
    sync_group: SyncGroup, SyncGroupRequest, waiting, Appends;
    describe_groups: DescribeGroups, DescribeGroupsRequest, custom, Reads;
    list_groups: ListGroups, ListGroupsRequest, immediate, Reads;
    delete_groups: DeleteGroups, DeleteGroupsRequest, waiting, Appends;
    offset_delete: OffsetDelete, OffsetDeleteRequest, waiting, Appends;
    consumer_group_heartbeat: ConsumerGroupHeartbeat, ConsumerGroupHeartbeatRequest, immediate, Appends;
    consumer_group_describe: ConsumerGroupDescribe, ConsumerGroupDescribeRequest, custom, Reads;
}
