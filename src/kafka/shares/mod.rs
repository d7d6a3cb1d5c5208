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
    share_fetch: ShareFetch, ShareFetchRequest, custom, Appends;
    share_acknowledge: ShareAcknowledge, ShareAcknowledgeRequest, custom, Appends;
    share_group_heartbeat: ShareGroupHeartbeat, ShareGroupHeartbeatRequest, immediate, Appends;
    share_group_describe: ShareGroupDescribe, ShareGroupDescribeRequest, custom, Reads;
    describe_share_group_offsets: DescribeShareGroupOffsets, DescribeShareGroupOffsetsRequest, custom, Reads;
    alter_share_group_offsets: AlterShareGroupOffsets, AlterShareGroupOffsetsRequest, immediate, Appends;
    delete_share_group_offsets: DeleteShareGroupOffsets, DeleteShareGroupOffsetsRequest, immediate, Appends;
}
