//! `trunkline cluster local`: three `trunkline serve` processes on loopback, each with a settings file of its own.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{Failure, print};
use crate::settings::DEFAULT_ADMIN_LISTENER;

const NODES: [u16; 3] = [1, 2, 3];
const PROBE_INTERVAL: Duration = Duration::from_millis(20);
const CLUSTER_ID: &str = "dHJ1bmtsaW5lLWxvY2FsIQ";
/// Variables that would make a node's log unreadable here, or beat its file and make the nodes alike.
const OWN_VARIABLES: &str = "\
    TRUNKLINE_LOG_FORMAT CLUSTER_ID KAFKA_CLUSTER_ID KAFKA_NODE_ID KAFKA_BROKER_ID KAFKA_LISTENERS KAFKA_ADVERTISED_LISTENERS \
    KAFKA_ADMIN_LISTENER KAFKA_CLUSTER_LISTENER KAFKA_CONTROLLER_QUORUM_VOTERS KAFKA_PROCESS_ROLES";

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to keep the nodes' data and settings
    #[arg(long, value_name = "DIR", default_value = "./cluster-data")]
    data_dir: PathBuf,
    /// Kafka clients connect to this port of 127.0.0.1, and to the next two
    #[arg(long, value_name = "P", default_value = "9092", value_parser = clap::value_parser!(u16).range(1..=65533))]
    port: u16,
    /// Set one setting on every node; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

enum Event {
    /// With its admin listener.
    Started(Option<String>),
    Ended,
}

/// Dropping it kills the process.
struct Node {
    process: Child,
    /// `None` until it has started.
    admin: Option<String>,
}

impl Drop for Node {
    fn drop(&mut self) {
        // Both fail only if the process is already gone.
        let _ = (self.process.kill(), self.process.wait());
    }
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let (mut terminate, mut interrupt, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
    arguments.write_settings()?;
    let ((sender, mut events), mut nodes) = (unbounded_channel(), BTreeMap::new());
    for id in NODES {
        let node = arguments.spawn(id, sender.clone());
        nodes.insert(id, node.map_err(|error| format!("cannot start node {id}: {error}"))?);
    }
    let (mut is_up, mut is_stopping, mut failure) = (false, false, None);
    while !nodes.is_empty() {
        let event = tokio::select! {
            event = events.recv() => event,
            _ = terminate.recv() => None,
            _ = interrupt.recv() => None,
            _ = hangup.recv() => None,
            () = tokio::time::sleep(PROBE_INTERVAL), if !is_up && !is_stopping => {
                // A node refuses clients until it has caught up with its master.
                let takes_clients = |id: &u16| TcpStream::connect(arguments.client_address(*id)).is_ok();
                is_up = nodes.iter().all(|(id, node)| node.admin.is_some() && takes_clients(id));
                if is_up {
                    print(&arguments.banner(&nodes))?;
                }
                continue;
            }
        };
        match event {
            Some((id, Event::Started(admin))) => {
                nodes.entry(id).and_modify(|node| node.admin = Some(admin.unwrap_or("none".into())));
                continue;
            }
            Some((id, Event::Ended)) => {
                let status = nodes.remove(&id).expect("it ends once").process.wait()?;
                if !is_stopping && is_up && !nodes.is_empty() {
                    let command = arguments.words(id).map(|word| shell_word(&word)).join(" ");
                    // They may hold secrets, and are not shown.
                    let more =
                        if arguments.overrides.is_empty() { "" } else { ", with your --override flags" };
                    print(&format!(
                        "Node {id} has ended ({status}). To start it again{more}: trunkline {command}"
                    ))?;
                    continue;
                }
                if !is_stopping || !status.success() {
                    failure.get_or_insert(format!("node {id} has ended ({status})"));
                }
                if is_stopping {
                    continue;
                }
            }
            None => {}
        }
        // A node ends at once on its second signal, and so this command does too.
        is_stopping = true;
        nodes.values().for_each(|node| _ = kill_process(Pid::from_child(&node.process), Signal::TERM));
    }
    failure.map_or(Ok(()), |why| Err(why.into()))
}

impl Arguments {
    fn path(&self, id: u16, suffix: &str) -> PathBuf {
        self.data_dir.join(format!("node-{id}{suffix}"))
    }

