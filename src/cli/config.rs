//! `trunkline config check`: all that a start does before it opens a port or its data directory.

use super::Failure;
use super::arguments::SettingsArguments;
use super::table::{Sheet, Table, row};
use crate::client::address_of;
use crate::cluster::link::Dialer;
use crate::security::Gate;
use crate::settings::Listener;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Check settings and the certificates that they name, and show what a broker would do with them
    ///
    /// It takes what `serve` takes, opens no port and touches no data, so the broker may be running.
    Check {
        #[command(flatten)]
        settings: SettingsArguments,
        /// Fail on a warning too, such as for a key without effect
        #[arg(long)]
        strict: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub(super) fn run(Command::Check { settings, strict, json }: Command) -> Result<(), Failure> {
    let settings = settings.into_builder()?.build()?;
    Gate::load_all(&settings)?;
    let cluster = settings.cluster.as_ref();
    if cluster.is_some() {
        Dialer::new(&settings)?;
    }
    let is_broker = cluster.is_none_or(|it| it.is_broker);
    let roles =
        [is_broker.then_some("broker"), cluster.is_some_and(|it| it.is_voter).then_some("controller")];
    let address = |host: &str, port: u16| address_of(host, port.into()).to_string();
    let listener = |it: &Listener| {
        let advertised = address(&it.advertised_host, it.advertised_port.unwrap_or(it.port));
        row![it.name, it.security.protocol().name(), address(&it.host, it.port), advertised]
    };
    let printed = Sheet::default()
        .fact("node", settings.node_id)
        .fact("roles", Vec::from_iter(roles.into_iter().flatten()))
        .fact("set", cluster.filter(|_| is_broker).map(|it| it.set))
        .fact("cluster_address", cluster.map(|it| it.advertised.to_string()))
        .fact("data", std::path::absolute(&settings.store.root)?.to_string_lossy())
        .fact("flush", settings.store.flush.to_string())
        .fact("acls", settings.authorizer.is_some())
        .fact("admin", settings.admin_listener.as_ref().map(|it| address(&it.host, it.port)))
        .table(
            "listeners",
            Table::new(
                &["listener", "protocol", "address", "advertised"],
                settings.listeners.iter().map(listener),
            ),
        )
        .table("warnings", Table::new(&["warning"], settings.warnings().iter().map(|it| row![it])))
        .print(json);
    if strict && !settings.warnings().is_empty() {
        Err("the settings have warnings".into())
    } else {
        Ok(printed?)
    }
}
