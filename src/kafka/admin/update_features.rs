//! UpdateFeatures. A release supports one level of each feature, so only an update to that level succeeds.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::update_features_response::UpdatableFeatureResult;
use kafka_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};
use kafka_protocol::protocol::VersionRange;

use crate::acl::Operation::Alter;
use crate::acl::{Kind, Resource};
use crate::broker::Pending;
use crate::catalog::{Refusal, feature_level};
use crate::kafka::fields::code_and_message;
use crate::kafka::{Call, Check};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 2 };
pub const CHECK: Check = Check(&[(Alter, Kind::Cluster)]);

const UPGRADE: i8 = 1;
const UNSAFE_DOWNGRADE: i8 = 3;

pub fn handle(call: &Call, request: UpdateFeaturesRequest) -> Pending<UpdateFeaturesResponse> {
    let updates: IndexMap<_, _, RandomState> =
        request.feature_updates.iter().map(|update| (&update.feature, update)).collect();
    let verdict = call.require_telling(Alter, Resource::Cluster);
    // As in Kafka, one refusal fails the whole request.
    let mut response = UpdateFeaturesResponse::default();
    (response.error_code, response.error_message) =
        code_and_message(verdict.and_then(|()| updates.values().copied().try_for_each(check)));
    if response.error_code == 0 && call.version < 2 {
        let result = UpdatableFeatureResult::default().with_error_message(None);
        let names = request.feature_updates.iter().map(|update| update.feature.clone());
        response.results = names.map(|name| result.clone().with_feature(name)).collect();
    }
    Pending::now(response)
}

fn check(update: &FeatureUpdateKey) -> Result<(), Refusal> {
    let (name, wanted) = (update.feature.as_str(), update.max_version_level);
    let why = match feature_level(name) {
        _ if !(UPGRADE..=UNSAFE_DOWNGRADE).contains(&update.upgrade_type) => {
            format!("the upgrade type {} is unknown", update.upgrade_type)
        }
        None => "there is no such feature".to_owned(),
        Some(level) if level != wanted => format!("this release supports only level {level}"),
        Some(_) => return Ok(()),
    };
    let message = format!("The feature {name:?} cannot be set to level {wanted}: {why}.");
    Err(Refusal::new(ResponseError::InvalidUpdateVersion, message))
}
