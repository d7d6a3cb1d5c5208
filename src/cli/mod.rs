//! The command line. A command that fails prints one line to standard error and exits with 1.

mod admin_client;
mod arguments;
mod bench;
mod cluster;
mod find;
mod serve;
mod store;
mod time;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Why a command failed, as a line for the operator.
type Failure = Box<dyn std::error::Error>;

/// A Kafka-compatible broker whose partitions are indexes into one shared commit log
#[derive(Parser)]
#[command(name = "trunkline", version)]
enum Command {
    /// Run the broker until SIGTERM or Ctrl-C
    ///
    /// Flags beat KAFKA_* environment variables, which beat FILE, which beats the defaults.
    Serve(serve::Arguments),

    /// Show a cluster, change its masters and members, or run one on this machine
    #[command(subcommand)]
    Cluster(cluster::Command),

    /// Find a topic's records by key or by time, or one record by its message id
    ///
    /// It asks a running broker's admin listener. Records of open or aborted transactions are left out.
    Find(find::Arguments),

    /// Verify, dump, export, rebuild or repair a stopped broker's files, or back up a running one
    ///
    /// Give all but `backup` the settings that the broker runs with.
    #[command(subcommand)]
    Store(store::Command),

    /// The same as `trunkline store repair`
    #[command(hide = true)]
    Repair(store::repair::Arguments),

    /// Put a load on any Kafka cluster, measure it, and check what comes back
    ///
    /// It makes topics of its own and deletes them afterwards, and touches no others.
    Bench(bench::Arguments),
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let command = Command::parse();
    crate::settings::logger::install();
    let outcome = match command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Cluster(command) => cluster::run(command),
        Command::Find(arguments) => find::run(arguments),
        Command::Store(command) => match store::run(command) {
            Ok(code) => return code,
            Err(failure) => Err(failure),
        },
        Command::Repair(arguments) => store::repair::run(arguments),
        Command::Bench(arguments) => bench::run(arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            let _ = writeln!(std::io::stderr(), "error: {failure}");
            ExitCode::FAILURE
        }
    }
}
