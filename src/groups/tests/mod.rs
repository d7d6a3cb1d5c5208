//! Transcripts of groups at work. Clients go by name; the bench remembers the ids they were given.

mod catalog;
mod consumer;
mod durability;
mod formats;
mod offsets;
mod patterns;
mod rebalance;
mod reconciliation;
mod removal;
mod sessions;
mod static_members;
mod transactions;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::mem;

use bytes::Bytes;
use uuid::Uuid;

use super::*;
use catalog::Catalog;

const GROUP: &str = "g";
const SESSION_MS: i64 = 10_000;
const REBALANCE_MS: i64 = 60_000;
const DELAY_MS: i64 = 3_000;
const NOTHING: [&str; 0] = [];

fn settings() -> GroupSettings {
    GroupSettings { initial_rebalance_delay_ms: DELAY_MS as i32, max_size: 100, ..GroupSettings::default() }
}

fn protocols(names: &[&str]) -> Vec<Protocol> {
    names
        .iter()
        .map(|&name| Protocol { name: name.into(), metadata: Bytes::from(format!("for {name}")) })
        .collect()
}

/// A member id without its nonce.
fn name_of(member_id: &str) -> &str {
    member_id.split('-').next().unwrap()
}

#[derive(Clone, Default)]
struct Client {
    member_id: Arc<str>,
    instance_id: Option<Arc<str>>,
    generation: i32,
    /// From the last join that succeeded; empty unless it leads.
    followers: Option<Vec<MemberDescription>>,
    /// From the last sync that succeeded.
    assignment: Option<Bytes>,
}

impl Client {
    fn caller(&self) -> Caller<'_> {
        let identity = Identity { member_id: &self.member_id, instance_id: self.instance_id.as_deref() };
        Caller { group: GROUP, generation: self.generation, identity }
    }
}

/// Plays the coordinator and the clients. A client whose name starts with a capital is a static member.
struct Bench {
    groups: Groups,
    catalog: Catalog,
    log: Vec<GroupRecord>,
    /// The log's length after each unit.
    unit_ends: Vec<usize>,
    now_ms: i64,
    clients: BTreeMap<String, Client>,
    parked: HashMap<Ticket, String>,
    serial: u64,
    replies: Vec<String>,
}

impl Bench {
    fn new() -> Bench {
        Bench::with(settings())
    }

    fn with(settings: GroupSettings) -> Bench {
        Bench {
            groups: Groups::new(&settings),
            catalog: Catalog::default(),
            log: Vec::new(),
            unit_ends: Vec::new(),
            now_ms: 0,
            clients: BTreeMap::new(),
            parked: HashMap::default(),
            serial: 0,
            replies: Vec::new(),
        }
    }

    /// A stable group in generation 1, led by the first name, in which each is assigned its own name.
    fn stable(names: &[&str]) -> Bench {
        let mut bench = Bench::new();
        for name in names {
            bench.join(name);
        }
        bench.wait(if names.len() == 1 { DELAY_MS } else { 2 * DELAY_MS });
        bench.assign(names[0], &names.iter().map(|&name| (name, name)).collect::<Vec<_>>());
        for name in names {
            assert_eq!(bench.sync(name), [format!("{name} gets {name:?}")]);
        }
        bench
    }

    fn now(&self) -> Now {
        Now { steady_ms: self.now_ms, wall_ms: 1_700_000_000_000 + self.now_ms }
    }

    fn client(&mut self, name: &str) -> &mut Client {
        let instance_id = name.starts_with(char::is_uppercase).then(|| name.into());
        self.clients.entry(name.into()).or_insert(Client { instance_id, generation: -1, ..Client::default() })
    }

    fn ticket(&mut self, name: &str) -> Ticket {
        self.serial += 1;
        self.parked.insert(Ticket(self.serial), name.into());
        Ticket(self.serial)
    }

    fn join(&mut self, name: &str) -> Vec<String> {
        self.join_with(name, |_| {})
    }

