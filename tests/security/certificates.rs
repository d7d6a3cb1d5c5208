//! A certificate authority made for one test, and connections that trust it.

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DistinguishedName,
    DnType, IsCa, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};

use super::Files;
use crate::harness::{Broker, Client, Launch};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

fn named(name: &str) -> CertificateParams {
    let mut parameters = CertificateParams::new(["localhost".to_owned(), "127.0.0.1".to_owned()]).unwrap();
    parameters.distinguished_name = DistinguishedName::new();
    let (name, unit) = name.split_once(",OU=").map_or((name, None), |(name, unit)| (name, Some(unit)));
    unit.into_iter()
        .for_each(|unit| parameters.distinguished_name.push(DnType::OrganizationalUnitName, unit));
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}

impl Authority {
    pub fn new() -> Authority {
        let mut parameters = named(&uuid::Uuid::new_v4().to_string());
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Authority(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn truststore(&self) -> String {
        self.0.pem()
    }

    /// A key and its certificate, for a common name that `,OU=` and a unit may follow.
    pub fn keystore(&self, name: &str) -> String {
        self.keystore_with(name, |_| {})
    }

    pub fn expired_keystore(&self, name: &str) -> String {
        self.keystore_with(name, |parameters| parameters.not_after = date_time_ymd(2001, 1, 1))
    }

    pub fn keystore_with(&self, name: &str, change: impl FnOnce(&mut CertificateParams)) -> String {
        let (key, mut parameters) = (KeyPair::generate().unwrap(), named(name));
        change(&mut parameters);
        key.serialize_pem() + &parameters.signed_by(&key, &self.0).unwrap().pem()
    }

    pub fn revocation_of(&self, serial_number: u64) -> String {
        let (past, future) = (date_time_ymd(2020, 1, 1), date_time_ymd(2120, 1, 1));
        let revoked = RevokedCertParams {
            serial_number: serial_number.into(),
            revocation_time: past,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: past,
            next_update: future,
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![revoked],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&self.0).unwrap().pem().unwrap()
    }

    /// Gives the broker the file `keystore`, and the file `truststore` unless `client_auth` is `none`.
    pub fn equip(&self, launch: Launch, files: &Files, client_auth: &str) -> Launch {
        let launch =
            launch.set(&format!("ssl.keystore.location={}", files.put("keystore", self.keystore("broker"))));
        if client_auth == "none" {
            return launch;
        }
        launch
            .set(&format!("ssl.truststore.location={}", files.put("truststore", self.truststore())))
            .set(&format!("listener.name.main.ssl.client.auth={client_auth}"))
    }

    pub fn config(
        &self,
        keystore: Option<&str>,
        versions: &[&'static SupportedProtocolVersion],
    ) -> ClientConfig {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        #[expect(deprecated, reason = "as in the broker")]
        let builder = ClientConfig::builder_with_protocol_versions(versions).with_root_certificates(roots);
        let Some(pem) = keystore.map(str::as_bytes) else { return builder.with_no_client_auth() };
        let chain = vec![CertificateDer::from_pem_slice(pem).unwrap()];
        builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(pem).unwrap()).unwrap()
    }

    /// A failed handshake shows as a closed connection.
    pub fn connect(&self, broker: &Broker, keystore: Option<&str>) -> Client {
        broker.connect().over_tls(self.config(keystore, rustls::ALL_VERSIONS))
    }
}
