//! Logging a connection in by SASL.

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kafka_protocol::protocol::StrBytes;

use super::{ClientError, Connection};
use crate::security::ScramClient;
use crate::settings::Mechanism;
use crate::tls::Credentials;

impl Connection {
    pub(super) async fn log_in(&mut self, credentials: Credentials<'_>) -> Result<(), ClientError> {
        match credentials {
            Credentials::Token(token) => {
                self.choose(Mechanism::OAuthBearer).await?;
                // Kafka tells of a bad token in a message, and then waits to hear that it was read.
                if !self.exchange(format!("n,,\x01auth=Bearer {token}\x01\x01")).await?.is_empty() {
                    self.exchange("\x01".into()).await?;
                }
            }
            Credentials::Password { mechanism: mechanism @ Mechanism::Scram(hash), user, password } => {
                self.choose(mechanism).await?;
                let (scram, first) = ScramClient::begin(hash, user);
                let answer = scram.answer(&self.exchange(first).await?, password);
                let (last, signature) =
                    answer.ok_or_else(|| self.replies.bad("its SCRAM challenge is malformed"))?;
                if self.exchange(last).await? != signature {
                    return Err(self.replies.bad("it does not know the password"));
                }
            }
            Credentials::Password { mechanism, user, password } => {
                self.choose(mechanism).await?;
                self.exchange(format!("\0{user}\0{password}")).await?;
            }
        }
        Ok(())
    }

    async fn choose(&mut self, mechanism: Mechanism) -> Result<(), ClientError> {
        let request =
            SaslHandshakeRequest::default().with_mechanism(StrBytes::from_static_str(mechanism.name()));
        let reply = self.call(&request).await?;
        ClientError::check(reply.error_code, None, || format!("log in by {}", mechanism.name()))
    }

    async fn exchange(&mut self, message: String) -> Result<Bytes, ClientError> {
        let reply = self.call(&SaslAuthenticateRequest::default().with_auth_bytes(message.into())).await?;
        ClientError::check(reply.error_code, reply.error_message.as_ref(), || "log in".into())?;
        Ok(reply.auth_bytes)
    }
}
