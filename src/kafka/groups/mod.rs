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
    offset_commit: OffsetCommit, OffsetCommitRequest, custom, Appends, GroupCoordinator;
    offset_fetch: OffsetFetch, OffsetFetchRequest, custom, Reads, GroupCoordinator;
    txn_offset_commit: TxnOffsetCommit, TxnOffsetCommitRequest, custom, Appends, GroupCoordinator;
    join_group: JoinGroup, JoinGroupRequest, waiting, Appends, GroupCoordinator;
    heartbeat: Heartbeat, HeartbeatRequest, immediate, Reads, GroupCoordinator;
    leave_group: LeaveGroup, LeaveGroupRequest, immediate, Appends, GroupCoordinator;
    sync_group: SyncGroup, SyncGroupRequest, waiting, Appends, GroupCoordinator;
    describe_groups: DescribeGroups, DescribeGroupsRequest, custom, Reads, GroupCoordinator;
    list_groups: ListGroups, ListGroupsRequest, immediate, Reads, AnyNode;
    delete_groups: DeleteGroups, DeleteGroupsRequest, waiting, Appends, GroupCoordinator;
    offset_delete: OffsetDelete, OffsetDeleteRequest, waiting, Appends, GroupCoordinator;
    consumer_group_heartbeat: ConsumerGroupHeartbeat, ConsumerGroupHeartbeatRequest, immediate, Appends, GroupCoordinator;
    consumer_group_describe: ConsumerGroupDescribe, ConsumerGroupDescribeRequest, custom, Reads, GroupCoordinator;
}