    fn join_with(&mut self, name: &str, adjust: impl FnOnce(&mut Join)) -> Vec<String> {
        let ticket = self.ticket(name);
        let client = self.client(name).clone();
        let mut join = Join {
            member_id: client.member_id,
            instance_id: client.instance_id,
            client_id: name.into(),
            client_host: "/127.0.0.1".into(),
            session_timeout_ms: SESSION_MS as i32,
            rebalance_timeout_ms: REBALANCE_MS as i32,
            protocol_type: "consumer".into(),
            protocols: protocols(&["range"]),
            nonce: Uuid::from_u128(ticket.0.into()),
            can_reserve_id: false,
            can_skip_assignment: true,
            names_hidden_topic: false,
        };
        adjust(&mut join);
        self.visit(|visit| visit.join(join, ticket));
        self.heard()
    }

    fn sync(&mut self, name: &str) -> Vec<String> {
        self.assign(name, &[])
    }

    fn assign(&mut self, name: &str, shares: &[(&str, &str)]) -> Vec<String> {
        let ids: Vec<_> = shares.iter().map(|(name, _)| self.client(name).member_id.clone()).collect();
        let assignments = ids.iter().zip(shares).map(|(id, (_, share))| (&**id, share.as_bytes())).collect();
        self.sync_with(name, &Sync { assignments, ..Sync::default() })
    }

    fn sync_with(&mut self, name: &str, sync: &Sync<'_>) -> Vec<String> {
        let (ticket, client) = (self.ticket(name), self.client(name).clone());
        self.visit(|visit| visit.sync(client.caller(), sync, ticket));
        self.heard()
    }

    fn heartbeat(&mut self, name: &str) -> Result<(), ResponseError> {
        let client = self.client(name).clone();
        self.visit(|visit| visit.heartbeat(client.caller()))
    }

    fn leave(&mut self, name: &str) -> Vec<String> {
        let client = mem::take(self.client(name));
        self.clients.remove(name);
        if let Err(error) = self.remove(client.caller().identity) {
            self.replies.push(format!("{name} {error:?}"));
        }
        self.heard()
    }

    fn remove(&mut self, identity: Identity<'_>) -> Result<(), ResponseError> {
        self.visit(|visit| visit.leave(&[identity]))?[0]
    }

    fn commit(&mut self, name: &str, topic: &str, partition: i32, offset: i64) -> Result<(), ResponseError> {
        let client = self.client(name).clone();
        let committed = Committed::new(offset, -1, "", self.now().wall_ms, None);
        let record = committed.record(&GROUP.into(), topic, partition, &settings())?;
        let id = self.catalog.shape(topic).map_or(Uuid::nil(), |shape| shape.id);
        let commit = Commit { kind: CommitKind::ByEpoch, partitions: &[(id, partition)] };
        self.visit(|visit| visit.commit(client.caller(), &commit, vec![record]))
    }

    fn read(&mut self, mut page: Page) {
        page.read(false, || true);
        self.visit(|visit| visit.return_page(page));
    }

    /// Lets the searches finish and time pass, stopping at every deadline.
    fn wait(&mut self, duration_ms: i64) -> Vec<String> {
        while let Some(page) = self.groups.take_page(&self.catalog) {
            self.read(page);
        }
        let until_ms = self.now_ms + duration_ms;
        while let Some(deadline_ms) = self.groups.next_deadline_ms().filter(|&ms| ms <= until_ms) {
            self.now_ms = self.now_ms.max(deadline_ms);
            let now = self.now();
            let (_, effects) = expire(self, now).unwrap();
            self.carry_out(effects);
        }
        self.now_ms = until_ms;
        self.heard()
    }

    /// Like `wait`, while these clients heartbeat every second.
    fn wait_beating(&mut self, duration_ms: i64, names: &[&str]) -> Vec<String> {
        let mut heard = Vec::new();
        for _ in 0..duration_ms / 1000 {
            for name in names {
                let _ = self.heartbeat(name);
            }
            heard.extend(self.wait(1000));
        }
        heard
    }

