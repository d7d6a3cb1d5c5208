//! `trunkline topic`.

mod alter;
mod describe;
mod lifecycle;
mod trim;

use super::Failure;
use super::target::Target;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create topics
    Create(lifecycle::Creation),
    /// List topics, with their partitions and replicas
    #[command(alias = "ls")]
    List {
        /// Only those whose names match this regular expression somewhere
        pattern: Option<regex::Regex>,
        /// Also the broker's own topics
        #[arg(long)]
        internal: bool,
    },
    /// Show a topic's configs, and each partition's leader and offsets
    Describe {
        topic: String,
        /// Also the configs that the topic does not set itself
        #[arg(long)]
        all_configs: bool,
    },
    /// Change a topic's configs, or add partitions
    Alter(alter::Arguments),
    /// Delete a topic's oldest records
    Trim(trim::Arguments),
    /// Delete topics with all their records
    Delete {
        /// A lone - reads names from standard input
        #[arg(required = true)]
        topics: Vec<String>,
        /// Pass over those that do not exist
        #[arg(long)]
        if_exists: bool,
    },
}

pub(super) async fn run(Arguments { command, target }: Arguments) -> Result<(), Failure> {
    let (cluster, is_json) = (&mut target.connect().await?, target.json);
    match command {
        Command::Create(creation) => lifecycle::create(cluster, creation, is_json).await,
        Command::List { pattern, internal } => {
            Ok(describe::list(cluster, pattern, internal).await?.print(is_json)?)
        }
        Command::Describe { topic, all_configs } => {
            Ok(describe::describe(cluster, &topic, all_configs).await?.print(is_json)?)
        }
        Command::Alter(arguments) => Ok(alter::run(cluster, arguments).await?.print(is_json)?),
        Command::Trim(arguments) => Ok(trim::run(cluster, arguments).await?.print(is_json)?),
        Command::Delete { topics, if_exists } => {
            lifecycle::delete(cluster, &topics, if_exists, is_json).await
        }
    }
}
