//! Sets of partitions, kept as runs, so that a million consecutive partitions cost as much as one.

use std::ops::Range;
use std::sync::Arc;

use uuid::Uuid;

/// Stands for every number that no partition can have, so that a run's end cannot overflow.
const NO_PARTITION: i32 = i32::MAX - 1;

/// Consecutive partitions of one topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Run {
    pub topic: Uuid,
    pub start: i32,
    pub end: i32,
    /// The member epoch in which their holder got them; zero where nobody holds them.
    pub epoch: i32,
}

impl Run {
    pub fn new(topic: Uuid, partitions: Range<i32>) -> Run {
        Run { topic, start: partitions.start, end: partitions.end, epoch: 0 }
    }

    pub fn single(topic: Uuid, partition: i32) -> Run {
        let start = if (0..NO_PARTITION).contains(&partition) { partition } else { NO_PARTITION };
        Run::new(topic, start..start + 1)
    }

    pub fn count(&self) -> u64 {
        (self.start..self.end).len() as u64
    }

    /// Passes on the pieces of this run, and whether each lies in one of `covers`, which are in order.
    pub fn cut(self, covers: impl Iterator<Item = Range<i32>>, mut piece: impl FnMut(Run, bool)) {
        let mut start = self.start;
        for cover in covers {
            let (from, to) = (cover.start.max(start), cover.end.min(self.end));
            if from < to {
                if start < from {
                    piece(Run { start, end: from, ..self }, false);
                }
                piece(Run { start: from, end: to, ..self }, true);
                start = to;
            }
        }
        if start < self.end {
            piece(Run { start, ..self }, false);
        }
    }
}

/// Its runs are in order, apart, and as long as they can be, so equal sets compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitions(Arc<[Run]>);

/// Takes runs in any order, overlapping too.
impl FromIterator<Run> for Partitions {
    fn from_iter<I: IntoIterator<Item = Run>>(given: I) -> Partitions {
        let mut runs = Vec::new();
        for run in given {
            extend(&mut runs, run);
        }
        runs.sort_unstable();
        let mut apart: Vec<Run> = Vec::with_capacity(runs.len());
        for mut run in runs {
            if let Some(last) = apart.last().filter(|last| last.topic == run.topic) {
                run.start = run.start.max(last.end);
            }
            extend(&mut apart, run);
        }
        Partitions(apart.into())
    }
}

fn extend(runs: &mut Vec<Run>, run: Run) {
    match runs.last_mut() {
        _ if run.start >= run.end => {}
        Some(last) if (last.topic, last.end, last.epoch) == (run.topic, run.start, run.epoch) => {
            last.end = run.end
        }
        _ => runs.push(run),
    }
}

impl Partitions {
    pub fn of(partitions: impl IntoIterator<Item = (Uuid, i32)>) -> Partitions {
        partitions.into_iter().map(|(topic, partition)| Run::single(topic, partition)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each topic with its partitions, in order.
    pub fn topics(&self) -> impl Iterator<Item = (Uuid, impl Iterator<Item = i32>)> {
        self.by_topic().map(|runs| (runs[0].topic, runs.iter().flat_map(|run| run.start..run.end)))
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = Run> {
        self.0.iter().copied()
    }

    pub(super) fn by_topic(&self) -> impl Iterator<Item = &[Run]> {
        self.0.chunk_by(|one, next| one.topic == next.topic)
    }

    pub(super) fn epoch_of(&self, topic: Uuid, partition: i32) -> Option<i32> {
        self.touching(Run::single(topic, partition)).next().map(|run| run.epoch)
    }

    pub(super) fn overlaps(&self, other: &Partitions) -> bool {
        self.runs().any(|run| other.touching(run).next().is_some())
    }

    /// Those that `other` has too, and the rest. Both keep their epochs.
    pub(super) fn split(&self, other: &Partitions) -> (Partitions, Partitions) {
        let (mut inside, mut outside) = (Vec::new(), Vec::new());
        for run in self.runs() {
            run.cut(other.touching(run).map(|cover| cover.start..cover.end), |piece, is_inside| {
                if is_inside { inside.push(piece) } else { outside.push(piece) }
            });
        }
        (Partitions::from_iter(inside), Partitions::from_iter(outside))
    }

    pub(super) fn without(&self, other: &Partitions) -> Partitions {
        self.split(other).1
    }

    pub(super) fn union(&self, other: &Partitions) -> Partitions {
        self.runs().chain(other.runs()).collect()
    }

    pub(super) fn in_topics(&self, is_wanted: impl Fn(Uuid) -> bool) -> Partitions {
        self.by_topic().filter(|runs| is_wanted(runs[0].topic)).flatten().copied().collect()
    }

    pub(super) fn with_epoch(&self, epoch: i32) -> Partitions {
        self.runs().map(|run| Run { epoch, ..run }).collect()
    }

    fn touching(&self, run: Run) -> impl Iterator<Item = &Run> {
        let first = self.0.partition_point(|own| (own.topic, own.end) <= (run.topic, run.start));
        self.0[first..].iter().take_while(move |own| own.topic == run.topic && own.start < run.end)
    }
}
