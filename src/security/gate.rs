//! What one listener asks of its clients, kept up to date with its files.

use std::sync::Arc;
use std::time::Duration;

use tokio::io;
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use super::Sasl;
use super::denial_log::DenialLog;
use crate::acl::Principal;
use crate::broker::Broker;
use crate::settings::{BrokerConfig, Security, Settings, Stores, TlsSettings};
use crate::tls::{self, Inputs, TLS_HANDSHAKE, Tls};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// The default lets everyone in.
#[derive(Default)]
pub struct Gate {
    pub listener: String,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    /// For the TLS handshake and the login together.
    pub timeout: Duration,
    pub failure_delay: Duration,
    pub denials: DenialLog,
}

#[derive(Debug, thiserror::Error)]
#[error("listener {listener}: {why}")]
pub struct SetupError {
    listener: String,
    why: String,
}

fn stores(config: &BrokerConfig, listener: &str, tls: &TlsSettings) -> Result<Stores, String> {
    config.stores(listener, tls.client_auth).map_err(|error| error.to_string())
}

impl Gate {
    /// One for each of [`Settings::securities`]. The admin listener shares its lender's, if they speak alike.
    pub fn load_all(settings: &Settings) -> Result<Vec<Arc<Self>>, SetupError> {
        let mut gates: Vec<Arc<Self>> = Vec::new();
        for security in settings.securities() {
            let is_twin =
                |it: &Security| it.listener == security.listener && it.protocol() == security.protocol();
            gates.push(match settings.securities().position(is_twin).and_then(|first| gates.get(first)) {
                Some(twin) => twin.clone(),
                None => Arc::new(Self::load(security, &settings.broker_config)?),
            });
        }
        Ok(gates)
    }

    fn load(security: &Security, config: &BrokerConfig) -> Result<Self, SetupError> {
        let Security { listener, tls, sasl, timeout, failure_delay } = security;
        let refuse = |why| SetupError { listener: listener.clone(), why };
        let tls = tls.as_ref().map(|tls| Tls::load(tls, &stores(config, listener, tls)?));
        Ok(Self {
            listener: listener.clone(),
            tls: tls.transpose().map_err(refuse)?,
            sasl: sasl.as_ref().map(Sasl::load).transpose().map_err(refuse)?,
            timeout: *timeout,
            failure_delay: *failure_delay,
            denials: DenialLog::default(),
        })
    }

    /// Takes up the stores that this config names, if they have changed. Returns whether they had.
    pub fn follow(&self, config: &BrokerConfig) -> Result<bool, SetupError> {
        let Some(tls) = &self.tls else { return Ok(false) };
        let reloaded = tls.reload(stores(config, &self.listener, &tls.settings));
        reloaded.map_err(|why| SetupError { listener: self.listener.clone(), why })
    }

    /// Looks for changed files for as long as the runtime lasts.
    pub async fn watch(gates: Vec<Arc<Self>>, broker: Arc<Broker>) {
        while gates.iter().any(|gate| gate.tls.is_some() || gate.sasl.as_ref().is_some_and(Sasl::has_key_set))
        {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let config = broker.settle(broker.read_catalog(|catalog| catalog.broker_config().clone())).await;
            let gates = gates.clone();
            Broker::off_runtime(move || {
                for gate in gates {
                    gate.report("TLS files", gate.follow(&config).map_err(|error| error.why));
                    gate.report("token keys", gate.sasl.as_ref().map_or(Ok(false), Sasl::reload));
                }
            })
            .await;
        }
    }

    fn report(&self, what: &str, reloaded: Result<bool, String>) {
        match reloaded {
            Ok(false) => {}
            Ok(true) => tracing::info!(listener = %self.listener, "reloaded the {what}"),
            Err(why) => tracing::warn!(listener = %self.listener, "keeping the old {what}: {why}"),
        }
    }

    /// A refusal that the operator should hear of has the kind `PermissionDenied`.
    pub async fn shake_hands(
        &self,
        tls: &Tls,
        stream: TcpStream,
    ) -> io::Result<(TlsStream<TcpStream>, Principal)> {
        let refuse = |why: String| io::Error::new(io::ErrorKind::PermissionDenied, why);
        let mut first = [0];
        if stream.peek(&mut first).await? > 0 && first != [TLS_HANDSHAKE] {
            let protocol = if self.sasl.is_some() { "SASL_SSL" } else { "SSL" };
            return Err(refuse(format!(
                "it does not speak TLS; it needs security.protocol={protocol}, or https"
            )));
        }
        let stream = tls.acceptor().accept(stream).await.map_err(|error| {
            Tls::explain(&error).map_or(error, |why| refuse(format!("the TLS handshake failed: {why}")))
        })?;
        // With SASL it is the login that names the user.
        let principal =
            if self.sasl.is_some() { Ok(Principal::anonymous()) } else { tls.principal(stream.get_ref().1) };
        Ok((stream, principal.map_err(refuse)?))
    }
}

/// Whether the listeners could work with the stores that a config names. Those that `unchanged` names too are not read.
pub fn check_stores(
    settings: &Settings,
    config: &BrokerConfig,
    unchanged: Option<&BrokerConfig>,
) -> Result<(), SetupError> {
    for Security { listener, tls, .. } in settings.securities() {
        let Some(tls) = tls else { continue };
        let named = stores(config, listener, tls);
        if unchanged.is_none_or(|old| stores(old, listener, tls) != named) {
            let configured = named.and_then(|it| tls::configure_again(tls, &Inputs::read(&it)?));
            configured.map_err(|why| SetupError { listener: listener.clone(), why })?;
        }
    }
    Ok(())
}
