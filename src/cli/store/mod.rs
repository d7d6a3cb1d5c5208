//! `trunkline store`: the tools that work on a broker's files.

mod backup;
mod dump;
mod progress;
mod repair;
mod report;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use uuid::Uuid;

use self::progress::Meter;
use super::Failure;
use super::arguments::SettingsArguments;
use super::show;
use crate::broker::offline;
use crate::settings::Settings;
use crate::store::fs::DiskFs;
use crate::store::offline::{Finding, Severity, Stopped};

/// The exit codes of `verify` and `dump`. As for any command, 1 is a failure and 2 a bad argument.
const OTHER_FILES_DAMAGED: u8 = 3;
const LOG_DAMAGED: u8 = 4;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Check every byte of every file, and change nothing
    ///
    /// Exits with 0 if the store is healthy, 3 if only files outside the log are damaged, and 4 if the log is.
    Verify(SettingsArguments),

    /// Print the log's entries, or their records, and change nothing
    ///
    /// It shows what is stored: also aborted, deleted and expired records that the cleaner has not yet erased.
    Dump(dump::Arguments),

    /// Print topics, groups, offsets, views and delay progress as JSON, and change nothing
    Export(SettingsArguments),

    /// Make the indexes and the checkpoint again from the log
    Rebuild(SettingsArguments),

    /// Give up whatever is damaged in the log, so that the rest can be served
    ///
    /// It first says what would be lost, and asks. What it removes is kept in set-aside/ in the data directory.
    Repair(repair::Arguments),

    /// Take a stopped member's log out of its replica set for good, so that a lone broker can serve or repair it
    Detach(SettingsArguments),

    /// Make a consistent copy of a running broker
    ///
    /// The copy holds every record that was acknowledged before the command began. To restore it, start a broker
    /// with --data-dir DIR.
    Backup(backup::Arguments),
}

pub(super) fn run(command: Command) -> Result<ExitCode, Failure> {
    match command {
        Command::Verify(arguments) => return verify(&settings(arguments)?),
        Command::Dump(arguments) => return dump::run(arguments),
        Command::Export(arguments) => export(&settings(arguments)?)?,
        Command::Rebuild(arguments) => {
            offline::rebuild(&settings(arguments)?, Arc::new(DiskFs), &mut Meter::default())?;
            unless_unread(writeln!(io::stdout(), "Rebuilt the indexes and the checkpoint from the log."))?;
        }
        Command::Repair(arguments) => repair::run(arguments)?,
        Command::Detach(arguments) => detach(&settings(arguments)?)?,
        Command::Backup(arguments) => backup::run(arguments)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn settings(arguments: SettingsArguments) -> Result<Settings, Failure> {
    let settings = arguments.into_builder()?.build()?;
    for warning in settings.warnings() {
        tracing::warn!("{warning}");
    }
    Ok(settings)
}

fn open(settings: &Settings) -> Result<Stopped, Failure> {
    Ok(Stopped::open(&settings.store, Arc::new(DiskFs))?)
}

/// A reader that has seen enough, such as `head`, is no failure.
fn unless_unread(printed: io::Result<()>) -> io::Result<()> {
    printed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

fn detach(settings: &Settings) -> Result<(), Failure> {
    let outcome = match crate::store::detach(&settings.store, Arc::new(DiskFs), Uuid::new_v4().as_u128())? {
        true => "This is now a lone broker's directory. Start it without the settings of its set.",
        false => "This is a lone broker's directory already.",
    };
    Ok(unless_unread(writeln!(io::stdout(), "{outcome}"))?)
}

fn export(settings: &Settings) -> Result<(), Failure> {
    let export = offline::export(settings, &open(settings)?, &mut Meter::default())?;
    let json = serde_json::to_string_pretty(&export)?;
    let mut out = io::BufWriter::new(io::stdout().lock());
    Ok(unless_unread(show::write_json(&json, &mut out).and_then(|()| out.flush()))?)
}

fn verify(settings: &Settings) -> Result<ExitCode, Failure> {
    let (found, outlook) = offline::verify(settings, &open(settings)?, &mut Meter::default())?;
    let has = |severity| found.findings.iter().any(|finding| finding.severity == severity);
    let (code, advice) = match () {
        () if !found.log.is_healthy() => {
            (LOG_DAMAGED, "The log is damaged. Restore a backup, or run `trunkline store repair`.")
        }
        () if has(Severity::Rebuildable) => {
            (OTHER_FILES_DAMAGED, "The log is whole, and nothing is lost. Run `trunkline store rebuild`.")
        }
        () if has(Severity::InCopy) => (
            OTHER_FILES_DAMAGED,
            "The log is whole. No broker reads set-aside/, so its files may be deleted.",
        ),
        () => (0, "The store is healthy."),
    };
    let print = |out: &mut io::StdoutLock<'_>| {
        report::print(&found.log, &outlook, out)?;
        for Finding { path, severity, reason } in &found.findings {
            match severity {
                Severity::Leftover => writeln!(out, "{path:?} is left for the next start to tidy: {reason}")?,
                _ => writeln!(out, "{path:?} is damaged: {reason}")?,
            }
        }
        writeln!(out, "Checked {} file(s). {advice}", found.files)
    };
    unless_unread(print(&mut io::stdout().lock()))?;
    Ok(code.into())
}
