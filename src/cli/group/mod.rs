//! `trunkline group`, for consumer groups of both kinds and for share groups.

mod describe;
mod seek;

use foldhash::HashSet;
use kafka_protocol::messages::GroupId;

use super::Failure;
use super::outcomes::Outcomes;
use super::selection::names;
use super::table::{Table, row};
use super::target::Target;
use crate::client::{ClientError, Cluster};
use crate::progress;

const DELETIONS_A_REQUEST: usize = 1000;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List groups, with their types and states
    #[command(alias = "ls")]
    List {
        /// Only those whose ids match this regular expression somewhere
        pattern: Option<regex::Regex>,
    },
    /// Show a group's members, and its offset and lag in each partition
    Describe { group: String },
    /// Move the offsets of a group that has no members
    Seek(seek::Arguments),
    /// Delete groups that have no members, with their offsets
    Delete {
        /// A lone - reads ids from standard input
        #[arg(required = true)]
        groups: Vec<String>,
    },
}

pub(super) async fn run(Arguments { command, target }: Arguments) -> Result<(), Failure> {
    let (cluster, is_json) = (&mut target.connect().await?, target.json);
    match command {
        Command::List { pattern } => {
            let groups = cluster.list_groups().await?;
            let wanted = groups
                .iter()
                .filter(|it| pattern.as_ref().is_none_or(|pattern| pattern.is_match(&it.group_id)));
            let rows = wanted
                .map(|it| row![it.group_id.as_str(), it.group_type.to_lowercase(), it.group_state.as_str()]);
            Ok(Table::new(&["group", "type", "state"], rows).print(is_json)?)
        }
        Command::Describe { group } => Ok(describe::run(cluster, &group).await?.print(is_json)?),
        Command::Seek(arguments) => Ok(seek::run(cluster, arguments).await?.print(is_json)?),
        Command::Delete { groups } => {
            delete(cluster, &names(&groups)?).await.finish(&["group", "outcome"], is_json)
        }
    }
}

async fn delete(cluster: &mut Cluster, groups: &[GroupId]) -> Outcomes {
    let (bar, mut outcomes) = (progress::bar_if_long("deleting", groups.len(), 100), Outcomes::default());
    for slice in groups.chunks(DELETIONS_A_REQUEST) {
        let mut deleted = HashSet::default();
        let together = cluster.delete_together(slice, &mut deleted).await;
        deleted.iter().for_each(|id| outcomes.note(id, Ok("deleted")));
        bar.inc(deleted.len() as u64);
        if outcomes.unless_broken(together).is_none() {
            break;
        }
        for id in slice.iter().filter(|id| !deleted.contains(*id)) {
            let outcome = cluster.delete_group(id).await;
            let is_broken = outcome.as_ref().is_err_and(|it| !matches!(it, ClientError::Refused { .. }));
            outcomes.note(id, outcome.map(|()| "deleted"));
            if is_broken {
                return outcomes;
            }
            bar.inc(1);
        }
    }
    outcomes
}

fn missing(group: &str) -> String {
    format!("there is no group {group:?}; `trunkline group list` shows those that there are")
}
