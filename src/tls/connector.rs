//! The other end: how our own commands open a connection, and what they log in with.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::listener::{self, Inputs};
use super::watched::{read_file, text_of};
use crate::settings::{ClientLogin, ClientSettings, ClientTls, Mechanism};

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// The default speaks plain text, and does not log in.
#[derive(Default)]
pub struct Connector {
    tls: Option<TlsConnector>,
    login: Option<(Mechanism, ClientLogin)>,
}

pub enum Credentials<'a> {
    Password { mechanism: Mechanism, user: &'a str, password: &'a str },
    Token(String),
}

impl Connector {
    /// From a Kafka client's properties file.
    pub fn load(path: Option<&Path>) -> Result<Self, String> {
        let Some(path) = path else { return Ok(Self::default()) };
        let ClientSettings { tls, login } = ClientSettings::read(path).map_err(|error| error.to_string())?;
        Ok(Self { tls: tls.as_ref().map(configure).transpose()?.map(|it| Arc::new(it).into()), login })
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// A token is read afresh each time, since whatever fetches it may have replaced it.
    pub fn credentials(&self) -> Result<Option<Credentials<'_>>, String> {
        let Some((mechanism, login)) = &self.login else { return Ok(None) };
        Ok(Some(match login {
            ClientLogin::Password { user, password } => {
                Credentials::Password { mechanism: *mechanism, user, password: password.expose() }
            }
            ClientLogin::TokenFile(path) => Credentials::Token(text_of(&read_file(path)?).trim().to_owned()),
        }))
    }

    /// Takes `HOST:PORT`.
    pub async fn connect(&self, address: &str) -> io::Result<Box<dyn Stream>> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(socket)) };
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let stream = tls.connect(name, socket).await.map_err(|error| {
            let why = super::Tls::explain(&error).unwrap_or_else(|| format!("{error}; does it speak TLS?"));
            io::Error::other(format!("the TLS handshake failed: {}", why.escape_debug()))
        })?;
        Ok(Box::new(stream))
    }
}

pub(super) fn configure(settings: &ClientTls) -> Result<ClientConfig, String> {
    let (Inputs { keys, trust }, provider) =
        (Inputs::read(&settings.stores)?, Arc::new(listener::provider(&[])));
    let trust = trust.expect("a client's settings name a truststore");
    let (roots, revocations) = trust.authorities()?;
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
        .with_crls(revocations)
        .allow_unknown_revocation_status()
        .build()
        .map_err(|error| format!("{} is bad: {error}", trust.name))?;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.expect("the provider has the default versions");
    let builder = match settings.checks_host {
        true => builder.with_webpki_verifier(verifier),
        false => builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyHost(verifier))),
    };
    let Some(store) = keys else { return Ok(builder.with_no_client_auth()) };
    let (chain, key) = store.keys()?;
    let config = builder.with_client_auth_cert(chain, key);
    config.map_err(|error| format!("{} cannot be used: {}", store.name, listener::explain(&error)))
}

/// Accepts a certificate that is good in all but its names, which are the last thing to be checked.
#[derive(Debug)]
struct AnyHost(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyHost {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        status: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.0.verify_server_cert(own, chain, name, status, now) {
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) => {
                Ok(ServerCertVerified::assertion())
            }
            other => other,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
