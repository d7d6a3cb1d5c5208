//! `trunkline cluster`: looking at a cluster, giving it orders, and starting one on this machine.

mod local;
mod orders;
mod remote;
mod show;

use std::io::{self, Write};

use self::remote::RemoteArguments;
use super::Failure;
use crate::admin::{Action, OrderParameters};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the controllers, and each set's master, epoch, members and lag
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        remote: RemoteArguments,
    },

    /// Make a node the master of its set
    ///
    /// A master that is alive hands over, and nothing is lost.
    Promote {
        /// If the set has no master and cannot safely choose one, go on with what this node holds. Acknowledged
        /// records that it lacks are lost
        #[arg(long)]
        accept_loss: bool,
        #[command(flatten)]
        order: orders::Arguments,
    },

    /// Wait until a node that has been started is a full member of its set, also if it was once removed
    Add(orders::Arguments),

    /// Take a node out of its set, whether or not it runs
    Remove(orders::Arguments),

    /// Run a set of three on this machine, as separate processes, until SIGTERM or Ctrl-C
    ///
    /// If one of them dies, the others go on.
    Local(local::Arguments),
}

pub(super) async fn run(command: Command) -> Result<(), Failure> {
    let order = async |action, accept_loss, arguments: orders::Arguments| {
        orders::run(OrderParameters { action, node: arguments.node, accept_loss }, arguments).await
    };
    match command {
        Command::Status { json, remote } => {
            let status = remote.open()?.status().await?;
            print(&if json { serde_json::to_string(&status)? } else { show::status(&status) })
        }
        Command::Promote { accept_loss, order: arguments } => {
            order(Action::Promote, accept_loss, arguments).await
        }
        Command::Add(arguments) => order(Action::Add, false, arguments).await,
        Command::Remove(arguments) => order(Action::Remove, false, arguments).await,
        Command::Local(arguments) => local::run(arguments).await,
    }
}

fn print(text: &str) -> Result<(), Failure> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