    fn restart(&mut self) {
        self.groups = replay(&self.groups.settings, &self.log);
        self.groups.resume(self.now_ms);
        self.parked.clear();
    }

    fn append(&mut self, records: Vec<GroupRecord>) {
        for record in records {
            self.groups.apply(&record.key, record.value.as_deref()).unwrap();
            self.log.push(record);
        }
        self.unit_ends.push(self.log.len());
    }

    fn visit<T>(&mut self, act: impl FnOnce(&mut Visit<'_>) -> T) -> T {
        let now = self.now();
        let mut visit = Visit::new(self, GROUP, now);
        let result = act(&mut visit);
        let effects = visit.finish();
        self.carry_out(effects);
        result
    }

    fn carry_out(&mut self, effects: Effects) {
        for (ticket, reply) in effects.joins {
            let name = self.parked.remove(&ticket).expect("one reply per ticket");
            let client = self.client(&name);
            let text = match reply {
                Ok(joined) => {
                    (client.member_id, client.generation) = (joined.member_id.clone(), joined.generation);
                    client.followers = Some(joined.members.clone());
                    tell_joined(&joined)
                }
                Err(JoinRefused { error, member_id }) => {
                    client.member_id =
                        if error == ResponseError::UnknownMemberId { "".into() } else { member_id };
                    format!("{error:?}")
                }
            };
            self.replies.push(format!("{name} {text}"));
        }
        for (ticket, reply) in effects.syncs {
            let name = self.parked.remove(&ticket).expect("one reply per ticket");
            self.client(&name).assignment = reply.as_ref().ok().map(|assigned| assigned.assignment.clone());
            self.replies.push(match reply {
                Ok(assigned) => format!("{name} gets {:?}", String::from_utf8_lossy(&assigned.assignment)),
                Err(error) => format!("{name} {error:?}"),
            });
        }
    }

    fn heard(&mut self) -> Vec<String> {
        self.replies.sort();
        mem::take(&mut self.replies)
    }

    /// The group's state and its members' names.
    fn state(&self) -> String {
        let Some(group) = self.groups.describe(GROUP) else { return "absent".into() };
        format!("{} [{}]", group.state.name(), names(&group.members))
    }
}

impl Ledger for Bench {
    fn state(&mut self) -> (&mut Groups, &dyn Topics) {
        (&mut self.groups, &self.catalog)
    }

    fn write(&mut self, records: Vec<GroupRecord>) {
        self.append(records);
    }

    fn is_taken(&self, _group: &str) -> bool {
        false
    }
}

fn names(members: &[MemberDescription]) -> String {
    let mut names: Vec<_> = members.iter().map(|member| name_of(&member.member_id)).collect();
    names.sort();
    names.join(" ")
}

fn tell_joined(joined: &Joined) -> String {
    let mut text = if joined.leader == joined.member_id {
        format!("leads [{}]", names(&joined.members))
    } else {
        assert!(joined.members.is_empty());
        format!("follows {}", name_of(&joined.leader))
    };
    write!(text, " in {} by {}", joined.generation, joined.protocol).unwrap();
    if joined.skip_assignment {
        text += ", not assigning";
    }
    text
}

/// The latest record of each key, without tombstones, in log order.
fn compact(log: &[GroupRecord]) -> Vec<&GroupRecord> {
    let mut seen = BTreeSet::new();
    let mut kept: Vec<_> = log.iter().rev().filter(|r| seen.insert(&r.key) && r.value.is_some()).collect();
    kept.reverse();
    kept
}

fn replay<'a>(settings: &GroupSettings, log: impl IntoIterator<Item = &'a GroupRecord>) -> Groups {
    let mut groups = Groups::new(settings);
    for record in log {
        groups.apply(&record.key, record.value.as_deref()).unwrap();
    }
    groups
}
