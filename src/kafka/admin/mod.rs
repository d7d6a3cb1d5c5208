//! The requests about topics, configs and the cluster.

mod acls;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod config_changes;
mod config_resource;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_log_dirs;
mod describe_quorum;
mod describe_topic_partitions;
mod elect_leaders;
mod incremental_alter_configs;
mod list_config_resources;
mod list_partition_reassignments;
mod long_reply;
mod metadata;
mod topic_changes;
mod update_features;

super::apis::apis! {
    metadata: Metadata, MetadataRequest, custom, Urgent, AnyNode;
    describe_cluster: DescribeCluster, DescribeClusterRequest, immediate, Reads, AnyNode;
    create_topics: CreateTopics, CreateTopicsRequest, custom, Appends, FirstMaster;
    create_partitions: CreatePartitions, CreatePartitionsRequest, immediate, Appends, FirstMaster;
    delete_topics: DeleteTopics, DeleteTopicsRequest, custom, Urgent, FirstMaster;
    describe_configs: DescribeConfigs, DescribeConfigsRequest, custom, Reads, AnyNode;
    alter_configs: AlterConfigs, AlterConfigsRequest, custom, Appends, AskedNodeThenFirstMaster;
    incremental_alter_configs: IncrementalAlterConfigs, IncrementalAlterConfigsRequest, custom, Appends, AskedNodeThenFirstMaster;
    delete_records: DeleteRecords, DeleteRecordsRequest, immediate, Appends, Leader;
    describe_log_dirs: DescribeLogDirs, DescribeLogDirsRequest, custom, Reads, AnyNode;
    describe_acls: DescribeAcls, DescribeAclsRequest, custom, Reads, AnyNode;
    create_acls: CreateAcls, CreateAclsRequest, custom, Appends, FirstMaster;
    delete_acls: DeleteAcls, DeleteAclsRequest, custom, Appends, FirstMaster;
    describe_client_quotas: DescribeClientQuotas, DescribeClientQuotasRequest, immediate, Reads, AnyNode;
    alter_client_quotas: AlterClientQuotas, AlterClientQuotasRequest, immediate, Appends, FirstMaster;
    describe_topic_partitions: DescribeTopicPartitions, DescribeTopicPartitionsRequest, immediate, Reads, AnyNode;
    list_config_resources: ListConfigResources, ListConfigResourcesRequest, immediate, Reads, AnyNode;
    elect_leaders: ElectLeaders, ElectLeadersRequest, immediate, Reads, AnyNode;
    alter_partition_reassignments: AlterPartitionReassignments, AlterPartitionReassignmentsRequest, immediate, Reads, AnyNode;
    list_partition_reassignments: ListPartitionReassignments, ListPartitionReassignmentsRequest, immediate, Reads, AnyNode;
    describe_quorum: DescribeQuorum, DescribeQuorumRequest, immediate, Reads, FirstMaster;
    update_features: UpdateFeatures, UpdateFeaturesRequest, immediate, Reads, AnyNode;
}
