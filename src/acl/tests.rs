use std::net::IpAddr;

use super::Operation::{self, *};
use super::PatternType::{Literal, Prefixed};
use super::Permission::{Allow, Deny};
use super::Resource::{Cluster, Group, Topic};
use super::*;
use crate::settings::AuthorizerSettings;

const HOME: &str = "10.0.0.1";

fn acl(
    permission: Permission,
    user: &str,
    operation: Operation,
    pattern_type: PatternType,
    name: &str,
) -> Acl {
    let (name, principal, host) = (name.into(), format!("User:{user}").into(), "*".into());
    Acl { name, kind: Kind::Topic, pattern_type, principal, host, operation, permission }
}

fn table(all: &[Acl]) -> Acls {
    let mut acls = Acls::default();
    all.iter().for_each(|acl| acls.apply(acl.clone(), true));
    acls
}

fn rights_at(acls: &Acls, user: &str, address: &str, allows_unguarded: bool) -> Rights {
    let settings = AuthorizerSettings { super_users: vec!["User:root".into()], allows_unguarded };
    Authorizer::new(acls.clone(), Some(settings)).rights(Principal::user(user), address.parse().unwrap())
}

fn rights(acls: &Acls, user: &str) -> Rights {
    rights_at(acls, user, HOME, false)
}

#[test]
fn a_prefix_makes_a_tenant_and_a_denial_wins() {
    let acls =
        table(&[acl(Allow, "ann", All, Prefixed, "ann."), acl(Deny, "*", Write, Literal, "ann.frozen")]);
    let ann = rights(&acls, "ann");
    assert!(ann.allow(Write, Topic("ann.orders")) && ann.allow(Read, Topic("ann.frozen")));
    assert!(!ann.allow(Write, Topic("ann.frozen")) && !ann.allow(Read, Topic("ann")));
    assert!(!ann.allow(Read, Group("ann.orders")) && !ann.allow(Describe, Cluster));
    assert!(!rights(&acls, "bob").allow(Describe, Topic("ann.orders")));
    assert!(rights(&acls, "root").allow(Write, Topic("ann.frozen")));
}

#[test]
fn an_allowance_implies_describing_and_a_denial_does_not() {
    let acls = table(&[acl(Allow, "ann", Read, Literal, "*"), acl(Deny, "ann", Read, Literal, "secret")]);
    assert_eq!(rights(&acls, "ann").operations_on(Topic("open")), 1 << Read as i8 | 1 << Describe as i8);
    assert_eq!(rights(&acls, "ann").operations_on(Topic("secret")), 1 << Describe as i8);
}

#[test]
fn a_host_is_compared_as_an_address() {
    let at = |host: &str| Acl { host: host.into(), ..acl(Allow, "ann", Read, Literal, "t") };
    let mut acls = table(&[
        at("0:0:0:0:0:0:0:1"),
        at("::1"),
        at(HOME),
        at("localhost"),
        at("10.1.0.0/16"),
        at("fd00::/8"),
    ]);
    acls.apply(at("::1"), false);
    let may_read = |address| rights_at(&acls, "ann", address, false).allow(Read, Topic("t"));
    assert_eq!(["::1", "::ffff:10.0.0.1", "127.0.0.1"].map(may_read), [true, true, false]);
    assert_eq!(["10.1.255.3", "10.2.0.0", "fdff::1", "fe00::"].map(may_read), [true, false, true, false]);
}

#[test]
fn only_a_resource_without_any_acl_is_open_to_everyone() {
    let acls = table(&[acl(Allow, "ann", Read, Prefixed, "ann.")]);
    let bob = rights_at(&acls, "bob", HOME, true);
    assert!(bob.allow(Write, Topic("other")) && bob.allow(Alter, Cluster) && bob.allow_on_some_topic(Write));
    assert!(!bob.allow(Describe, Topic("ann.orders")));
}

#[test]
fn a_right_to_some_topic_needs_a_pattern_that_is_not_wholly_denied() {
    let may = |all: &[Acl]| rights(&table(all), "ann").allow_on_some_topic(Write);
    let (prefix, wildcard) = (acl(Allow, "ann", Write, Prefixed, "ab"), acl(Allow, "*", All, Literal, "*"));
    assert!(!may(&[acl(Allow, "ann", Read, Literal, "t"), acl(Allow, "bob", Write, Literal, "t")]));
    assert!(may(&[prefix.clone(), acl(Deny, "ann", Write, Literal, "ab")]));
    assert!(!may(&[prefix, acl(Deny, "*", All, Prefixed, "a")]));
    assert!(may(&[wildcard.clone(), acl(Deny, "ann", Write, Prefixed, "a")]));
    assert!(!may(&[wildcard, acl(Deny, "ann", Write, Literal, "*")]));
}

/// The rules as Kafka's manual states them, applied to every ACL in turn.
fn by_scan(all: &[Acl], (user, address): (&str, IpAddr), operation: Operation, name: &str) -> Option<bool> {
    let applying = all.iter().filter(|acl| match acl.pattern_type {
        Literal => [name, "*"].contains(&&*acl.name),
        Prefixed => name.starts_with(&*acl.name),
    });
    let own = applying.clone().filter(|acl| {
        [user, "*"].contains(&&acl.principal[5..]) && [&*address.to_string(), "*"].contains(&&*acl.host)
    });
    let says = |permission, operations: &[Operation]| {
        own.clone().any(|acl| acl.permission == permission && operations.contains(&acl.operation))
    };
    let enough: &[_] = if operation == Describe { &[All, Describe, Read, Write] } else { &[All, operation] };
    (applying.count() > 0).then(|| !says(Deny, &[All, operation]) && says(Allow, enough))
}

#[test]
fn decisions_agree_with_a_scan_through_random_changes() {
    const NAMES: [&str; 8] = ["a", "ab", "abc", "b", "*", "é", "éa", "ba"];
    for seed in 0..200 {
        let (mut random, mut acls, mut all) = (fastrand::Rng::with_seed(seed), Acls::default(), Vec::new());
        for _ in 0..60 {
            let mut pick = |choices: &[&'static str]| *random.choice(choices).unwrap();
            let (user, name, host) =
                (pick(&["ann", "bob", "*"]), pick(&NAMES), pick(&["*", HOME, "10.0.0.2"]));
            let permission = random.choice([Allow, Allow, Deny]).unwrap();
            let operation = random.choice([All, Read, Write, Describe]).unwrap();
            let new = acl(permission, user, operation, random.choice([Literal, Prefixed]).unwrap(), name);
            let old = random.choice(&all).cloned().filter(|_| random.u8(..5) < 2);
            let (changed, is_in_force) =
                old.map_or((Acl { host: host.into(), ..new }, true), |old| (old, false));
            all.retain(|acl| *acl != changed);
            all.extend(is_in_force.then(|| changed.clone()));
            acls.apply(changed, is_in_force);

            for (name, operation) in NAMES.into_iter().zip([Read, Write, Describe].into_iter().cycle()) {
                let expected = by_scan(&all, ("ann", HOME.parse().unwrap()), operation, name);
                for is_open in [false, true] {
                    let found = rights_at(&acls, "ann", HOME, is_open).allow(operation, Topic(name));
                    assert_eq!(
                        found,
                        expected.unwrap_or(is_open),
                        "seed {seed}: {operation:?} {name} {all:?}"
                    );
                }
            }
        }
        all.sort();
        assert_eq!(acls.find(&Filter::default()), all);
        all.into_iter().for_each(|acl| acls.apply(acl, false));
        assert_eq!(acls.size_bytes(), 0);
    }
}
