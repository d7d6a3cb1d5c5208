//! What every request passes before it reaches a route: where it came from, who sent it, and the route's own check.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::sync::Semaphore;

use super::health::once;
use super::reply::{Refusal, refuse};
use crate::acl::{Operation, Principal, Resource, Rights};
use crate::broker::Broker;
use crate::security::{Denial, Gate, Sasl};
use crate::settings::Mechanism;

/// Checking a password takes milliseconds, on the pool that consumers' cold reads need too.
const MAX_PASSWORD_CHECKS: usize = 1;

/// The right that a route needs.
#[derive(Clone, Copy)]
pub(super) enum Check {
    /// It is made before the route is called.
    Cluster(Operation),
    /// The route is given a [`TopicCheck`], since only it knows which topic is meant.
    Topic(Operation),
    /// The route is given the [`Asker`], and asks about each thing that it shows.
    Each,
    /// It tells no more than any client of Kafka's is told.
    Login,
}

/// Who has sent a request.
#[derive(Clone)]
pub(super) struct Asker {
    guard: Arc<Guard>,
    rights: Rights,
    address: SocketAddr,
}

impl Asker {
    pub fn may(&self, operation: Operation, resource: Resource<'_>) -> bool {
        self.rights.allow(operation, resource)
    }

    /// The error is the same for every resource of a kind, whether or not it exists.
    pub fn require(&self, operation: Operation, resource: Resource<'_>) -> Result<(), Refusal> {
        if self.may(operation, resource) { Ok(()) } else { Err(self.deny(operation, resource)) }
    }

    fn deny(&self, operation: Operation, resource: Resource<'_>) -> Refusal {
        let (principal, Guard { gate, broker, .. }) = (self.rights.principal(), &*self.guard);
        gate.denials.note((principal, self.address), operation, resource, broker.clock.steady_ms());
        let kind = format!("{:?}", resource.kind()).to_lowercase();
        Refusal(StatusCode::FORBIDDEN, format!("{principal} lacks the right {operation:?} on the {kind}."))
    }
}

#[derive(Clone)]
pub(super) struct TopicCheck(Asker, Operation);

impl TopicCheck {
    pub fn require(&self, topic: &str) -> Result<(), Refusal> {
        self.0.require(self.1, Resource::Topic(topic))
    }

    /// For an id of no topic, which must look like that of a forbidden one.
    pub fn require_all(&self) -> Result<(), Refusal> {
        if self.0.rights.is_unlimited() { Ok(()) } else { Err(self.0.deny(self.1, Resource::Topic(""))) }
    }
}

/// The only way to make the listener's router, so that no route is without its check.
#[derive(Default)]
pub(super) struct Routes(Router);

impl Routes {
    pub fn with(self, path: &str, check: Check, route: MethodRouter) -> Self {
        let make_check = move |mut request: Request, next: Next| async move {
            let asker: Asker = request.extensions_mut().remove().expect("the guard has been passed");
            match check {
                Check::Cluster(operation) => {
                    if let Err(refusal) = asker.require(operation, Resource::Cluster) {
                        return refusal.into_response();
                    }
                }
                Check::Topic(operation) => _ = request.extensions_mut().insert(TopicCheck(asker, operation)),
                Check::Each => _ = request.extensions_mut().insert(asker),
                Check::Login => {}
            }
            next.run(request).await
        };
        Self(self.0.route(path, route.layer(middleware::from_fn(make_check))))
    }

    /// Each request must carry its [`Peer`].
    pub fn behind(self, guard: Guard) -> Router {
        let guard = Arc::new(guard);
        let routes = self.0.fallback(async || refuse(StatusCode::NOT_FOUND, "There is no such route."));
        routes.layer(middleware::from_fn(move |request, next| guard.clone().pass(request, next)))
    }
}

/// What is known of a connection.
#[derive(Clone)]
pub(super) struct Peer {
    pub address: SocketAddr,
    /// By its certificate.
    pub principal: Principal,
}

pub(super) struct Guard {
    broker: Arc<Broker>,
    gate: Arc<Gate>,
    host_names: Vec<String>,
    password_checks: Arc<Semaphore>,
}

impl Guard {
    pub fn new(broker: Arc<Broker>, gate: Arc<Gate>, host_names: Vec<String>) -> Self {
        Self { broker, gate, host_names, password_checks: Semaphore::new(MAX_PASSWORD_CHECKS).into() }
    }

