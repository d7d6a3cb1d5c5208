//! Trying again while a cluster settles.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::client::{ClientError, PATIENCE};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// The time left for one operation. A refusal may take as long to pass as a reply to come.
pub struct Patience {
    deadline: Instant,
    pause: Duration,
}

impl Default for Patience {
    fn default() -> Patience {
        Patience { deadline: Instant::now() + PATIENCE, pause: FIRST_PAUSE }
    }
}

impl Patience {
    /// Pauses after a refusal that Kafka defines as passing. Gives any other error back, and a late one too.
    pub async fn outlast(&mut self, failure: ClientError) -> Result<(), ClientError> {
        let is_passing = matches!(&failure, ClientError::Refused { error, .. } if error.is_retriable());
        if !is_passing || Instant::now() >= self.deadline {
            return Err(failure);
        }
        sleep(self.pause).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}
