//! ApiVersions: which requests this broker serves, and at which feature levels.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use super::apis;
use super::reply::encode;
use super::{Call, Check, Reply, Violation};
use crate::broker::Pending;
use crate::catalog::FEATURES;
use crate::store::Position;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 4 };
pub const CHECK: Check = Check::NONE;

fn advertise(key: i16, versions: VersionRange) -> ApiVersion {
    // librdkafka before 2.11.1 compresses only if Produce starts at 0. Kafka tells the same untruth.
    let min = if key == ApiKey::Produce as i16 { 0 } else { versions.min };
    ApiVersion::default().with_api_key(key).with_min_version(min).with_max_version(versions.max)
}

/// Letters and digits, with dots and dashes allowed inside.
fn is_software_word(word: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    word.starts_with(is_plain)
        && word.ends_with(is_plain)
        && word.chars().all(|it| is_plain(it) || ".-".contains(it))
}

pub fn handle(call: &Call, request: ApiVersionsRequest) -> Pending<ApiVersionsResponse> {
    let mut response = ApiVersionsResponse::default();
    if call.version >= 3
        && !(is_software_word(&request.client_software_name)
            && is_software_word(&request.client_software_version))
    {
        response.error_code = ResponseError::InvalidRequest.code();
    } else {
        response.api_keys = apis::all().map(|api| advertise(api.key, api.versions)).collect();
        response.api_keys.sort_by_key(|api| api.api_key);
        if call.version >= 3 {
            add_features(call, &mut response);
        }
    }
    Pending::now(response)
}

/// librdkafka before 2.2.0 skips tags wrongly, and gets through only if all three are there, as Kafka's are.
fn add_features(call: &Call, response: &mut ApiVersionsResponse) {
    for (name, level) in FEATURES {
        let name = StrBytes::from_static_str(name);
        let supported = SupportedFeatureKey::default().with_name(name.clone());
        response.supported_features.push(supported.with_min_version(level).with_max_version(level));
        let finalized = FinalizedFeatureKey::default().with_name(name);
        response
            .finalized_features
            .push(finalized.with_min_version_level(level).with_max_version_level(level));
    }
    // Java keeps the levels with the highest epoch. They can change only at a start, which raises this one.
    response.finalized_features_epoch = call.broker().store.lock().epoch().0.into();
}

/// Tells a client that is newer than we are which version to ask again with.
pub fn refuse(correlation_id: i32) -> Result<Reply, Violation> {
    let response = ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(vec![advertise(ApiKey::ApiVersions as i16, VERSIONS)]);
    Ok(Reply::After(Position(0), encode(&response, 0, correlation_id)?))
}
