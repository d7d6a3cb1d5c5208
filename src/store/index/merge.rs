//! Reading several sorted runs as one.

use std::sync::Arc;

use super::run::{Cursor, Item, Run};
use crate::store::error::StoreError;

/// How far ahead in each run a merge looks at first, and once it has gone on for a while.
const FIRST_STEP: usize = 8;
const MAX_STEP: usize = 2048;

/// A run that could not be read, and why.
pub struct Unreadable<T>(pub Arc<Run<T>>, pub StoreError);

/// The items of some runs in order, each once.
///
/// It sorts a block at a time. A heap would mispredict several branches for each item.
pub struct Merge<'a, T: Item> {
    cursors: Vec<Cursor<'a, T>>,
    step: usize,
    block: Vec<T>,
    at: usize,
}

impl<'a, T: Item> Merge<'a, T> {
    pub fn from(runs: &'a [Arc<Run<T>>], from: T) -> Result<Self, Box<Unreadable<T>>> {
        let seek = |run| Cursor::seek(run, from).map_err(|error| Unreadable(Arc::clone(run), error));
        let cursors = runs.iter().map(seek).collect::<Result<_, _>>()?;
        Ok(Self { cursors, step: FIRST_STEP, block: Vec::new(), at: 0 })
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<T>, Box<Unreadable<T>>> {
        if self.at >= self.block.len() {
            self.take_block()?;
        }
        self.at += 1;
        Ok(self.block.get(self.at - 1).copied())
    }

    /// Takes from every run what lies up to the least of the items a step ahead.
    #[inline(never)]
    fn take_block(&mut self) -> Result<(), Box<Unreadable<T>>> {
        for cursor in &mut self.cursors {
            cursor.fill().map_err(|error| Unreadable(cursor.run.clone(), error))?;
        }
        let ahead =
            self.cursors.iter().filter_map(|cursor| cursor.buffered().iter().take(self.step).next_back());
        self.block.clear();
        if let Some(&last) = ahead.min() {
            self.cursors
                .iter_mut()
                .for_each(|cursor| self.block.extend_from_slice(cursor.take_through(last)));
        }
        T::sort(&mut self.block);
        self.block.dedup();
        (self.at, self.step) = (0, MAX_STEP.min(2 * self.step));
        Ok(())
    }
}
