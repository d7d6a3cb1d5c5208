//! One attempt of a member to become the master of a set without a controller.
//!
//! It first only asks where the others stand, so that an attempt that cannot succeed disturbs nobody. Then it fences
//! those who answered, and judges again by their logs, which can no longer change.

use super::verdict::{Answers, judge, last_master, next_epoch};
use crate::batch::Epoch;
use crate::cluster::member::letter::{Canvass, Message, Standing};
use crate::cluster::member::post::Post;
use crate::cluster::member::{Host, Profile};
use crate::settings::Addresses;

pub(super) struct Candidacy {
    accepts_loss: bool,
    answers: Answers,
    /// Once it fences: the epoch, and those of the answers whose members have voted, each with its final log.
    election: Option<(Epoch, Answers)>,
    until_ms: i64,
    repeat_ms: i64,
}

pub(super) enum Turn {
    Undecided,
    /// The member must now vote for itself.
    Stand {
        epoch: Epoch,
        is_last_master: bool,
    },
    Won {
        epoch: Epoch,
        is_lossy: bool,
    },
    /// This node is the master, in this epoch.
    Led(i32, Epoch),
    Lost(String),
}

fn patience_ms(profile: &Profile) -> i64 {
    profile.session_ms() / 2
}

impl Candidacy {
    pub fn new<H: Host>(post: &Post<H>, accepts_loss: bool) -> Self {
        let until_ms = post.now_ms + patience_ms(&post.profile);
        Self { accepts_loss, answers: Answers::new(), election: None, until_ms, repeat_ms: post.now_ms }
    }

    pub fn hear(&mut self, node: i32, standing: Standing) {
        let Some((epoch, votes)) = &mut self.election else {
            self.answers.insert(node, standing);
            return;
        };
        if let Some(&answer) = self.answers.get(&node).filter(|_| standing.ballot.fence == Some(*epoch)) {
            let mut vote = Standing { was_current: answer.was_current && standing.was_current, ..answer };
            (vote.ballot.last_epoch, vote.ballot.end) = standing.ballot.length();
            votes.insert(node, vote);
        }
    }

    pub fn turn<H: Host>(&mut self, post: &mut Post<H>, members: &Addresses, own: Standing) -> Turn {
        let candidate = post.profile.id.node;
        self.hear(candidate, own);
        let (heard, asked) = match &self.election {
            None => (&self.answers, members.keys().copied().collect::<Vec<_>>()),
            Some((_, votes)) => (votes, self.answers.keys().copied().collect()),
        };
        let silent: Vec<_> = asked.into_iter().filter(|it| !heard.contains_key(it)).collect();
        if let Some((&node, master)) = heard.iter().find(|(_, it)| it.is_master) {
            return Turn::Led(node, master.ballot.fence.unwrap_or_default());
        }
        if !silent.is_empty() && post.now_ms < self.until_ms {
            if post.now_ms >= self.repeat_ms {
                self.repeat_ms = post.now_ms + post.profile.beat_ms() / 2;
                silent.into_iter().for_each(|node| post.send(node, Message::Canvass(self.question(node))));
            }
            return Turn::Undecided;
        }
        if self.election.as_ref().is_some_and(|(epoch, _)| own.ballot.fence != Some(*epoch)) {
            return Turn::Lost("another node is being promoted".to_owned());
        }
        let is_lossy = match judge(members, candidate, heard) {
            Err(why) if !self.accepts_loss => return Turn::Lost(why),
            verdict => verdict.is_err(),
        };
        if let Some((epoch, _)) = self.election {
            return Turn::Won { epoch, is_lossy };
        }
        let epoch = next_epoch(members, candidate, heard, is_lossy);
        let is_last_master = last_master(members, heard) == Some(candidate);
        self.election = Some((epoch, Answers::new()));
        (self.until_ms, self.repeat_ms) = (post.now_ms + patience_ms(&post.profile), post.now_ms);
        Turn::Stand { epoch, is_last_master }
    }

    fn question(&self, node: i32) -> Canvass {
        match (&self.election, self.answers.get(&node)) {
            (Some((epoch, _)), Some(answer)) => Canvass::Fence { epoch: *epoch, over: answer.ballot.fence },
            _ => Canvass::Inquire,
        }
    }
}
