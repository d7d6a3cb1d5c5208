//! The requests of share groups.

mod acknowledgements;
mod alter_share_group_offsets;
mod decoding;
mod delete_share_group_offsets;
mod describe_share_group_offsets;
mod encoder;
mod rights;
mod share_acknowledge;
mod share_fetch;
mod share_group_describe;
mod share_group_heartbeat;

use self::decoding::{DescribeShareGroupOffsetsRequest, ShareAcknowledgeRequest, ShareFetchRequest};

super::apis::apis! {
    share_fetch: ShareFetch, ShareFetchRequest, custom, Appends, Leader;
    share_acknowledge: ShareAcknowledge, ShareAcknowledgeRequest, custom, Appends, Leader;
    share_group_heartbeat: ShareGroupHeartbeat, ShareGroupHeartbeatRequest, immediate, Appends, GroupCoordinator;
    share_group_describe: ShareGroupDescribe, ShareGroupDescribeRequest, custom, Reads, GroupCoordinator;
    describe_share_group_offsets: DescribeShareGroupOffsets, DescribeShareGroupOffsetsRequest, custom, Reads, GroupCoordinator;
    alter_share_group_offsets: AlterShareGroupOffsets, AlterShareGroupOffsetsRequest, waiting, Appends, GroupCoordinator;
    delete_share_group_offsets: DeleteShareGroupOffsets, DeleteShareGroupOffsetsRequest, waiting, Appends, GroupCoordinator;
}
