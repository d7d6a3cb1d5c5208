//! The two ways for a command to reach a cluster: a broker's admin listener, or the controllers themselves.
//!
//! The second takes a node's settings and credentials. It works while no broker can serve.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Method;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};

use crate::admin::{ORDERS_PATH, OrderParameters, STATUS_PATH, Status};
use crate::cli::Failure;
use crate::cli::admin_client::{AdminArguments, Dropped};
use crate::cli::show::printable;
use crate::cluster::controller::{inspect, send_order};
use crate::cluster::link::{Caller, Dialer};
use crate::settings::Settings;
use crate::settings::{Addresses, Authority};

/// A broker closes its admin listener for a moment when its role changes.
const REBINDING: Duration = Duration::from_secs(5);
pub const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const MAX_REPLY_BYTES: usize = 16 << 20;

#[derive(clap::Args)]
pub struct RemoteArguments {
    #[command(flatten)]
    admin: AdminArguments,
    /// Ask the controllers, with the settings of any node in FILE and KAFKA_* variables, and no admin listener
    #[arg(long, value_name = "FILE")]
    node_config: Option<PathBuf>,
}

pub enum Remote {
    Admin(AdminArguments),
    Controllers(Caller, Addresses),
}

impl RemoteArguments {
    pub fn open(self) -> Result<Remote, Failure> {
        let Some(file) = self.node_config else { return Ok(Remote::Admin(self.admin)) };
        let settings = Settings::builder().environment(std::env::vars_os()).file(file).build()?;
        let Some(Authority::Controller { voters }) = settings.cluster.as_ref().map(|it| &it.authority) else {
            return Err("these settings name no controllers; use --admin".into());
        };
        Ok(Remote::Controllers(Caller::new(Arc::new(Dialer::new(&settings)?)), voters.clone()))
    }
}

impl Remote {
    pub async fn status(&self) -> Result<Status, Failure> {
        match self {
            Self::Admin(admin) => serde_json::from_slice(&ask(admin, Method::GET, STATUS_PATH).await?)
                .map_err(|_| "the reply is not a cluster's status. Check --admin.".into()),
            Self::Controllers(caller, voters) => {
                Ok(Status::of(&inspect(caller, voters).await.map_err(|why| printable(&why))?))
            }
        }
    }

    pub async fn order(&self, order: OrderParameters) -> Result<(), Failure> {
        match self {
            Self::Admin(admin) => {
                let target = format!("{ORDERS_PATH}?{}", serde_urlencoded::to_string(order)?);
                ask(admin, Method::POST, &target).await.map(drop)
            }
            Self::Controllers(caller, voters) => {
                Ok(send_order(caller, voters, order.order()).await.map_err(|why| printable(&why))?)
            }
        }
    }
}

/// An order that is given twice has the effect of one.
async fn ask(admin: &AdminArguments, method: Method, target: &str) -> Result<Bytes, Failure> {
    let mut deadline = None;
    loop {
        let failure: Failure = match admin.send(method.clone(), target).await {
            Ok(body) => match Limited::new(body, MAX_REPLY_BYTES).collect().await {
                Ok(reply) => return Ok(reply.to_bytes()),
                Err(error) => Dropped(format!("the reply broke off: {error}")).into(),
            },
            Err(failure) => failure,
        };
        if !failure.is::<Dropped>() || Instant::now() > *deadline.get_or_insert(Instant::now() + REBINDING) {
            return Err(failure);
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}
