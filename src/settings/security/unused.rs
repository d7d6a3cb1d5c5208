//! Finds the security keys that do nothing, so that none is accepted in silence.
//!
//! Where a listener is secured, a key that nobody knows may be a protection that was misspelt or that we lack. It
//! stops the start. A key that is known to be idle gets a warning.

use std::collections::BTreeMap;

use super::first_users::FIRST_USERS;
use super::sasl::{FAILURE_DELAY, HANDLER, JAAS, MAX_SESSION, TIMEOUT};
use super::tls::{CLIENT_AUTH, PROTOCOLS};
use super::{ClientAuth, Mechanism, SASL_ROWS, Security, TLS_ROWS};
use crate::settings::layers::Given;
use crate::settings::schema::{bare, items};
use crate::settings::values::Values;
use crate::settings::warnings::near_miss;
use crate::settings::{Settings, SettingsError, authorizer, broker, scoped};

/// Keys, and starts of keys, that protect nothing here: they serve a broker's own connections to others, Java's
/// keystores or a container's start script.
const HARMLESS: &str = "\
    ssl.endpoint.identification.algorithm ssl.protocol ssl.key.password ssl.keystore.password \
    ssl.truststore.password ssl.key.credentials ssl.keystore.credentials ssl.truststore.credentials \
    ssl.keystore.filename ssl.truststore.filename ssl.keymanager. ssl.trustmanager. ssl.secure.random. ssl.allow. \
    sasl.mechanism.inter. sasl.mechanism.controller. sasl.kerberos. sasl.login. sasl.client.callback. \
    sasl.oauthbearer.token. sasl.oauthbearer.jwks.endpoint.refresh. sasl.oauthbearer.jwks.endpoint.retry. \
    sasl.oauthbearer.scope sasl.oauthbearer.scope. sasl.oauthbearer.client. sasl.oauthbearer.assertion. \
    sasl.oauthbearer.header. sasl.oauthbearer.jwt.retriever. principal.builder.class num.network.threads";
const PRINCIPAL_BUILDER: &str = "principal.builder.class";
const INTER_BROKER: &str = "security.inter.broker.protocol";

/// Returns warnings, a line each.
pub fn unused(merged: &BTreeMap<String, Given>, settings: &Settings) -> Result<Vec<String>, SettingsError> {
    let values = &settings.broker_config.started;
    let admin = settings.admin_listener.as_ref().map(|it| &it.access);
    let all: Vec<&Security> = settings.securities().collect();
    let links = settings.cluster.as_ref().map(|it| &it.security);
    let is_secured = all.iter().any(|it| it.is_secured()) || links.is_some_and(|it| it.stores.is_some());
    let (mut idle, mut warnings) = (Vec::new(), Vec::new());
    for (name, given) in merged.iter().filter(|(_, given)| !given.text.is_empty()) {
        if name == INTER_BROKER && !given.text.eq_ignore_ascii_case("PLAINTEXT") && !is_secured {
            return Err(
                given.invalid("the setting listeners does not provide TLS or SASL; add such a listener")
            );
        }
        let (scope, row) = match scoped::find(name) {
            Some((scope, row)) => (Some(scope), row),
            None => match broker::find(name) {
                Some(row) => (None, row),
                None if is_secured => {
                    refuse_unknown(name, given)?;
                    continue;
                }
                None => continue,
            },
        };
        if settings.authorizer.is_none() && authorizer::is_restriction(given) {
            warnings
                .push(format!("{given}: ACLs are off, and all may do anything; set authorizer.class.name"));
        }
        if !TLS_ROWS.iter().chain(SASL_ROWS).any(|it| it.name == row.name) {
            continue;
        }
        if row.is_secret() && given.text.contains("${") && values.given("config.providers").is_some() {
            return Err(
                given.invalid("there are no config providers to fill in ${...}; use a KAFKA_ variable")
            );
        }
        if links.is_some_and(|it| it.uses(scope.as_deref(), row.name)) {
            continue;
        }
        if !all.iter().any(|it| uses(it, scope.as_deref(), row.name)) {
            let is_of_links = |scope: &str| links.is_some_and(|it| scoped::fold(&it.listener) == scope);
            if is_secured && scope.is_some_and(|it| !is_listener(values, &all, &it) && !is_of_links(&it)) {
                return Err(given.invalid("it names no listener, or no mechanism, that there is"));
            }
            idle.push(bare(&given.key));
        } else if row.name == PROTOCOLS && items(&given.text).any(|it| it < "TLSv1.2") {
            warnings.push(format!("{given}: the versions before TLSv1.2 are not served"));
        }
    }
    if !idle.is_empty() {
        warnings.push(format!("no listener uses these security settings: {}", idle.join(", ")));
    }
    for Security { listener, .. } in
        settings.listeners.iter().map(|it| &it.security).filter(|it| ignores_client_auth(values, it))
    {
        let own = format!("{}{}.{CLIENT_AUTH}", scoped::PREFIX, listener.to_ascii_lowercase());
        warnings
            .push(format!("as in Kafka, the SASL_SSL listener {listener} ignores {CLIENT_AUTH}; set {own}"));
    }
    if admin.is_some_and(|it| !it.is_loopback && it.security.sasl.is_some() && it.security.tls.is_none()) {
        warnings.push(
            "the admin listener takes passwords without TLS; set admin.security.protocol=SASL_SSL".into(),
        );
    }
    Ok(warnings)
}

