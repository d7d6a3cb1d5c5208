//! The routes of `trunkline cluster`. Any broker takes them, and asks whoever decides.

mod status;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

pub use self::status::{MemberStatus, Role, SetStatus, Status};
use super::reply::{Parameters, refuse};
use crate::cluster::Desk;
use crate::cluster::controller::Order;

pub const STATUS_PATH: &str = "/v1/cluster";
pub const ORDERS_PATH: &str = "/v1/cluster/orders";

const ALONE: &str = "This is a lone broker. A cluster has controller.quorum.voters or replication.members.";

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OrderParameters {
    pub action: Action,
    pub node: i32,
    #[serde(default)]
    pub accept_loss: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Promote,
    Add,
    Remove,
}

pub(super) async fn status(State(desk): State<Option<Desk>>) -> Response {
    let Some(desk) = desk else { return refuse(StatusCode::NOT_FOUND, ALONE) };
    match desk.overview().await {
        Ok(overview) => Json(Status::of(&overview)).into_response(),
        Err(why) => refuse(StatusCode::SERVICE_UNAVAILABLE, why),
    }
}

/// It answers when the order is on record. The status shows when it has been carried out.
pub(super) async fn order(
    State(desk): State<Option<Desk>>,
    Parameters(parameters): Parameters<OrderParameters>,
) -> Response {
    let Some(desk) = desk else { return refuse(StatusCode::NOT_FOUND, ALONE) };
    let order = parameters.order();
    tracing::info!(?order, "an operator gives an order");
    match desk.order(order).await {
        Ok(()) => StatusCode::ACCEPTED.into_response(),
        Err(why) => refuse(StatusCode::CONFLICT, why),
    }
}

impl OrderParameters {
    pub fn order(self) -> Order {
        let Self { action, node, accept_loss } = self;
        match action {
            Action::Promote => Order::Promote { node, accepts_loss: accept_loss },
            Action::Add => Order::Add { node },
            Action::Remove => Order::Remove { node },
        }
    }
}
