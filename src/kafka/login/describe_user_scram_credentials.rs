//! DescribeUserScramCredentials: which mechanisms users have a password for. It tells nothing of the passwords.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use crate::acl::{Kind, Operation, Resource};
use crate::broker::Pending;
use crate::catalog::ScramUsers;
use crate::kafka::{Call, Check};
use crate::scram::Hash;

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };
pub const CHECK: Check = Check(&[(Operation::Describe, Kind::Cluster)]);

pub fn handle(
    call: &Call,
    request: DescribeUserScramCredentialsRequest,
) -> Pending<DescribeUserScramCredentialsResponse> {
    let (response, asked) =
        (DescribeUserScramCredentialsResponse::default(), request.users.unwrap_or_default());
    if let Err(error) = call.require(Operation::Describe, Resource::Cluster) {
        let results = asked.iter().map(|_| refusal(StrBytes::default(), error, None)).collect();
        return Pending::now(response.with_error_code(error.code()).with_results(results));
    }
    let mut mentions = IndexMap::<StrBytes, usize, RandomState>::default();
    asked.into_iter().for_each(|user| *mentions.entry(user.name).or_default() += 1);
    call.broker().read_catalog(|catalog| catalog.scram_users().clone()).map(|users| {
        if mentions.is_empty() {
            mentions.extend(users.names().map(|name| (name.to_owned().into(), 1)));
        }
        response
            .with_results(mentions.into_iter().map(|(name, count)| describe(&users, name, count)).collect())
    })
}

fn describe(users: &ScramUsers, name: StrBytes, mentions: usize) -> DescribeUserScramCredentialsResult {
    let found = Hash::ALL.into_iter().filter_map(|hash| {
        let iterations = users.get(hash, &name)?.iterations.cast_signed();
        Some(CredentialInfo::default().with_mechanism(hash as i8).with_iterations(iterations))
    });
    match Vec::from_iter(found) {
        _ if mentions > 1 => refusal(
            name,
            ResponseError::DuplicateResource,
            Some("The request names this user more than once."),
        ),
        found if found.is_empty() => {
            refusal(name, ResponseError::ResourceNotFound, Some("The user has no SCRAM credential."))
        }
        found => DescribeUserScramCredentialsResult::default().with_user(name).with_credential_infos(found),
    }
}

fn refusal(
    name: StrBytes,
    error: ResponseError,
    message: Option<&'static str>,
) -> DescribeUserScramCredentialsResult {
    let result = DescribeUserScramCredentialsResult::default().with_user(name).with_error_code(error.code());
    result.with_error_message(message.map(StrBytes::from_static_str))
}
