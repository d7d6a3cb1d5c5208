//! Connections between nodes. Each begins with a `greeting`, in which both ends show who they are, and then carries
//! frames. The [`Dialer`] opens and accepts them, and a [`Caller`] keeps them for questions and answers.

mod caller;
mod dialer;
mod frames;
mod greeting;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::caller::Caller;
pub use self::dialer::{Dialer, SetupError};
pub use self::frames::{Reader, Writer};

/// What a connection is for. A new kind goes last, since its number is what is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Channel {
    /// From one member of a set to another, one way.
    Shipping,
    /// Between controllers.
    Raft,
    /// A broker's reports, and the controller's views.
    Heartbeat,
    /// An operator's orders and questions, for the controller.
    Orders,
    /// A client's request, for the node that can serve it.
    Forward,
    /// Between the masters of different sets.
    Sets,
    /// Asking a peer for what a damaged segment has lost.
    Mending,
}

pub struct Link {
    /// The node at the other end.
    pub peer: i32,
    pub channel: Channel,
    pub reader: Reader,
    pub writer: Writer,
}

impl Link {
    /// Answers a [`Caller`]'s questions one by one, until the link ends.
    pub async fn answer<Q: DeserializeOwned, A: Serialize, F: Future<Output = (A, Bytes)>>(
        mut self,
        mut answer: impl FnMut(Q, Bytes) -> F,
    ) {
        while let Ok((question, payload)) = self.reader.receive().await {
            let (header, payload) = answer(question, payload).await;
            if self.writer.send(&header, &payload).await.is_err() {
                break;
            }
        }
    }
}
