//! How a link begins. The end that dialled speaks first at each step.
//!
//! 1. A magic, and the oldest and newest version that it speaks. This much never changes.
//! 2. A [`Hello`]. Both ends say theirs before they judge the other's, so both can tell their operator what is wrong.
//! 3. With a secret, an HMAC over its role, both hellos and the TLS session. So a proof is of no use on another link.

use std::io;
use std::ops::RangeInclusive;

use ring::hmac;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Channel, Link, Reader, Writer, frames};
use crate::settings::Secret;
use crate::tls::{Binding, Stream, TLS_HANDSHAKE};

const MAGIC: [u8; 8] = *b"TRNKlink";
/// What a listener with TLS says to a node without.
pub(super) const WANTS_TLS: [u8; 8] = *b"TRNK+tls";
const VERSIONS: RangeInclusive<u16> = 1..=1;
/// A stranger can make a node hold no more than this.
const MAX_HELLO_BYTES: usize = 4096;
const WRONG_SECRET: &str = "the two nodes differ in cluster.secret";

#[derive(Serialize, Deserialize)]
struct Hello {
    cluster_id: String,
    node: i32,
    channel: Channel,
    /// Random. Only a node that has a secret sends one.
    challenge: Option<[u8; 16]>,
}

#[derive(Clone, Copy, Serialize)]
enum Role {
    Dialling,
    Accepting,
}

/// Who this node is.
pub(super) struct Greeter {
    cluster_id: String,
    node: i32,
    /// It proves the first, and accepts any.
    keys: Vec<hmac::Key>,
}

/// An error that the operator should hear of.
pub(super) fn refusal(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why.into())
}

impl Greeter {
    pub fn new(cluster_id: String, node: i32, secrets: &[Secret]) -> Self {
        let keys = secrets.iter().map(|it| hmac::Key::new(hmac::HMAC_SHA256, it.expose().as_bytes()));
        Self { cluster_id, node, keys: keys.collect() }
    }

    pub async fn dial(
        &self,
        stream: Box<dyn Stream>,
        binding: Binding,
        channel: Channel,
    ) -> io::Result<Link> {
        let (mut reader, mut writer) = frames::split(stream);
        offer_versions(&mut writer).await?;
        check_versions(read_versions(&mut reader).await?)?;
        let own = self.hello(channel);
        writer.send(&own, &[]).await?;
        let (other, _) = reader.receive_up_to(MAX_HELLO_BYTES).await?;
        self.check(&other)?;
        if !self.keys.is_empty() {
            let transcript = |role| transcript(role, &binding, [&own, &other]);
            writer.send(&true, self.prove(&transcript(Role::Dialling)).as_ref()).await?;
            let (is_accepted, proof): (bool, _) = reader.receive_up_to(MAX_HELLO_BYTES).await?;
            if !is_accepted || !self.is_proved(&transcript(Role::Accepting), &proof) {
                return Err(refusal(WRONG_SECRET));
            }
        }
        Ok(Link { peer: other.node, channel, reader, writer })
    }

    pub async fn accept(&self, stream: Box<dyn Stream>, binding: Binding) -> io::Result<Link> {
        let (mut reader, mut writer) = frames::split(stream);
        let versions = read_versions(&mut reader).await?;
        offer_versions(&mut writer).await?;
        check_versions(versions)?;
        let (other, _): (Hello, _) = reader.receive_up_to(MAX_HELLO_BYTES).await?;
        let own = self.hello(other.channel);
        writer.send(&own, &[]).await?;
        self.check(&other)?;
        if !self.keys.is_empty() {
            let transcript = |role| transcript(role, &binding, [&other, &own]);
            let (_, proof): (bool, _) = reader.receive_up_to(MAX_HELLO_BYTES).await?;
            // A stranger gets no proof to try its guesses on.
            if !self.is_proved(&transcript(Role::Dialling), &proof) {
                writer.send(&false, &[]).await?;
                return Err(refusal(WRONG_SECRET));
            }
            writer.send(&true, self.prove(&transcript(Role::Accepting)).as_ref()).await?;
        }
        Ok(Link { peer: other.node, channel: other.channel, reader, writer })
    }

    fn hello(&self, channel: Channel) -> Hello {
        let challenge = (!self.keys.is_empty()).then(|| uuid::Uuid::new_v4().into_bytes());
        Hello { cluster_id: self.cluster_id.clone(), node: self.node, channel, challenge }
    }

    fn check(&self, Hello { cluster_id, node, challenge, .. }: &Hello) -> io::Result<()> {
        let why = match (challenge.is_some(), !self.keys.is_empty()) {
            _ if *cluster_id != self.cluster_id => {
                let theirs: String = cluster_id.chars().take(64).collect();
                format!("belongs to another cluster: its cluster.id is {theirs:?}, not {:?}", self.cluster_id)
            }
            (true, false) => "has a cluster.secret, and this one has none".to_owned(),
            (false, true) => "has no cluster.secret, and this one has".to_owned(),
            _ => return Ok(()),
        };
        Err(refusal(format!("node {node} {why}")))
    }

    fn prove(&self, transcript: &[u8]) -> hmac::Tag {
        hmac::sign(&self.keys[0], transcript)
    }

    fn is_proved(&self, transcript: &[u8], proof: &[u8]) -> bool {
        self.keys.iter().any(|key| hmac::verify(key, transcript, proof).is_ok())
    }
}

fn transcript(role: Role, binding: &Binding, hellos: [&Hello; 2]) -> Vec<u8> {
    postcard::to_stdvec(&(MAGIC, role, binding, hellos)).expect("it has plain types")
}

async fn offer_versions(writer: &mut Writer) -> io::Result<()> {
    let bytes = [&MAGIC[..], &VERSIONS.start().to_be_bytes(), &VERSIONS.end().to_be_bytes()].concat();
    writer.0.write_all(&bytes).await?;
    writer.0.flush().await
}

async fn read_versions(reader: &mut Reader) -> io::Result<RangeInclusive<u16>> {
    let mut magic = [0; MAGIC.len()];
    reader.0.read_exact(&mut magic).await?;
    match magic {
        MAGIC => Ok(reader.0.read_u16().await?..=reader.0.read_u16().await?),
        WANTS_TLS | [TLS_HANDSHAKE, ..] => {
            Err(refusal("it uses TLS, and this node does not; see cluster.security.protocol"))
        }
        _ => Err(refusal("it is no node of Trunkline's; the cluster listener is not for Kafka's clients")),
    }
}

fn check_versions(other: RangeInclusive<u16>) -> io::Result<()> {
    if other.start() <= VERSIONS.end() && VERSIONS.start() <= other.end() {
        return Ok(());
    }
    Err(refusal(format!(
        "it speaks versions {} to {} between nodes, and this node {} to {}; upgrade the older",
        other.start(),
        other.end(),
        VERSIONS.start(),
        VERSIONS.end()
    )))
}
