//! The real conductor over a stand-in for consensus: changes are applied in one order, but late, or never, and also
//! those of a leader that has since been replaced.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use trunkline::unstable::cluster::View;
use trunkline::unstable::cluster::controller::{Change, Conductor, Order};
use trunkline::unstable::cluster::member::Input;

use super::network::Parcel;
use super::plan::{CONTROLLER, SESSION_MS};
use super::world::World;

#[derive(Default)]
pub struct Controller {
    pub view: View,
    /// `None` while there is no leader.
    pub conductor: Option<Conductor>,
    /// Each with when it is committed.
    proposed: VecDeque<(i64, Change)>,
    /// The revision that each broker was last sent, and when.
    told: BTreeMap<i32, (u64, i64)>,
}

impl Controller {
    pub fn is_idle(&self) -> bool {
        self.proposed.is_empty()
    }
}

impl World {
    pub fn elect_a_controller(&mut self) {
        self.controller.conductor = Some(Conductor::new(SESSION_MS, self.now_ms));
    }

    fn propose(&mut self, change: Change) {
        self.controller
            .proposed
            .push_back((self.now_ms + self.rng.i64(0..=self.network.max_delay_ms), change));
    }

    pub fn order(&mut self, order: Order) -> bool {
        let obeyed = self.controller.conductor.as_ref().map(|it| it.obey(&self.controller.view, order));
        let Some(change) = obeyed.and_then(Result::ok).and_then(|it| it.change) else { return false };
        self.trace(format_args!("{order:?}"));
        self.propose(change);
        true
    }

    pub fn run_controller(&mut self) {
        let now_ms = self.now_ms;
        while let Some(parcel) = self.network.receive(CONTROLLER, now_ms) {
            match (&mut self.controller.conductor, parcel) {
                (Some(conductor), Parcel::Report(report)) => conductor.hear(report, now_ms),
                (Some(conductor), Parcel::Lost(member)) => conductor.lose(member),
                _ => {}
            }
        }
        while let Some((_, change)) = self.controller.proposed.pop_front_if(|(at_ms, _)| *at_ms <= now_ms) {
            let text = self.is_verbose.then(|| format!("{change:?}"));
            if self.controller.view.apply(change) {
                self.trace(text.unwrap_or_default());
            }
        }
        let Controller { view, conductor: Some(conductor), proposed, told } = &mut self.controller else {
            return;
        };
        for &node in self.nodes.keys() {
            if told
                .get(&node)
                .is_none_or(|&(revision, ms)| revision < view.revision || now_ms - ms > SESSION_MS / 2)
            {
                told.insert(node, (view.revision, now_ms));
                let parcel = Parcel::ForMember(Input::View(Arc::new(view.clone())));
                self.network.send(&mut self.rng, now_ms, (CONTROLLER, node), parcel);
            }
        }
        if let Some(change) = proposed.is_empty().then(|| conductor.decide(view, now_ms)).flatten() {
            self.propose(change);
        }
    }
}
