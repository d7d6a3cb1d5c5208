//! The part of a search that lies on sets which this node does not lead. Their masters run it, one after the other,
//! and send what they find.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{FindError, MessageId, Query, Search};
use crate::batch::{Batch, Builder, Offset, Record};
use crate::broker::sets::{Answers, Question, Sender};
use crate::broker::{Broker, Pending};
use crate::cluster::link::Writer;

/// For one step.
const PATIENCE: Duration = Duration::from_secs(60);
/// How many threads of the pool for cold reads search for other sets.
const MAX_STEPS: usize = 4;

/// A search, as another set is asked for it.
#[derive(Clone, Serialize, Deserialize)]
pub enum Quest {
    Query { topic: Uuid, query: Query },
    Id { topic: Uuid, partition: i32, offset: Offset },
}

#[derive(Serialize, Deserialize)]
struct Step {
    /// Each record's partition and offset, and a batch that holds it alone.
    found: Vec<(i32, Offset, Vec<u8>)>,
    /// Whether the search goes on, or why it failed.
    outcome: Result<bool, String>,
}

pub(super) struct Elsewhere {
    pub quest: Quest,
    /// Those that are yet to be asked.
    pub sets: Vec<u32>,
    pub answers: Option<Answers>,
}

pub(in crate::broker) struct GuestSearches(Semaphore);

impl Default for GuestSearches {
    fn default() -> Self {
        Self(Semaphore::new(MAX_STEPS))
    }
}

impl Search {
    /// Like [`Search::step`], for the partitions that it leaves out. Only a record's id has its offset.
    pub async fn step_elsewhere(
        &mut self,
        broker: &Broker,
        mut each: impl FnMut(MessageId, &Record<'_>),
    ) -> Result<bool, FindError> {
        let Elsewhere { quest, sets, answers } = &mut self.elsewhere;
        let mut asked = match answers.take() {
            Some(asked) => asked,
            None if let Some(set) = sets.pop() => {
                broker.ask_for_many(set, &Question::Find(quest.clone())).await?
            }
            None => return Ok(false),
        };
        let Step { found, outcome } = broker.next_answer(&mut asked, PATIENCE).await?;
        for (partition, offset, batch) in found {
            let records = Batch::parse(&batch).and_then(|batch| batch.records());
            let records = records.map_err(|error| FindError::Elsewhere(error.to_string()))?;
            let id = MessageId { topic: self.topic.id, partition, offset };
            records.iter().flatten().for_each(|record| each(id, &record));
        }
        *answers = outcome.map_err(FindError::Elsewhere)?.then_some(asked);
        Ok(true)
    }
}

impl Broker {
    pub(in crate::broker) async fn search_for_other_set(
        self: &Arc<Self>,
        from: Sender,
        quest: Quest,
        out: &mut Writer,
    ) -> io::Result<()> {
        self.catches_up_with(from).await;
        let search = match quest {
            Quest::Id { topic, partition, offset } => self.find_by_id(MessageId { topic, partition, offset }),
            Quest::Query { topic, query } => self.find_in(|catalog| catalog.topic_by_id(topic), query),
        };
        let mut search = match self.settle(search).await {
            Ok(search) => search,
            Err(error) => {
                return out
                    .send(&Some(Step { found: Vec::new(), outcome: Err(error.to_string()) }), &[])
                    .await;
            }
        };
        loop {
            let (broker, turn) = (self.clone(), self.guest_searches.0.acquire().await);
            let step: Pending<Step>;
            (step, search) = Self::off_runtime(move || {
                let mut found = Vec::new();
                let outcome = search.step(&broker, |id, record| {
                    let mut batch = Builder::new(record.timestamp_ms);
                    batch.push_content(record.content);
                    found.push((id.partition, id.offset, batch.finish()));
                });
                (outcome.map(|it| Step { found, outcome: it.map_err(|error| error.to_string()) }), search)
            })
            .await;
            drop(turn);
            let step = self.settle(step).await;
            out.send(&Some(&step), &[]).await?;
            if step.outcome != Ok(true) {
                return Ok(());
            }
        }
    }
}
