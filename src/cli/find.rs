//! `trunkline find`: asks a broker's admin listener for records, and prints them as they come.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::admin_client::AdminArguments;
use super::time::parse_time;
use super::{Failure, show};
use crate::admin::{self, FIND_PATH, FindParameters, FoundRecord};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[arg(required_unless_present = "id")]
    topic: Option<String>,
    /// Only records with this key
    #[arg(long, allow_hyphen_values = true)]
    key: Option<OsString>,
    /// The same for a key that is not text
    #[arg(long, value_name = "BASE64", conflicts_with = "key")]
    key_base64: Option<String>,
    /// Only records of this time or later: -2h, 2026-03-01, 2026-03-01T09:30:00+01:00, or milliseconds since 1970
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = parse_time)]
    since: Option<i64>,
    /// Only records of this time or earlier
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, value_parser = parse_time)]
    until: Option<i64>,
    /// The one record with this message id, TOPIC_ID:PARTITION:OFFSET
    #[arg(long, allow_hyphen_values = true, conflicts_with_all = ["topic", "key", "key_base64", "since", "until"])]
    id: Option<String>,
    /// Stop after this many records
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    admin: AdminArguments,
}

pub(super) async fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { topic, key, key_base64, since, until, id, limit, json, admin } = arguments;
    let key_base64 = key.map(|key| STANDARD.encode(key.as_encoded_bytes())).or(key_base64);
    let parameters = FindParameters {
        topic,
        id,
        key: None,
        key_base64,
        since,
        until,
        partition: None,
        offset: None,
        limit,
    };
    let body = admin.get(&format!("{FIND_PATH}?{}", serde_urlencoded::to_string(&parameters)?)).await?;
    match print(body, json, &mut BufWriter::new(io::stdout().lock())).await {
        Ok(0) if parameters.id.is_some() => {
            Err("No record has this id. It may have been deleted, have expired, or not be committed.".into())
        }
        Ok(0) if !json => Ok(writeln!(io::stderr(), "No record matches.")?),
        other => other.map(drop),
    }
}

/// Returns how many records it printed.
async fn print(mut body: Incoming, is_json: bool, out: &mut impl Write) -> Result<u64, Failure> {
    let (mut line, mut count) = (Vec::new(), 0);
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|error| format!("the search broke off, and its results are not whole: {error}"))?;
        for piece in frame.data_ref().into_iter().flat_map(|data| data.split_inclusive(|byte| *byte == b'\n'))
        {
            line.extend_from_slice(piece);
            if !line.ends_with(b"\n") {
                continue;
            }
            let record: FoundRecord = serde_json::from_slice(&line).map_err(|_| {
                let failure = serde_json::from_slice::<admin::Failure>(&line);
                failure.map_or("the reply is not a list of records. Check --admin.".into(), |it| {
                    show::printable(&it.error)
                })
            })?;
            if is_json { show::as_json(&record, out) } else { show::as_text(&record, count == 0, out) }?;
            line.clear();
            count += 1;
        }
        out.flush()?;
    }
    Ok(count)
}
