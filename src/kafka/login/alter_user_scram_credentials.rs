//! AlterUserScramCredentials: sets and deletes passwords. As in Kafka, a request makes one change to a user.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use kafka_protocol::ResponseError::{
    self, DuplicateResource, PolicyViolation, ResourceNotFound, UnacceptableCredential,
    UnsupportedSaslMechanism,
};
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
use kafka_protocol::protocol::{StrBytes, VersionRange};

use crate::acl::{Kind, Operation, Resource};
use crate::broker::Pending;
use crate::catalog::{CatalogRecord, ScramUsers};
use crate::kafka::{Call, Check};
use crate::scram::{Credential, Hash, ITERATIONS};

pub const VERSIONS: VersionRange = VersionRange { min: 0, max: 0 };
pub const CHECK: Check = Check(&[(Operation::Alter, Kind::Cluster)]);

/// Producers wait while the store's lock is held, so a long request takes it several times.
const USERS_PER_UNIT: usize = 1000;
const MAX_CREDENTIALS: usize = 100_000;
const MAX_NAME_BYTES: usize = 1024;
const MAX_SALT_BYTES: usize = 256;

type Fault = (ResponseError, &'static str);
/// Without a credential it is a deletion.
type Change = (Hash, Option<Credential>);

pub fn handle(
    call: &Call,
    request: AlterUserScramCredentialsRequest,
) -> Pending<AlterUserScramCredentialsResponse> {
    let allowed = call.require(Operation::Alter, Resource::Cluster);
    let allowed = allowed.map_err(|error| (error, "Changing users needs the right to Alter the cluster."));
    let deletions = request.deletions.iter().map(|it| (&it.name, it.mechanism, None));
    let upsertions = request.upsertions.iter().map(|it| (&it.name, it.mechanism, Some(it)));
    let mut changes = IndexMap::<&StrBytes, (Result<Change, Fault>, usize), RandomState>::default();
    for (name, mechanism, upsertion) in deletions.chain(upsertions) {
        let first = || (allowed.and_then(|()| check(name, mechanism, upsertion)), 0);
        changes.entry(name).or_insert_with(first).1 += 1;
    }
    let mut response = Pending::now(AlterUserScramCredentialsResponse::default());
    for changes in Vec::from_iter(changes).chunks(USERS_PER_UNIT) {
        let decided = call.broker().change_catalog(|catalog| {
            let (users, mut records) = (catalog.scram_users(), Vec::new());
            let mut room = MAX_CREDENTIALS.saturating_sub(users.count());
            for (name, (change, mentions)) in changes {
                let record =
                    change.clone().and_then(|change| decide(users, &mut room, name, change, *mentions));
                let (error, message) = record.map(|record| records.push(record)).err().unzip();
                let result = AlterUserScramCredentialsResult::default()
                    .with_user((*name).clone())
                    .with_error_code(error.map_or(0, |error| error.code()))
                    .with_error_message(message.map(StrBytes::from_static_str));
                response.value.results.push(result);
            }
            ((), records)
        });
        response.after = decided.after;
    }
    response
}

fn check(name: &str, mechanism: i8, upsertion: Option<&ScramCredentialUpsertion>) -> Result<Change, Fault> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err((UnacceptableCredential, "A user's name must have 1 to 1024 bytes."));
    }
    let hash =
        Hash::from_code(mechanism).ok_or((UnsupportedSaslMechanism, "There is no such SCRAM mechanism."))?;
    let Some(ScramCredentialUpsertion { iterations, salt, salted_password, .. }) = upsertion else {
        return Ok((hash, None));
    };
    let iterations = u32::try_from(*iterations).ok().filter(|count| ITERATIONS.contains(count));
    let iterations = iterations.ok_or((UnacceptableCredential, "There must be 4096 to 16384 iterations."))?;
    if salt.len() > MAX_SALT_BYTES || salted_password.len() != hash.output_bytes() {
        return Err((
            UnacceptableCredential,
            "The salt is over 256 bytes, or the salted password is not one hash long.",
        ));
    }
    Ok((hash, Some(hash.credential(salted_password, salt, iterations))))
}

fn decide(
    users: &ScramUsers,
    room: &mut usize,
    name: &str,
    change: Change,
    mentions: usize,
) -> Result<CatalogRecord, Fault> {
    let (hash, credential) = change;
    match (users.get(hash, name), &credential) {
        (None, None) => return Err((ResourceNotFound, "The user has no credential for this mechanism.")),
        _ if mentions > 1 => return Err((DuplicateResource, "A request may change a user only once.")),
        (None, Some(_)) => {
            *room =
                room.checked_sub(1).ok_or((PolicyViolation, "There may be 100,000 credentials at most."))?
        }
        (Some(_), _) => {}
    }
    Ok(CatalogRecord::Scram { hash, user: name.into(), credential })
}
