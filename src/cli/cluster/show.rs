//! The cluster's status, as text.

use comfy_table::{CellAlignment, Table, presets};

use crate::admin::{MemberStatus, Role, SetStatus, Status};
use crate::cli::show::printable;

pub fn status(status: &Status) -> String {
    let voters = status.controllers.iter().map(|it| {
        format!("{} at {} ({})", it.node, printable(&it.address), format!("{:?}", it.standing).to_lowercase())
    });
    let controllers = match status.controllers.is_empty() {
        true => "No controller: a master is changed with `trunkline cluster promote`.".to_owned(),
        false => format!("Controllers: {}", Vec::from_iter(voters).join(", ")),
    };
    let sets = status.sets.iter().map(|set| format!("\n\n{}\n{}", headline(set), table(&set.members)));
    [controllers].into_iter().chain(sets).collect()
}

fn headline(set: &SetStatus) -> String {
    let SetStatus { set: number, quorum, lossy_elections, .. } = set;
    let Some(epoch) = set.epoch else {
        return format!("Set {number}: new, and waiting for {quorum} nodes");
    };
    let master = match (set.master, set.successor) {
        (None, _) => "NO MASTER, electing".to_owned(),
        (Some(master), _) if !set.is_serving => format!("master {master} is NOT SERVING"),
        (Some(master), Some(successor)) => format!("master {master}, handing over to {successor}"),
        (Some(master), None) => format!("master {master}"),
    };
    let mut line =
        format!("Set {number}: {master}, epoch {epoch}, {} with a quorum of {quorum}", printable(&set.ack));
    line.extend(set.committed_position.map(|position| format!(", committed to {position}")));
    line.extend(shortfall(set).map(|why| format!("\nNOTHING IS COMMITTED: {why}")));
    line.extend(set.last_lossy_epoch.map(|last| {
        format!("\nElections that may have lost records: {lossy_elections}, the last in epoch {last}")
    }));
    line
}

/// Says so if the set has a master, and too few members beside it to commit.
pub fn shortfall(set: &SetStatus) -> Option<String> {
    let counts = |it: &&MemberStatus| matches!(it.role, Role::Master | Role::Replica | Role::Leaving);
    let running = set.members.iter().filter(counts).filter(|it| it.is_alive).count();
    (set.master.is_some() && running < set.quorum)
        .then(|| format!("set {} needs {} running members to commit, and has {running}", set.set, set.quorum))
}

fn table(members: &[MemberStatus]) -> String {
    fn or_dash(value: Option<impl ToString>) -> String {
        value.map_or("-".to_owned(), |it| printable(&it.to_string()))
    }
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(["node", "address", "role", "state", "epoch", "log end", "lag bytes"]);
    for member in members {
        let state = match (member.is_alive, member.is_in_sync) {
            (false, _) => "down",
            (true, true) => "in sync",
            (true, false) => "out of sync",
        };
        table.add_row([
            member.node.to_string(),
            or_dash(member.address.as_ref()),
            format!("{:?}", member.role).to_lowercase(),
            state.to_owned(),
            or_dash(member.epoch),
            or_dash(member.end_position),
            or_dash(member.lag_bytes),
        ]);
    }
    table.column_iter_mut().skip(4).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    let trouble =
        |it: &MemberStatus| Some(format!("\nNode {}: {}", it.node, printable(it.trouble.as_ref()?)));
    [table.to_string()].into_iter().chain(members.iter().filter_map(trouble)).collect()
}
