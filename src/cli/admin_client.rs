//! Asking a broker's admin listener.

use std::path::PathBuf;
use std::time::Duration;

use axum::http::{HeaderValue, Method, Request, header};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use super::Failure;
use super::show::printable;
use crate::admin;
use crate::settings::DEFAULT_ADMIN_LISTENER;
use crate::tls::{Connector, Credentials};

/// How long a listener may take to begin its reply. The rest may then take as long as it needs.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_REFUSAL_BYTES: usize = 1 << 20;

/// There was no connection, or it ended before the reply. Trying again may help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Dropped(pub String);

#[derive(clap::Args)]
pub(super) struct AdminArguments {
    /// The broker's admin.listener
    #[arg(long, value_name = "HOST:PORT", env = "TRUNKLINE_ADMIN", default_value = DEFAULT_ADMIN_LISTENER)]
    admin: String,
    /// A Kafka client's properties, with security.protocol and its ssl. and sasl. keys
    #[arg(long, value_name = "FILE", env = "TRUNKLINE_COMMAND_CONFIG")]
    command_config: Option<PathBuf>,
}

impl AdminArguments {
    /// The body of the reply to a path with its query.
    pub async fn get(&self, target: &str) -> Result<Incoming, Failure> {
        self.send(Method::GET, target).await
    }

    pub async fn send(&self, method: Method, target: &str) -> Result<Incoming, Failure> {
        timeout(PATIENCE, self.ask(method, target)).await.unwrap_or_else(|_| {
            let (address, seconds) = (&self.admin, PATIENCE.as_secs());
            Err(format!("{address:?} did not answer in {seconds} s. Is it the broker's admin.listener?")
                .into())
        })
    }

    async fn ask(&self, method: Method, target: &str) -> Result<Incoming, Failure> {
        let (address, connector) = (&self.admin, Connector::load(self.command_config.as_deref())?);
        let mut request = Request::builder().method(method).uri(target);
        request = request.header(header::HOST, address).header(header::TE, "trailers");
        if let Some(credentials) = connector.credentials()? {
            request = request.header(header::AUTHORIZATION, authorization(credentials)?);
        }
        let stream = connector.connect(address).await.map_err(|error| {
            Dropped(format!(
                "cannot connect to {address:?}: {error}. Give the broker's admin.listener with --admin HOST:PORT."
            ))
        })?;
        let stranger = |why: &dyn ToString| {
            let needs = if connector.has_tls() { "wants a certificate" } else { "uses TLS" };
            let why = why.to_string();
            format!(
                "{address:?} is no admin listener of Trunkline's ({why}), or it {needs}. Check --admin and --command-config."
            )
        };
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request =
            request.body(Empty::<Bytes>::new()).map_err(|error| format!("cannot ask for that: {error}"))?;
        let (head, body) =
            sender.send_request(request).await.map_err(|error| Dropped(stranger(&error)))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let refusal =
            Limited::new(body, MAX_REFUSAL_BYTES).collect().await.map_err(|error| stranger(&error))?;
        let failure = serde_json::from_slice::<admin::Failure>(&refusal.to_bytes());
        Err(failure.map_or_else(|_| stranger(&head.status), |failure| printable(&failure.error)).into())
    }
}

fn authorization(credentials: Credentials<'_>) -> Result<HeaderValue, &'static str> {
    let text = match credentials {
        Credentials::Password { user, .. } if user.contains(':') => {
            return Err("HTTP allows no colon in a user's name");
        }
        Credentials::Password { user, password, .. } => {
            format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
        }
        Credentials::Token(token) => format!("Bearer {token}"),
    };
    text.try_into().map_err(|_| "the token's file must hold the token alone")
}
