//! DescribeCluster. A broker that does not serve counts as fenced.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use crate::acl::Operation::Describe;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::kafka::cluster::Address;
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
    let brokers = call.brokers().map(|Address { id, host, port, rack }| {
        let broker = DescribeClusterBroker::default().with_broker_id(id).with_host(host).with_port(port);
        broker.with_rack(rack).with_is_fenced(!call.routing.is_serving(id.0))
    });
    let mut response = DescribeClusterResponse::default()
        .with_cluster_id(call.broker().cluster_id().to_owned().into())
        .with_controller_id(call.controller())
        .with_brokers(brokers.filter(|it| !it.is_fenced || request.include_fenced_brokers).collect());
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
