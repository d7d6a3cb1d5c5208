//! Answering the masters of other sets.

use std::io;
use std::sync::Arc;

use serde::Serialize;

use super::letter::{Letter, Question, Sender};
use crate::batch::Epoch;
use crate::broker::Broker;
use crate::catalog::Catalog;
use crate::cluster::link::{Link, Writer};

async fn answer(writer: &mut Writer, answer: Option<impl Serialize>) -> io::Result<()> {
    writer.send(&answer, &[]).await
}

impl Broker {
    /// Serves a link of [`Channel::Sets`](crate::cluster::link::Channel::Sets) until it ends. Any member may be
    /// given one.
    pub async fn serve_set_link(self: Arc<Self>, mut link: Link) {
        while let Ok((letter, _)) = link.reader.receive().await {
            let Letter { to, from, question } = letter;
            let served = match self.is_master_in(to) {
                true => tokio::select! {
                    biased;
                    () = self.deposed() => break,
                    served = self.serve_question(from, question, &mut link.writer) => served,
                },
                false => answer(&mut link.writer, None::<()>).await,
            };
            if served.is_err() {
                break;
            }
        }
    }

    fn is_master_in(&self, (set, epoch): (u32, Epoch)) -> bool {
        let own_epoch =
            self.peers.as_ref().and_then(|peers| Some(peers.routes.borrow().mastery.as_ref()?.epoch));
        // Without a catalog it cannot tell which of its queues a question is about.
        set == self.own_set() && own_epoch == Some(epoch) && self.read_catalog(Catalog::is_initialised).value
    }

    async fn serve_question(
        self: &Arc<Self>,
        from: Sender,
        question: Question,
        out: &mut Writer,
    ) -> io::Result<()> {
        match question {
            Question::Catalog(cursor) => self.feed_catalog(cursor, out).await,
            Question::Checks(checks) => answer(out, Some(self.answer_checks(from, checks).await)).await,
            Question::Markers(markers) => answer(out, self.take_markers(from, markers).await).await,
            Question::Enrolments(topics) => answer(out, self.tell_enrolments(&topics).await).await,
            Question::ShareProgress(topics) => answer(out, self.tell_progress(from, &topics).await).await,
            Question::ShareOrder(order) => answer(out, self.take_share_order(from, order).await).await,
            Question::CaughtUp(offsets) => answer(out, Some(self.tell_caught_up(offsets).await)).await,
            Question::Find(quest) => self.search_for_other_set(from, quest, out).await,
            Question::Measure(wanted) => answer(out, Some(self.measure_here(wanted).await)).await,
        }
    }
}