    async fn pass(self: Arc<Self>, mut request: Request, next: Next) -> Response {
        let Peer { address, principal } =
            request.extensions_mut().remove().expect("the connection has added it");
        if let Err(why) = self.check_source(&request) {
            return turn_away(StatusCode::FORBIDDEN, why);
        }
        let principal = match (&self.gate.sasl, request.headers_mut().remove(header::AUTHORIZATION)) {
            (None, _) => principal,
            (Some(sasl), None) => {
                return challenge(
                    sasl,
                    "Give a user and a password, or a token. Commands take --command-config.",
                );
            }
            (Some(sasl), Some(authorization)) => match self.log_in(sasl, &authorization).await {
                Ok(principal) => principal,
                Err(denial) => {
                    tracing::warn!(client = %address, "a login at the admin listener failed: {denial}");
                    tokio::time::sleep(self.gate.failure_delay).await;
                    return challenge(sasl, &denial.for_client());
                }
            },
        };
        let rights = self.broker.authorizer.rights(principal, address.ip());
        request.extensions_mut().insert(Asker { guard: self, rights, address });
        next.run(request).await
    }

    /// A web page can make a browser ask us: under a name that its owner has pointed here, or from its own site.
    fn check_source(&self, request: &Request) -> Result<(), &'static str> {
        let headers = request.headers();
        let authority = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let is_ours = |authority: &Authority| {
            let name = authority.host().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
            name.parse::<IpAddr>().is_ok() || self.host_names.contains(&name)
        };
        let authority = authority
            .filter(is_ours)
            .ok_or("The Host is no name of this broker. See admin.allowed.hosts.")?;
        // Any page may link to the console, which is static, only reads, and cannot be framed.
        let is_navigation = headers.get("sec-fetch-mode").is_some_and(|it| it == "navigate");
        if is_navigation && request.method() == Method::GET && request.uri().path() == "/" {
            return Ok(());
        }
        // The scheme is not compared, since a proxy in front may have ended TLS.
        let is_own = |origin: &HeaderValue| {
            origin
                .to_str()
                .ok()
                .and_then(|it| it.split_once("://"))
                .is_some_and(|(_, rest)| authority == *rest)
        };
        let site = headers.get("sec-fetch-site");
        if headers.get(header::ORIGIN).is_none_or(is_own)
            && site.is_none_or(|it| it == "same-origin" || it == "none")
        {
            return Ok(());
        }
        Err("Requests from other sites' pages are refused.")
    }

    async fn log_in(&self, sasl: &Sasl, authorization: &HeaderValue) -> Result<Principal, Denial> {
        let malformed = || Denial::Other("expected Basic or Bearer credentials");
        let (scheme, text) =
            authorization.to_str().ok().and_then(|it| it.split_once(' ')).ok_or_else(malformed)?;
        if scheme.eq_ignore_ascii_case("bearer") {
            return Ok(sasl.check_token(text.trim(), self.broker.clock.wall_ms())?.principal);
        }
        let pair = STANDARD.decode(text.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"));
        let pair = pair.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(malformed)?;
        let (user, password) = pair.split_once(':').ok_or_else(malformed)?;
        let (broker, gate, user, password) =
            (self.broker.clone(), self.gate.clone(), user.to_owned(), password.to_owned());
        let turn = self.password_checks.clone().acquire_owned().await;
        let checked = Broker::off_runtime(move || {
            // The work keeps the turn, since it goes on when its client has left.
            let _turn = turn;
            gate.sasl.as_ref().expect("it is the same gate").check_password(&broker, &user, &password)
        })
        .await;
        Ok(self.broker.settle(checked).await?.principal)
    }
}

fn turn_away(status: StatusCode, message: &str) -> Response {
    once(refuse(status, message))
}

fn challenge(sasl: &Sasl, message: &str) -> Response {
    let mut response = turn_away(StatusCode::UNAUTHORIZED, message);
    let has_tokens = sasl.settings.offers(Mechanism::OAuthBearer);
    let has_passwords = sasl.settings.mechanisms.len() > usize::from(has_tokens);
    let schemes = [
        has_passwords.then_some(r#"Basic realm="trunkline", charset="UTF-8""#),
        has_tokens.then_some("Bearer"),
    ];
    for scheme in schemes.into_iter().flatten() {
        response.headers_mut().append(header::WWW_AUTHENTICATE, HeaderValue::from_static(scheme));
    }
    response
}
