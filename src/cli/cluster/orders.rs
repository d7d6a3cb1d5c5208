//! `promote`, `add` and `remove`: each gives an order, and waits until the status shows it carried out.

use std::time::{Duration, Instant};

use super::remote::{RETRY_INTERVAL, RemoteArguments};
use super::show::shortfall;
use super::{Failure, print};
use crate::admin::{Action, OrderParameters, Role, Status};
use crate::cli::show::printable;

#[derive(clap::Args)]
pub struct Arguments {
    /// Its node.id
    #[arg(value_parser = clap::value_parser!(i32).range(0..))]
    pub node: i32,
    /// How long to wait until it is done; 0 only gives the order
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    timeout: u32,
    #[command(flatten)]
    remote: RemoteArguments,
}

pub async fn run(
    order: OrderParameters,
    Arguments { timeout, remote, .. }: Arguments,
) -> Result<(), Failure> {
    let remote = remote.open()?;
    let deadline = Instant::now() + Duration::from_secs(timeout.into());
    // It may have been started a moment ago.
    let is_unknown =
        |it: Status| !it.sets.iter().flat_map(|set| &set.members).any(|it| it.node == order.node);
    while order.action == Action::Add
        && Instant::now() < deadline
        && remote.status().await.is_ok_and(is_unknown)
    {
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
    remote.order(order).await?;
    if timeout == 0 {
        return print("The order is given. `trunkline cluster status` shows when it is carried out.");
    }
    loop {
        let status = remote.status().await.map_err(|failure| failure.to_string());
        match status.and_then(|status| outcome(order, &status)) {
            Ok(done) => return print(&done),
            Err(why) if Instant::now() >= deadline => {
                return Err(format!(
                    "the order is recorded, but is not carried out after {timeout} s: {why}"
                )
                .into());
            }
            Err(_) => tokio::time::sleep(RETRY_INTERVAL).await,
        }
    }
}

/// The error says what is still awaited.
fn outcome(OrderParameters { action, node, .. }: OrderParameters, status: &Status) -> Result<String, String> {
    let all = status.sets.iter().flat_map(|set| set.members.iter().map(move |member| (set, member)));
    let own = all.filter(|(_, it)| it.node == node && !matches!(it.role, Role::Removed | Role::Waiting));
    // While a new disk takes the place of an old one, a node has two.
    let Some((set, member)) = own.max_by_key(|(_, it)| it.is_alive) else {
        return match action {
            Action::Remove => Ok(format!("Node {node} is no longer a member, and can be stopped.")),
            _ => Err(format!("node {node} is in no set; does it run?")),
        };
    };
    let number = set.set;
    if let Some(why) = shortfall(set).filter(|_| action == Action::Promote) {
        let way_out = match status.controllers.is_empty() {
            true => "restart the master without them in replication.members",
            false => "promote the master with --accept-loss",
        };
        return Err(format!("{why}; start the others, or {way_out}"));
    }
    match (action, member.role, set.epoch.filter(|_| set.is_serving)) {
        (.., None) => Err(format!("set {number} has no master that serves")),
        (Action::Promote, Role::Master, Some(epoch)) => {
            let loss =
                if set.last_lossy_epoch == Some(epoch) { " Records that it lacked are lost." } else { "" };
            Ok(format!("Node {node} is the master of set {number}, in epoch {epoch}.{loss}"))
        }
        (Action::Add, Role::Master | Role::Replica, _) if member.is_in_sync && member.is_serving => {
            Ok(format!("Node {node} is a member of set {number}, and in sync."))
        }
        (Action::Remove, ..) => Err(format!("the other members of set {number} do not yet make a quorum")),
        _ => Err(match (&member.trouble, member.lag_bytes) {
            (Some(trouble), _) => format!("node {node} cannot follow its master: {}", printable(trouble)),
            (None, Some(bytes)) => format!("node {node} is {bytes} bytes behind its master"),
            (None, None) => format!("node {node} is not in touch with its master"),
        }),
    }
}
