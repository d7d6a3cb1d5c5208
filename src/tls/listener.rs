//! One listener's TLS: its certificate, whom it trusts, and the user that a client's certificate stands for.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, ServerConnection};
use tokio_rustls::TlsAcceptor;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::pem::Store;
use super::subject;
use super::watched::Watched;
use crate::acl::Principal;
use crate::settings::{ClientAuth, Stores, TlsSettings};

/// The first byte that a TLS client sends.
pub const TLS_HANDSHAKE: u8 = 0x16;

pub struct Tls {
    pub settings: TlsSettings,
    config: Watched<Inputs, ServerConfig>,
}

#[derive(PartialEq)]
pub struct Inputs {
    pub(super) keys: Option<Store>,
    pub(super) trust: Option<Store>,
}

impl Inputs {
    pub fn read(stores: &Stores) -> Result<Self, String> {
        let read = |source: &Option<_>, is_keystore| {
            source.as_ref().map(|it| Store::read(it, is_keystore)).transpose()
        };
        Ok(Self { keys: read(&stores.keys, true)?, trust: read(&stores.trust, false)? })
    }

    fn keystore(&self) -> &Store {
        self.keys.as_ref().expect("a listener's settings name a keystore")
    }

    pub fn check_expiry(&self) -> Result<(), String> {
        let (chain, _) = self.keystore().keys()?;
        match Certificate::from_der(&chain[0]).map(|it| it.tbs_certificate().validity().not_after) {
            Ok(end) if SystemTime::UNIX_EPOCH + end.to_unix_duration() < SystemTime::now() => {
                Err(format!("the certificate in {} expired at {end}", self.keystore().name))
            }
            _ => Ok(()),
        }
    }
}

impl Tls {
    pub fn load(settings: &TlsSettings, stores: &Stores) -> Result<Self, String> {
        let inputs = Inputs::read(stores)?;
        let expiry = inputs.check_expiry();
        let config = Watched::new(inputs, |inputs| configure(settings, inputs))?;
        // The broker's other listeners are still of use.
        if let Err(why) = expiry {
            tracing::warn!("{why}");
        }
        Ok(Self { settings: settings.clone(), config })
    }

    /// Returns whether anything had changed.
    pub fn reload(&self, stores: Result<Stores, String>) -> Result<bool, String> {
        let inputs = stores.and_then(|stores| Inputs::read(&stores));
        self.config.update(inputs, |inputs| configure_again(&self.settings, inputs))
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.config.get().into()
    }

    /// Anonymous if the client showed no certificate.
    pub fn principal(&self, session: &ServerConnection) -> Result<Principal, String> {
        let Some(der) = session.peer_certificates().and_then(<[CertificateDer]>::first) else {
            return Ok(Principal::anonymous());
        };
        let certificate =
            Certificate::from_der(der).map_err(|error| format!("its certificate is odd: {error}"))?;
        let subject = subject::spell(certificate.tbs_certificate().subject());
        let name = self.settings.principal_rules.name_of(&subject);
        let name = name.ok_or_else(|| format!("ssl.principal.mapping.rules make no name of {subject:?}"))?;
        Ok(Principal::user(&name))
    }

    /// Why a handshake failed, in the operator's words. `None` if the client merely went away.
    pub fn explain(error: &io::Error) -> Option<String> {
        Some(explain(error.get_ref()?.downcast_ref()?))
    }
}

pub(super) fn explain(error: &rustls::Error) -> String {
    let text = error.to_string();
    let advice = match error {
        rustls::Error::NoCertificatesPresented => "ssl.client.auth is required",
        rustls::Error::AlertReceived(_) => "the other end does not accept this one's certificate",
        rustls::Error::InconsistentKeys(_) => "the first certificate must be that of the private key",
        rustls::Error::PeerIncompatible(_) => "the two ends share no version or cipher suite",
        _ if text.contains("UnknownIssuer") => "no authority in the truststore signed it",
        _ if text.contains("UnsupportedCertVersion") => {
            "issue it as X.509 version 3, by giving it any extension"
        }
        _ if text.contains("CaUsedAsEndEntity") => "issue it with basicConstraints=CA:FALSE",
        _ => return text,
    };
    format!("{text}; {advice}")
}

/// For a change, which must not make things worse.
pub fn configure_again(settings: &TlsSettings, inputs: &Inputs) -> Result<ServerConfig, String> {
    inputs.check_expiry().and_then(|()| configure(settings, inputs))
}

pub(super) fn configure(settings: &TlsSettings, inputs: &Inputs) -> Result<ServerConfig, String> {
    let provider = Arc::new(provider(&settings.cipher_suites));
    let versions = [settings.allows_tls13.then_some(&TLS13), settings.allows_tls12.then_some(&TLS12)];
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&Vec::from_iter(versions.into_iter().flatten()))
        .map_err(|_| "ssl.cipher.suites names none that is served with ssl.enabled.protocols")?;
    let builder = match &inputs.trust {
        None => builder.with_no_client_auth(),
        Some(trust) => {
            let (roots, revocations) = trust.authorities()?;
            let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
                .with_crls(revocations)
                .allow_unknown_revocation_status();
            if settings.client_auth == ClientAuth::Requested {
                verifier = verifier.allow_unauthenticated();
            }
            builder.with_client_cert_verifier(
                verifier.build().map_err(|error| format!("{} is bad: {error}", trust.name))?,
            )
        }
    };
    let (chain, key) = inputs.keystore().keys()?;
    let mut config = builder
        .with_single_cert(chain, key)
        .map_err(|error| format!("{} cannot be used: {}", inputs.keystore().name, explain(&error)))?;
    // A resumed session would skip the check of a certificate that has expired since. Connections last long here.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(config)
}

pub(super) fn provider(cipher_suites: &[String]) -> CryptoProvider {
    #[expect(deprecated, reason = "it lacks only post-quantum key exchange, and clients have other kinds")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.retain(|suite| {
        let name = suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
        cipher_suites.is_empty() || cipher_suites.contains(&name)
    });
    provider
}
