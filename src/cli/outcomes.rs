//! The result of doing one thing to many names. What was done is printed even if something else failed.

use super::table::{Table, row};
use super::{Failure, report};
use crate::client::ClientError;

/// Further failures are only counted.
const MAX_SHOWN_FAILURES: usize = 20;

#[derive(Default)]
pub(super) struct Outcomes {
    done: Vec<(String, &'static str)>,
    failures: Vec<ClientError>,
}

impl Outcomes {
    pub fn note(&mut self, name: &str, outcome: Result<&'static str, ClientError>) {
        match outcome {
            Ok(word) => self.done.push((name.to_owned(), word)),
            Err(failure) => self.failures.push(failure),
        }
    }

    /// For a failure after which nothing more is tried.
    pub fn unless_broken<T>(&mut self, outcome: Result<T, ClientError>) -> Option<T> {
        outcome.map_err(|failure| self.failures.insert(0, failure)).ok()
    }

    pub fn finish(mut self, columns: &'static [&'static str; 2], is_json: bool) -> Result<(), Failure> {
        self.done.sort_unstable();
        let printed = match self.done.is_empty() && !self.failures.is_empty() && !is_json {
            true => Ok(()),
            false => {
                Table::new(columns, self.done.iter().map(|(name, word)| row![name, word])).print(is_json)
            }
        };
        if self.failures.len() > 1 {
            self.failures.iter().take(MAX_SHOWN_FAILURES).for_each(|failure| report(failure));
            return Err(format!("{} failed, and {} did not", self.failures.len(), self.done.len()).into());
        }
        self.failures.pop().map_or_else(|| Ok(printed?), |failure| Err(failure.into()))
    }
}
