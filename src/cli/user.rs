//! `trunkline user`: SCRAM users. A password is salted here, and never sent or taken as an argument.

use std::io::{self, BufRead, IsTerminal, Read};

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest};

use super::Failure;
use super::table::{Table, row};
use super::target::{Target, text};
use crate::client::{ClientError, Cluster};
use crate::scram::{Hash, ITERATIONS, random_word};

const MAX_PASSWORD_BYTES: u64 = 4096;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the users, with each of their mechanisms
    #[command(alias = "ls")]
    List,
    /// Create a user. It asks for the password, or reads it from the first line of standard input
    Create(Password),
    /// Give a user a new password, in the same way
    Update(Password),
    /// Delete a user. Its ACLs stay, and so do its open connections
    Delete { user: String },
}

#[derive(clap::Args)]
struct Password {
    user: String,
    /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both; for an update, those that the user has]
    #[arg(long, value_parser = mechanism)]
    mechanism: Option<Hash>,
    /// How hard the password is to guess from what the broker stores
    #[arg(long, value_name = "N", default_value_t = 8192)]
    #[arg(value_parser = clap::value_parser!(u32).range(i64::from(*ITERATIONS.start())..=i64::from(*ITERATIONS.end())))]
    iterations: u32,
}

fn mechanism(name: &str) -> Result<Hash, &'static str> {
    let found = Hash::ALL.into_iter().find(|it| it.mechanism().eq_ignore_ascii_case(name));
    found.ok_or("expected SCRAM-SHA-256 or SCRAM-SHA-512")
}

pub(super) async fn run(Arguments { command, target }: Arguments) -> Result<(), Failure> {
    let cluster = &mut target.connect().await?;
    let all = credentials(cluster).await?;
    let held = |user: &str| Vec::from_iter(all.iter().filter(|it| it.0 == user).map(|it| it.1));
    let (user, hashes, outcome) = match &command {
        Command::List => {
            let rows = all.iter().map(|(user, hash, iterations)| row![user, hash.mechanism(), iterations]);
            return Ok(Table::new(&["user", "mechanism", "iterations"], rows).print(target.json)?);
        }
        Command::Create(Password { user, .. }) if !held(user).is_empty() => {
            return Err(
                format!("the user {user:?} exists; `trunkline user update` changes its password").into()
            );
        }
        Command::Update(Password { user, .. }) | Command::Delete { user } if held(user).is_empty() => {
            return Err(format!(
                "there is no SCRAM user {user:?}; `trunkline user list` shows those that there are"
            )
            .into());
        }
        Command::Create(password) => {
            (&password.user, password.set(cluster, Hash::ALL.into()).await?, "created")
        }
        Command::Update(password) => {
            (&password.user, password.set(cluster, held(&password.user)).await?, "updated")
        }
        Command::Delete { user } => {
            for hash in held(user) {
                let deletion =
                    ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(hash as i8);
                alter(
                    cluster,
                    user,
                    AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]),
                )
                .await?;
            }
            (user, held(user), "deleted")
        }
    };
    let rows = hashes.iter().map(|hash| row![user, hash.mechanism(), outcome]);
    Ok(Table::new(&["user", "mechanism", "outcome"], rows).print(target.json)?)
}

async fn credentials(cluster: &mut Cluster) -> Result<Vec<(String, Hash, i32)>, ClientError> {
    let reply =
        cluster.ask_controller(&DescribeUserScramCredentialsRequest::default().with_users(None)).await?;
    ClientError::check(reply.error_code, reply.error_message.as_ref(), || "list the users".into())?;
    let all = reply.results.iter().flat_map(|user| {
        user.credential_infos
            .iter()
            .filter_map(|it| Some((user.user.to_string(), Hash::from_code(it.mechanism)?, it.iterations)))
    });
    let mut all: Vec<_> = all.collect();
    all.sort_unstable();
    Ok(all)
}

/// A request may name a user only once, so each mechanism has its own.
async fn alter(
    cluster: &mut Cluster,
    user: &str,
    request: AlterUserScramCredentialsRequest,
) -> Result<(), ClientError> {
    let (results, action) =
        (cluster.ask_controller(&request).await?.results, || format!("change the user {user:?}"));
    results.iter().try_for_each(|it| ClientError::check(it.error_code, it.error_message.as_ref(), action))
}

impl Password {
    /// Returns the mechanisms that it set.
    async fn set(&self, cluster: &mut Cluster, by_default: Vec<Hash>) -> Result<Vec<Hash>, Failure> {
        let (password, hashes) = (read_password()?, self.mechanism.map_or(by_default, |hash| vec![hash]));
        for hash in &hashes {
            let salt = random_word();
            let salted = hash.salted_password(password.as_bytes(), salt.as_bytes(), self.iterations);
            let upsertion = ScramCredentialUpsertion::default()
                .with_name(text(&self.user))
                .with_mechanism(*hash as i8)
                .with_iterations(self.iterations as i32)
                .with_salt(salt.into())
                .with_salted_password(salted.into());
            alter(
                cluster,
                &self.user,
                AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion]),
            )
            .await?;
        }
        Ok(hashes)
    }
}

fn read_password() -> Result<String, Failure> {
    let password = if io::stdin().is_terminal() {
        let typed = rpassword::prompt_password("Password: ")?;
        Some(typed)
            .filter(|it| rpassword::prompt_password("Again: ").is_ok_and(|again| again == *it))
            .ok_or("the passwords differ")?
    } else {
        let line = io::stdin().lock().take(MAX_PASSWORD_BYTES + 1).lines().next().transpose();
        line.map_err(|error| format!("cannot read a password from standard input: {error}"))?
            .unwrap_or_default()
    };
    let is_fit = (1..=MAX_PASSWORD_BYTES as usize).contains(&password.len());
    Ok(is_fit
        .then_some(password)
        .ok_or("a password has 1 to 4,096 bytes; type it, or pipe it in as one line")?)
}
