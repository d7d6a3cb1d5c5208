//! Logging in by SASL, and the requests that manage SCRAM users.

mod alter_user_scram_credentials;
mod describe_user_scram_credentials;
mod sasl_authenticate;
mod sasl_handshake;
mod session;

pub(super) use self::session::Session;
pub use self::session::{LoginProgress, serve_bare_token};

super::apis::apis! {
    sasl_handshake: SaslHandshake, SaslHandshakeRequest, waiting, Urgent, AnyNode;
    sasl_authenticate: SaslAuthenticate, SaslAuthenticateRequest, waiting, Urgent, AnyNode;
    describe_user_scram_credentials: DescribeUserScramCredentials, DescribeUserScramCredentialsRequest, immediate, Reads, AnyNode;
    alter_user_scram_credentials: AlterUserScramCredentials, AlterUserScramCredentialsRequest, immediate, Appends, FirstMaster;
}
