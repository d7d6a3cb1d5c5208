//! `trunkline store backup`: copies a running broker's log from its admin listener, and makes a store of it.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use rustix::fs::Mode;
use tokio::time::timeout;

use super::progress::Meter;
use super::unless_unread;
use crate::admin::{BACKUP_PATH, ERROR_TRAILER, Manifest};
use crate::broker::offline;
use crate::cli::Failure;
use crate::cli::admin_client::AdminArguments;
use crate::cli::show;
use crate::settings::Settings;
use crate::store::backup::Copy;
use crate::store::fs::DiskFs;
use crate::store::offline::Progress;
use crate::store::{LogId, StoreError};

/// How long the broker may send nothing.
const PATIENCE: Duration = Duration::from_secs(120);
/// Enough for a million segments.
const MAX_MANIFEST_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to make the copy: a new or empty directory
    #[arg(value_name = "DIR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    directory: String,

    #[command(flatten)]
    admin: AdminArguments,
}

pub fn run(Arguments { directory, admin }: Arguments) -> Result<(), Failure> {
    // The log holds credentials, and every tenant's records.
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
    Copy::check_destination(Arc::new(DiskFs), Path::new(&directory))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (manifest, settings, copy) =
        runtime.block_on(async { receive(admin.get(BACKUP_PATH).await?, &directory).await })?;
    let Manifest { cluster_id, set, node_id, end_position, files, .. } = manifest;
    let origin = (LogId { cluster_id, set }, end_position);
    offline::finish_backup(&settings, Arc::new(DiskFs), copy, origin, &mut Meter::default())
        .map_err(blame)?;
    let (count, bytes) = (files.len(), files.iter().map(|file| file.bytes).sum::<u64>());
    Ok(unless_unread(writeln!(
        io::stdout(),
        "Copied and verified {bytes} bytes in {count} segment(s), up to position {end_position}.\n\
         To restore, start a broker with node.id {node_id} and --data-dir {directory:?}."
    ))?)
}

/// Damage in a new copy is not for a repair of the copy to mend.
fn blame(error: StoreError) -> Failure {
    let StoreError::Damaged { path, reason, .. } = error else { return error.into() };
    let name = path.file_name().unwrap_or_default();
    format!(
        "no backup was made, because segment {name:?} is damaged: {reason}. If that happens again, the broker's own \
         file is damaged; stop it and run `trunkline store verify`"
    )
    .into()
}

async fn receive(mut body: Incoming, directory: &str) -> Result<(Manifest, Settings, Copy), Failure> {
    let no_manifest = "the reply does not start with a backup's manifest. Check --admin.";
    let mut start = Vec::new();
    let line_bytes = loop {
        let piece =
            next_piece(&mut body).await?.filter(|_| start.len() < MAX_MANIFEST_BYTES).ok_or(no_manifest)?;
        let line_end = piece.iter().position(|byte| *byte == b'\n').map(|place| start.len() + place + 1);
        start.extend_from_slice(&piece);
        if let Some(line_end) = line_end {
            break line_end;
        }
    };
    let manifest: Manifest = serde_json::from_slice(&start[..line_bytes]).map_err(|_| no_manifest)?;
    let settings = Settings::builder()
        .set("storePathRootDir", directory)
        .set("node.id", manifest.node_id)
        .set("producer.id.expiration.ms", manifest.producer_id_expiration_ms)
        .build()?;
    let mut copy = Copy::begin(&settings.store, Arc::new(DiskFs), manifest.files.clone())?;
    let mut meter = Meter::default();
    meter.begin("Copying the log", manifest.files.iter().fold(0, |sum, file| file.bytes.saturating_add(sum)));
    let mut piece = Some(Bytes::from(start).slice(line_bytes..));
    while let Some(bytes) = piece {
        if !copy.write(&bytes)?.is_empty() {
            return Err(broken_off(&"the broker sent more than it had listed"));
        }
        meter.advance(bytes.len() as u64);
        piece = next_piece(&mut body).await?;
    }
    if copy.is_written() {
        Ok((manifest, settings, copy))
    } else {
        Err(broken_off(&"the broker's reply ends early"))
    }
}

fn broken_off(why: &dyn ToString) -> Failure {
    format!("no backup was made: {}", show::printable(&why.to_string())).into()
}

async fn next_piece(body: &mut Incoming) -> Result<Option<Bytes>, Failure> {
    let silent = |_| broken_off(&format!("the broker sent nothing for {} s", PATIENCE.as_secs()));
    let Some(frame) = timeout(PATIENCE, body.frame()).await.map_err(silent)? else { return Ok(None) };
    let frame =
        frame.map_err(|error| broken_off(&format!("the connection to the broker broke off: {error}")))?;
    match frame.trailers_ref().and_then(|trailers| trailers.get(ERROR_TRAILER)) {
        Some(reason) => Err(broken_off(&String::from_utf8_lossy(reason.as_bytes()))),
        None => Ok(frame.into_data().ok()),
    }
}