fn refuse_unknown(name: &str, given: &Given) -> Result<(), SettingsError> {
    let folded = scoped::fold(name);
    if name.ends_with(PRINCIPAL_BUILDER) && !given.text.ends_with(".DefaultKafkaPrincipalBuilder") {
        return Err(given.invalid("there are no Java plugins; see ssl.principal.mapping.rules"));
    }
    // What follows a listener's name, which may itself hold SSL or SASL.
    let tail = name.strip_prefix(scoped::PREFIX).map_or(Some(name), |rest| Some(rest.split_once('.')?.1));
    let meant = tail
        .and_then(near_miss)
        .filter(|meant| TLS_ROWS.iter().chain(SASL_ROWS).chain(authorizer::ROWS).any(|it| it.name == *meant));
    let is_harmless =
        HARMLESS.split(' ').any(|it| if it.ends_with('.') { name.contains(it) } else { name.ends_with(it) });
    let is_about_security = [scoped::PREFIX, "ssl.", "sasl."].iter().any(|start| folded.starts_with(start));
    if is_harmless || !is_about_security && meant.is_none() {
        return Ok(());
    }
    let hint = meant.map(|meant| format!(" (did you mean {meant}?)")).unwrap_or_default();
    Err(given
        .invalid(&format!("Trunkline has no such security setting{hint}; remove the key to run without it")))
}

/// Whether a key of this scope means anything to the listener.
fn uses(security: &Security, scope: Option<&str>, key: &str) -> bool {
    let is_own = scope.is_none_or(|scope| scope == scoped::fold(&security.listener));
    let names = |mechanism: Mechanism| {
        scope == Some(&scoped::fold(&format!("{}.{}", security.listener, mechanism.name())))
    };
    let mut mechanisms =
        security.sasl.iter().flat_map(|sasl| &sasl.mechanisms).map(|(mechanism, _)| *mechanism);
    let checks_clients = security.tls.as_ref().is_some_and(|tls| tls.client_auth != ClientAuth::None);
    match key {
        JAAS => mechanisms.any(|it| it == Mechanism::Plain && names(it)),
        FIRST_USERS => mechanisms.any(|it| matches!(it, Mechanism::Scram(_))),
        MAX_SESSION | HANDLER => mechanisms.any(|it| is_own || names(it)),
        TIMEOUT | FAILURE_DELAY => is_own && security.is_secured(),
        _ if key.starts_with("sasl.oauthbearer.") => {
            mechanisms.any(|it| it == Mechanism::OAuthBearer && (is_own || names(it)))
        }
        _ if key.starts_with("ssl.truststore.") || key.starts_with("ssl.principal.") => {
            is_own && checks_clients
        }
        _ if key.starts_with("ssl.") => is_own && security.tls.is_some(),
        _ => is_own && security.sasl.is_some(),
    }
}

/// Whether the settings know a scope at all, if only as a listener that is not opened.
fn is_listener(values: &Values, opened: &[&Security], scope: &str) -> bool {
    let lists = ["controller.listener.names", "listener.security.protocol.map"];
    let named = lists.into_iter().flat_map(|key| items(values.text(key).unwrap_or_default()));
    let mut names =
        named.filter_map(|item| item.split(':').next()).chain(opened.iter().map(|it| &*it.listener));
    let suffixes = ["", ".plain", ".scram.sha.256", ".scram.sha.512", ".oauthbearer", ".gssapi"];
    names.any(|name| {
        scope.strip_prefix(&scoped::fold(name.trim())).is_some_and(|rest| suffixes.contains(&rest))
    })
}

fn ignores_client_auth(values: &Values, security: &Security) -> bool {
    let own = values.within(&security.listener);
    own.given(CLIENT_AUTH).is_some_and(|given| given.text != "none")
        && security.tls.as_ref().is_some_and(|tls| tls.client_auth == ClientAuth::None)
}
