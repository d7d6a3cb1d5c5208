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
    metadata: Metadata, MetadataRequest, custom, Urgent;
    describe_cluster: DescribeCluster, DescribeClusterRequest, immediate, Reads;
    create_topics: CreateTopics, CreateTopicsRequest, custom, Appends;
    create_partitions: CreatePartitions, CreatePartitionsRequest, immediate, Appends;
    delete_topics: DeleteTopics, DeleteTopicsRequest, custom, Urgent;
    describe_configs: DescribeConfigs, DescribeConfigsRequest, custom, Reads;
    alter_configs: AlterConfigs, AlterConfigsRequest, custom, Appends;
    incremental_alter_configs: IncrementalAlterConfigs, IncrementalAlterConfigsRequest, custom, Appends;
    delete_records: DeleteRecords, DeleteRecordsRequest, immediate, Appends;
    describe_log_dirs: DescribeLogDirs, DescribeLogDirsRequest, custom, Reads;
    describe_acls: DescribeAcls, DescribeAclsRequest, custom, Reads;
    create_acls: CreateAcls, CreateAclsRequest, custom, Appends;
    delete_acls: DeleteAcls, DeleteAclsRequest, custom, Appends;
    describe_client_quotas: DescribeClientQuotas, DescribeClientQuotasRequest, immediate, Reads;
    alter_client_quotas: AlterClientQuotas, AlterClientQuotasRequest, immediate, Appends;
    describe_topic_partitions: DescribeTopicPartitions, DescribeTopicPartitionsRequest, immediate, Reads;
    list_config_resources: ListConfigResources, ListConfigResourcesRequest, immediate, Reads;
    elect_leaders: ElectLeaders, ElectLeadersRequest, immediate, Reads;
    alter_partition_reassignments: AlterPartitionReassignments, AlterPartitionReassignmentsRequest, immediate, Reads;
    list_partition_reassignments: ListPartitionReassignments, ListPartitionReassignmentsRequest, immediate, Reads;
    describe_quorum: DescribeQuorum, DescribeQuorumRequest, immediate, Reads;
    update_features: UpdateFeatures, UpdateFeaturesRequest, immediate, Reads;
}