    fn client_address(&self, id: u16) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port + (id - 1)).into()
    }

    /// The ports that nobody named are chosen anew at each start.
    fn write_settings(&self) -> Result<(), Failure> {
        // All are held until all are chosen, so that none is chosen twice.
        let mut held = Vec::new();
        let mut hold = |address: SocketAddr| {
            let taken =
                |error| format!("cannot listen on {address}: {error}; choose other ports with --port");
            held.push(TcpListener::bind(address).map_err(taken)?);
            held[held.len() - 1].local_addr().map_err(taken)
        };
        NODES.into_iter().try_for_each(|id| hold(self.client_address(id)).map(drop))?;
        let mut free = || hold((Ipv4Addr::LOCALHOST, 0).into());
        let voters = NODES.into_iter().map(|id| Ok(format!("{id}@{}", free()?)));
        let voters = voters.collect::<Result<Vec<_>, String>>()?.join(",");
        for id in NODES {
            let mut text = format!(
                "# `trunkline cluster local` writes this file at each start.\ncluster.id={CLUSTER_ID}\nnode.id={id}\n\
                 listeners=PLAINTEXT://{}\ncontroller.quorum.voters={voters}\n",
                self.client_address(id)
            );
            // The first takes the default if that is free, so that commands find it unasked.
            if id != NODES[0] {
                text += &format!("admin.listener={}\n", free()?);
            }
            let path = self.path(id, ".properties");
            let written = std::fs::create_dir_all(&self.data_dir).and_then(|()| std::fs::write(&path, text));
            written.map_err(|error| format!("cannot write {path:?}: {error}"))?;
        }
        Ok(())
    }

    /// The arguments that start a node, but for the overrides.
    fn words(&self, id: u16) -> [PathBuf; 4] {
        ["serve".into(), self.path(id, ".properties"), "--data-dir".into(), self.path(id, "")]
    }

    fn spawn(&self, id: u16, events: UnboundedSender<(u16, Event)>) -> io::Result<Node> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(self.words(id)).args(["--parent", &std::process::id().to_string()]);
        command.args(self.overrides.iter().flat_map(|pair| ["--override", pair]));
        OWN_VARIABLES.split(' ').for_each(|name| _ = command.env_remove(name));
        // In this process's group, Ctrl-C would reach a node twice, and cut its clean stop short.
        command.process_group(0).stdin(Stdio::null()).stderr(Stdio::piped());
        let mut node = Node { process: command.spawn()?, admin: None };
        let log = BufReader::new(node.process.stderr.take().expect("it is piped"));
        std::thread::Builder::new().spawn(move || {
            for line in log.split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line);
                let _ = writeln!(io::stderr(), "node {id}: {line}");
                if line.contains(" ready address=") {
                    let admin = line.split(' ').find_map(|word| word.strip_prefix("admin="));
                    let _ = events.send((id, Event::Started(admin.map(str::to_owned))));
                }
            }
            let _ = events.send((id, Event::Ended));
        })?;
        Ok(node)
    }

    fn banner(&self, nodes: &BTreeMap<u16, Node>) -> String {
        let admin = |id: &u16| nodes[id].admin.as_deref().unwrap_or_default();
        let mut text = String::from("The cluster is ready. Ctrl-C stops it.\n");
        for (id, node) in nodes {
            let (process, clients) = (node.process.id(), self.client_address(*id));
            text += &format!("  node {id}: process {process}, clients {clients}, admin {}\n", admin(id));
        }
        let servers = NODES.map(|id| self.client_address(id).to_string()).join(",");
        text += &format!("  bootstrap.servers={servers}\n  trunkline cluster status");
        text.extend(
            Some(admin(&NODES[0]))
                .filter(|it| *it != DEFAULT_ADMIN_LISTENER)
                .map(|it| format!(" --admin {it}")),
        );
        text
    }
}

fn shell_word(path: &Path) -> String {
    let text = crate::cli::show::printable(&path.to_string_lossy());
    match text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
        true => text,
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
