//! The command line. A command that fails says why on standard error, and exits with 1, or with 2 if its arguments
//! are at fault.

mod acl;
mod admin_client;
mod advice;
mod arguments;
mod bench;
mod cluster;
mod config;
mod consume;
mod find;
mod group;
mod outcomes;
mod produce;
mod selection;
mod serve;
mod show;
mod store;
mod table;
mod target;
mod time;
mod topic;
mod user;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::admin::READY_PATH;
use crate::client::ClientError;

/// Why a command failed, as a line for the operator.
type Failure = Box<dyn Error>;

/// A fault of the command line that its parser does not see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadArguments(String);

fn bad_arguments<T>(why: impl Into<String>) -> Result<T, Failure> {
    Err(BadArguments(why.into()).into())
}

/// A Kafka-compatible broker whose partitions are indexes into one shared commit log
#[derive(Parser)]
#[command(name = "trunkline", version)]
enum Command {
    /// Run the broker until SIGTERM or Ctrl-C
    ///
    /// Flags beat KAFKA_* environment variables, which beat FILE, which beats the defaults.
    Serve(serve::Arguments),

    /// Create, list, describe, alter, trim or delete topics
    Topic(topic::Arguments),

    /// Write standard input to a topic, a record for each line
    ///
    /// It succeeds only if every record was acknowledged by all in-sync replicas. No retry writes a record twice.
    Produce(produce::Arguments),

    /// Print a topic's records, from its start to its present end
    Consume(consume::Arguments),

    /// Find a topic's records by key or by time, or one record by its message id
    ///
    /// It asks a running broker's admin listener. Records of open or aborted transactions are left out.
    Find(find::Arguments),

    /// List, describe, move or delete consumer groups and share groups
    Group(group::Arguments),

    /// List, create, update or delete SCRAM users
    User(user::Arguments),

    /// List, create or delete ACLs
    Acl(acl::Arguments),

    /// Check a broker's settings
    #[command(subcommand)]
    Config(config::Command),

    /// Show a cluster, change its masters and members, or run one on this machine
    #[command(subcommand)]
    Cluster(cluster::Command),

    /// Verify, dump, export, rebuild or repair a stopped broker's files, or back up a running one
    ///
    /// Give all but `backup` the settings that the broker runs with.
    #[command(subcommand)]
    Store(store::Command),

    /// Succeed if a broker takes clients, as its /readyz says
    Ready(admin_client::AdminArguments),

    /// Put a load on any Kafka cluster, measure it, and check what comes back
    ///
    /// It makes topics of its own and deletes them afterwards, and touches no others.
    Bench(bench::Arguments),

    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let command = Command::parse();
    let logs_json = matches!(&command, Command::Serve(arguments) if arguments.logs_json());
    crate::settings::logger::install(logs_json);
    dispatch(command).unwrap_or_else(|failure| {
        // A reader that has seen enough, such as `head`, is no failure.
        if failure.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        if logs_json {
            tracing::error!("{failure}")
        } else {
            report(&*failure)
        }
        if failure.is::<BadArguments>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}

fn dispatch(command: Command) -> Result<ExitCode, Failure> {
    let outcome = match command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Topic(arguments) => block_on(topic::run(arguments)),
        Command::Produce(arguments) => block_on(produce::run(arguments)),
        Command::Consume(arguments) => block_on(consume::run(arguments)),
        Command::Find(arguments) => block_on(find::run(arguments)),
        Command::Group(arguments) => block_on(group::run(arguments)),
        Command::User(arguments) => block_on(user::run(arguments)),
        Command::Acl(arguments) => block_on(acl::run(arguments)),
        Command::Config(command) => config::run(command),
        Command::Cluster(command) => block_on(cluster::run(command)),
        Command::Store(command) => return store::run(command),
        Command::Ready(admin) => block_on(async { admin.get(READY_PATH).await.map(drop) }),
        Command::Bench(arguments) => bench::run(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "trunkline", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    };
    outcome.map(|()| ExitCode::SUCCESS)
}

fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // The lookup of a name that timed out may go on for long.
    runtime.shutdown_background();
    outcome
}

/// Each connection takes a descriptor. If the limit stays low, running into it is reported.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// A failure with something more that the operator must know.
#[derive(Debug, thiserror::Error)]
#[error("{source}; {context}")]
struct InContext {
    source: Failure,
    context: String,
}

fn with_context(source: Failure, context: String) -> Failure {
    InContext { source, context }.into()
}

fn report(failure: &(dyn Error + 'static)) {
    let cause = std::iter::successors(Some(failure), |it| (*it).source())
        .find_map(|it| it.downcast_ref::<ClientError>());
    let advice = cause.and_then(advice::on).map(|advice| format!("\n{advice}")).unwrap_or_default();
    let _ = writeln!(io::stderr(), "error: {failure}{advice}");
}
