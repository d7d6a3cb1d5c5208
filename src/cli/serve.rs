//! `trunkline serve`: runs a broker until it is told to stop.

use std::io;
use std::sync::mpsc::{Receiver, channel};

use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};
use tokio::signal::unix::{SignalKind, signal};

use super::arguments::SettingsArguments;
use super::{Failure, bad_arguments, raise_open_file_limit};
use crate::node::Server;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Accept plaintext clients at this address only; port 0 takes any free port [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,

    /// How to write the log on standard error
    #[arg(long, value_enum, default_value_t, env = "TRUNKLINE_LOG_FORMAT")]
    log_format: LogFormat,

    /// End at once when this process does
    #[arg(long, value_name = "PID", hide = true)]
    parent: Option<i32>,

    #[command(flatten)]
    settings: SettingsArguments,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    /// One object a line
    Json,
}

impl Arguments {
    pub fn logs_json(&self) -> bool {
        self.log_format == LogFormat::Json
    }
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    if let Some(parent) = arguments.parent {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() != Pid::from_raw(parent) {
            return Err("the process that started this one has ended".into());
        }
    }
    let mut builder = arguments.settings.into_builder()?;
    if let Some(address) = arguments.listen {
        let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        if !has_port || address.contains('/') {
            return bad_arguments(format!(
                "--listen takes HOST:PORT, such as 127.0.0.1:9092, not {address:?}"
            ));
        }
        if builder.clone().build().is_ok_and(|it| it.listeners.iter().any(|it| it.security.is_secured())) {
            return Err(
                "--listen is for plain text, and would take the place of a listener with TLS or SASL; \
                        give the address in `listeners`, as in --override listeners=SASL_SSL://HOST:PORT"
                    .into(),
            );
        }
        builder = builder.set("listeners", format!("PLAINTEXT://{address}"));
    }
    let settings = builder.build()?;
    for warning in settings.warnings() {
        tracing::warn!("{warning}");
    }

    // These concern the whole process, so the library leaves them alone.
    raise_open_file_limit();
    crate::store::fs::return_freed_blocks(settings.buffered_bytes() / 128);

    // Watched before any port opens, so that whoever sees an open port can ask for a clean stop.
    let stop_request = watch_signals().map_err(|error| format!("cannot watch for signals: {error}"))?;
    let (flush, data) = (settings.store.flush, settings.store.root.clone());
    let server = Server::start(settings)?;
    let others: Vec<String> = server.addresses().iter().skip(1).map(ToString::to_string).collect();
    let also = (!others.is_empty()).then(|| tracing::field::display(others.join(",")));
    let admin = server.admin_address().map(tracing::field::display);
    tracing::info!(address = %server.address(), also, admin, %flush, data = data.to_str(), "ready");

    stop_request.recv()?;
    server.stop();
    tracing::info!("stopped");
    Ok(())
}

/// Reports the first SIGTERM or SIGINT. A second one ends the process at once, which the store treats
/// as a crash, so that nobody has to sit through a long recovery or a stuck disk.
fn watch_signals() -> io::Result<Receiver<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut terminate, mut interrupt) = {
        let _context = runtime.enter();
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    let mut next_signal = move || {
        runtime.block_on(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        });
    };
    let (sender, receiver) = channel();
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
        next_signal();
        tracing::info!("stopping; a second signal ends the process at once");
        let _ = sender.send(());
        next_signal();
        std::process::exit(1);
    })?;
    Ok(receiver)
}
