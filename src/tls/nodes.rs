//! TLS between the nodes of a cluster, each of which is both a server and a client.
//!
//! No names are checked. Either an authority that signs only nodes vouches for both ends, or each end proves the
//! cluster's secret over the session's [`Binding`], which no one in between could share with both.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, ServerConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::listener::{self, Inputs};
use super::watched::Watched;
use super::{Stream, connector};
use crate::settings::{ClientTls, Stores, TlsSettings};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const BINDING_LABEL: &[u8] = b"EXPORTER-Channel-Binding";

/// What the two ends of one TLS session know, and no one else.
pub type Binding = [u8; 32];

pub struct NodeTls {
    stores: Stores,
    configs: Watched<Inputs, (Arc<ServerConfig>, Arc<ClientConfig>)>,
    read_at: Mutex<Instant>,
}

impl NodeTls {
    pub fn load(stores: &Stores) -> Result<Arc<Self>, String> {
        let configs = Watched::new(Inputs::read(stores)?, |inputs| configure(stores, inputs))?;
        Ok(Arc::new(Self { stores: stores.clone(), configs, read_at: Mutex::new(Instant::now()) }))
    }

    /// Files matter only to a handshake, so it is a handshake that looks for changes.
    async fn configs(self: &Arc<Self>) -> Arc<(Arc<ServerConfig>, Arc<ClientConfig>)> {
        if self.read_at.lock().elapsed() >= RELOAD_INTERVAL {
            *self.read_at.lock() = Instant::now();
            let it = self.clone();
            let _ = tokio::task::spawn_blocking(move || it.reload()).await;
        }
        self.configs.get()
    }

    fn reload(&self) {
        let make = |inputs: &Inputs| inputs.check_expiry().and_then(|()| configure(&self.stores, inputs));
        match self.configs.update(Inputs::read(&self.stores), make) {
            Ok(false) => {}
            Ok(true) => tracing::info!("reloaded the TLS files of the cluster listener"),
            Err(why) => tracing::warn!("keeping the old TLS files of the cluster listener: {why}"),
        }
    }

    pub async fn connect(self: &Arc<Self>, socket: TcpStream) -> io::Result<(Box<dyn Stream>, Binding)> {
        let name = ServerName::from(socket.peer_addr()?.ip());
        let stream = TlsConnector::from(self.configs().await.1.clone()).connect(name, socket).await?;
        let binding = stream.get_ref().1.export_keying_material(Binding::default(), BINDING_LABEL, None);
        Ok((Box::new(stream), binding.map_err(io::Error::other)?))
    }

    pub async fn accept(self: &Arc<Self>, socket: TcpStream) -> io::Result<(Box<dyn Stream>, Binding)> {
        let stream = TlsAcceptor::from(self.configs().await.0.clone()).accept(socket).await?;
        let binding = stream.get_ref().1.export_keying_material(Binding::default(), BINDING_LABEL, None);
        Ok((Box::new(stream), binding.map_err(io::Error::other)?))
    }
}

fn configure(stores: &Stores, inputs: &Inputs) -> Result<(Arc<ServerConfig>, Arc<ClientConfig>), String> {
    let server = listener::configure(&TlsSettings::between_nodes(), inputs)?;
    if inputs.trust.is_some() {
        let client = connector::configure(&ClientTls { stores: stores.clone(), checks_host: false })?;
        return Ok((server.into(), client.into()));
    }
    let provider = Arc::new(listener::provider(&[]));
    let verifier = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.expect("the provider has the default versions").dangerous();
    Ok((server.into(), builder.with_custom_certificate_verifier(verifier).with_no_client_auth().into()))
}

/// For where it is the secret that shows who the other end is.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    /// Under TLS 1.2, someone in between could give two sessions the same binding.
    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::General("nodes speak TLS 1.3".into()))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
