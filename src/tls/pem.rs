//! Keys and certificates in PEM.
//!
//! A properties file or a variable turns PEM into one line, which Kafka accepts and PEM libraries do not. No error
//! quotes the text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};

use super::watched::{read_file, text_of};
use crate::settings::{Pem, conversion_advice};

/// How JKS, JCEKS and, with a length of two bytes or none, PKCS12 begin.
const BINARY_STARTS: [&[u8]; 4] = [b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce", b"\x30\x82", b"\x30\x80"];

/// A keystore or a truststore, as it was read.
#[derive(PartialEq)]
pub(super) struct Store {
    /// For messages.
    pub name: String,
    bytes: Vec<u8>,
    is_keystore: bool,
}

pub(super) type Keys = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Store {
    pub fn read(source: &Pem, is_keystore: bool) -> Result<Self, String> {
        let kind = if is_keystore { "keystore" } else { "truststore" };
        let (name, bytes) = match source {
            Pem::File(path) => (format!("the {kind} {path:?}"), read_file(path)?),
            Pem::Text(text) => (format!("the {kind} in the settings"), text.expose().into()),
        };
        Ok(Self { name, bytes, is_keystore })
    }

    pub fn keys(&self) -> Result<Keys, String> {
        let (name, mut chain, mut keys) = (&self.name, Vec::new(), Vec::new());
        for (label, der) in self.sections()? {
            match &*label {
                "CERTIFICATE" => chain.push(der.into()),
                "PRIVATE KEY" => keys.push(PrivateKeyDer::Pkcs8(der.into())),
                "RSA PRIVATE KEY" => keys.push(PrivateKeyDer::Pkcs1(der.into())),
                "EC PRIVATE KEY" => keys.push(PrivateKeyDer::Sec1(der.into())),
                _ => {}
            }
        }
        match (keys.pop(), keys.is_empty() && !chain.is_empty()) {
            (Some(key), true) => Ok((chain, key)),
            _ => Err(format!(
                "{name} must hold one private key and its certificate, as `cat key.pem certificate.pem` gives"
            )),
        }
    }

    pub fn authorities(&self) -> Result<(RootCertStore, Vec<CertificateRevocationListDer<'static>>), String> {
        let (name, mut roots, mut revocations) = (&self.name, RootCertStore::empty(), Vec::new());
        for (label, der) in self.sections()? {
            match &*label {
                "CERTIFICATE" => roots.add(der.into()).map_err(|error| format!("{name} is bad: {error}"))?,
                "X509 CRL" => revocations.push(der.into()),
                _ => {}
            }
        }
        if roots.is_empty() { Err(format!("{name} holds no certificate")) } else { Ok((roots, revocations)) }
    }

    fn sections(&self) -> Result<Vec<(String, Vec<u8>)>, String> {
        let name = &self.name;
        if BINARY_STARTS.iter().any(|start| self.bytes.starts_with(start)) {
            return Err(format!("{name} is not PEM. {}", conversion_advice(self.is_keystore)));
        }
        let text = text_of(&self.bytes).replace("\\n", "\n").replace("\\r", "\n");
        if self.is_keystore && (text.contains("BEGIN ENCRYPTED PRIVATE") || text.contains("4,ENCRYPTED")) {
            return Err(format!(
                "the key in {name} is encrypted. Decrypt it with `openssl pkey -in KEY -out plain.pem`, put that in \
                 its place, and let only the broker read it"
            ));
        }
        let section = |text: &str| {
            let (label, rest) = text.split_once("-----")?;
            let body: String = rest.split_once("-----END ")?.0.split_whitespace().collect();
            Some((label.to_owned(), STANDARD.decode(body).ok()?))
        };
        let sections = text.split("-----BEGIN ").skip(1).map(section).collect::<Option<_>>();
        sections.ok_or_else(|| format!("{name} has a PEM section that is cut short or damaged"))
    }
}
