//! DescribeCluster. A lone broker is the whole cluster, and its own controller.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{BrokerId, DescribeClusterRequest, DescribeClusterResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 2 };
pub const CHECK: Check = Check(&[(Describe, Kind::Cluster)]);

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

pub fn handle(call: &Call, request: DescribeClusterRequest) -> Pending<DescribeClusterResponse> {
    let refuse = |error: ResponseError| {
        let message = StrBytes::from_static_str("This address is a broker's endpoint.");
        DescribeClusterResponse::default().with_error_code(error.code()).with_error_message(Some(message))
    };
    Pending::now(match request.endpoint_type {
        BROKER_ENDPOINT => describe(call, &request),
        CONTROLLER_ENDPOINT => refuse(ResponseError::MismatchedEndpointType),
        _ => refuse(ResponseError::UnsupportedEndpointType),
    })
}

fn describe(call: &Call, request: &DescribeClusterRequest) -> DescribeClusterResponse {
    let settings = &call.broker().settings;
    let node = DescribeClusterBroker::default()
        .with_broker_id(BrokerId(settings.node_id))
        .with_host(call.client.advertised_host.clone())
        .with_port(call.client.advertised_port.into())
        .with_rack(settings.rack.clone().map(StrBytes::from_string));
    let mut response = DescribeClusterResponse::default()
        .with_cluster_id(call.broker().cluster_id().to_owned().into())
        .with_controller_id(node.broker_id)
        .with_brokers(vec![node]);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(call);
    }
    response
}

/// What the client may do to the cluster, if it may know.
pub fn cluster_operations(call: &Call) -> i32 {
    if call.may(Describe, Resource::Cluster) {
        call.client.rights().operations_on(Resource::Cluster)
    } else {
        0
    }
}
