//! `trunkline store repair`: says what a repair would lose, and carries it out once that is accepted.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use super::progress::Meter;
use super::{report, settings, unless_unread};
use crate::broker::offline;
use crate::cli::Failure;
use crate::cli::arguments::SettingsArguments;
use crate::store::fs::DiskFs;

#[derive(clap::Args)]
pub struct Arguments {
    /// Accept the losses without being asked; without a terminal, nothing is changed unless this is given
    #[arg(long, short)]
    yes: bool,

    #[command(flatten)]
    settings: SettingsArguments,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let settings = settings(arguments.settings)?;
    let (repair, outlook) = offline::plan_repair(&settings, Arc::new(DiskFs), &mut Meter::default())?;
    let out = &mut io::stdout();
    let shown = report::print(&repair.report, &outlook, out).and_then(|()| out.flush());
    if repair.report.is_healthy() {
        unless_unread(shown)?;
        repair.carry_out(&mut ())?;
        return Ok(unless_unread(writeln!(out, "The log has no damage, and nothing was changed."))?);
    }
    // As a broken pipe, this would pass for success.
    shown.map_err(|error| format!("nothing was changed, since the losses could not be shown: {error}"))?;
    if !arguments.yes {
        confirm()?;
    }
    let copies = repair.carry_out(&mut Meter::default())?;
    let printed = copies.iter().try_for_each(|copy| writeln!(out, "What was removed is in {copy:?}."));
    Ok(unless_unread(
        printed.and_then(|()| writeln!(out, "Repaired. The next start reads the whole log once.")),
    )?)
}

/// An answer that is piped in was given before the losses were known, so it does not count.
fn confirm() -> Result<(), Failure> {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Err("nothing was changed, since there is no terminal to ask at; to repair, add --yes".into());
    }
    write!(io::stderr(), "Repair the log, and give up what is lost? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err("nothing was changed".into()),
    }
}
