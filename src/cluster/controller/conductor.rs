//! What the leading controller does next. It has no I/O and no clock, and all that it knows beyond the view is
//! what the brokers have told it since it took the lead.

use std::collections::BTreeMap;

use super::change::{Change, Edit};
use super::election::Election;
use crate::batch::Epoch;
use crate::cluster::{MemberId, Members, Node, ReplicaSet, Report, Roster, Stance, View};
use crate::settings::MAX_MEMBERS;

pub struct Conductor {
    pub(super) session_ms: i64,
    began_ms: i64,
    /// Each with when it came. Those of silent brokers are dropped.
    reports: BTreeMap<MemberId, (Report, i64)>,
    /// Those whose link has ended, and who need not be waited for.
    lost: Members,
    pub(super) elections: BTreeMap<u32, Election>,
}

impl Conductor {
    pub fn new(session_ms: i64, now_ms: i64) -> Self {
        let (reports, lost, elections) = Default::default();
        Self { session_ms, began_ms: now_ms, reports, lost, elections }
    }

    pub fn hear(&mut self, report: Report, now_ms: i64) {
        self.lost.remove(&report.id);
        self.reports.insert(report.id, (report, now_ms));
    }

    /// Notes that the link on which a broker last reported has ended.
    pub fn lose(&mut self, member: MemberId) {
        self.reports.remove(&member);
        self.lost.insert(member);
    }

    /// Those of the brokers that are alive.
    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.reports.values().map(|(report, _)| report)
    }

    pub(super) fn report(&self, member: MemberId) -> Option<&Report> {
        self.reports.get(&member).map(|(report, _)| report)
    }

    /// Not being heard means nothing until each broker has had the time to find this leader.
    fn is_dead(&self, member: MemberId, now_ms: i64) -> bool {
        self.report(member).is_none()
            && (self.lost.contains(&member) || now_ms - self.began_ms >= self.session_ms)
    }

    /// To be asked after each report and each change, and at least twenty times a session.
    pub fn decide(&mut self, view: &View, now_ms: i64) -> Option<Change> {
        self.reports.retain(|_, (_, heard_ms)| now_ms - *heard_ms < self.session_ms);
        self.lost.retain(|member| view.knows(*member));
        let of_sets = view.sets.iter().find_map(|(&number, set)| {
            let next = self.hold_election(number, set, now_ms).or_else(|| self.grant_proposal(number, set));
            next.or_else(|| self.enrol(view, number, set)).map(|set| Edit::of_set(number, set))
        });
        of_sets.or_else(|| self.register(view, now_ms)).or_else(|| self.found(view)).map(|edit| edit.on(view))
    }

    fn register(&self, view: &View, now_ms: i64) -> Option<Edit> {
        let arrived = self.reports().find(|Report { id, node, .. }| {
            let is_removed = view.sets.get(&node.set).is_some_and(|set| set.has_dropped(*id));
            // Of two processes with one id, the first keeps it.
            let may_have_id = |known: &Node| {
                known.disk == id.disk || self.is_dead(MemberId { disk: known.disk, ..*id }, now_ms)
            };
            !is_removed && view.nodes.get(&id.node).is_none_or(|known| known != node && may_have_id(known))
        });
        arrived.map(|report| Edit::Node(report.id.node, Some(report.node.clone()))).or_else(|| {
            view.nodes.iter().find_map(|(&id, node)| {
                let member = MemberId { node: id, disk: node.disk };
                if view.sets.get(&node.set).is_some_and(|set| set.has_dropped(member)) {
                    return Some(Edit::Node(id, None));
                }
                (node.is_serving && self.is_dead(member, now_ms)).then(|| {
                    tracing::warn!("{member} has fallen silent");
                    Edit::Node(id, Some(Node { is_serving: false, ..node.clone() }))
                })
            })
        })
    }

    fn registered<'a>(&'a self, view: &'a View, set: u32) -> impl Iterator<Item = &'a Report> {
        self.reports().filter(move |report| report.node.set == set && view.knows(report.id))
    }

    /// A new set's members are those with the longest log, such as a lone broker's. The others join as they catch up.
    fn found(&self, view: &View) -> Option<Edit> {
        let new_sets = self.reports().map(|it| it.node.set).filter(|set| !view.sets.contains_key(set));
        let (number, founders, longest) = new_sets.into_iter().find_map(|number| {
            let founders: Vec<_> = self.registered(view, number).take(MAX_MEMBERS).collect();
            let longest = *founders.iter().max_by_key(|it| it.ballot.length())?;
            founders.iter().all(|it| founders.len() >= it.set_size).then_some((number, founders, longest))
        })?;
        let latest = founders.iter().map(|it| it.ballot.fence.max(it.ballot.last_epoch)).max().flatten();
        let holders = founders.iter().filter(|it| it.ballot.length() == longest.ballot.length());
        let members: Members = holders.map(|it| it.id).collect();
        tracing::info!("founding set {number} with {} nodes", founders.len());
        let set = ReplicaSet {
            epoch: latest.map_or(Epoch(0), Epoch::next),
            master: None,
            former: None,
            successor: None,
            roster: Roster { version: 0, rules: longest.rules, in_sync: members.clone(), members },
            wanted: founders.iter().map(|it| it.id).collect(),
            removed: Members::new(),
            lossy_elections: 0,
            last_lossy_epoch: None,
        };
        Some(Edit::of_set(number, set))
    }

    /// A node joins its set by starting, and a new disk takes the place of its node's old one.
    fn enrol(&self, view: &View, number: u32, set: &ReplicaSet) -> Option<ReplicaSet> {
        let mut newcomers = self.registered(view, number).map(|it| it.id);
        newcomers.find_map(|id| {
            let others = set.wanted.iter().filter(|it| it.node != id.node);
            let is_new = !set.wanted.contains(&id) && !set.removed.contains(&id);
            (is_new && others.clone().count() < MAX_MEMBERS).then(|| {
                tracing::info!("{id} joins set {number}");
                ReplicaSet { wanted: others.copied().chain([id]).collect(), ..set.clone() }
            })
        })
    }

    fn grant_proposal(&self, number: u32, set: &ReplicaSet) -> Option<ReplicaSet> {
        let report = self.report(set.master?).filter(|it| it.ballot.fence == Some(set.epoch))?;
        let Stance::Master { proposal: Some(roster), .. } = &report.stance else { return None };
        let is_sound = roster.in_sync.contains(&report.id) && roster.in_sync.is_subset(&roster.members);
        (is_sound && roster.version == set.roster.version + 1).then(|| {
            let nodes = |members: &Members| members.iter().map(|it| it.node).collect::<Vec<_>>();
            tracing::info!(members = ?nodes(&roster.members), in_sync = ?nodes(&roster.in_sync), "set {number} has changed");
            ReplicaSet { roster: roster.clone(), ..set.clone() }
        })
    }
}

impl ReplicaSet {
    /// Whether a member was removed, and the master has carried that out.
    fn has_dropped(&self, member: MemberId) -> bool {
        self.removed.contains(&member) && !self.roster.members.contains(&member)
    }
}
