//! Fields that responses of every family have.

use kafka_protocol::protocol::StrBytes;

use crate::catalog::Refusal;

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

/// An outcome as a response's error code and message.
pub fn code_and_message<T>(outcome: Result<T, Refusal>) -> (i16, Option<StrBytes>) {
    match outcome {
        Ok(_) => (0, None),
        Err(Refusal { error, mut message }) => {
            // It may quote the client, and a string in a response has a limit.
            message.truncate(message.floor_char_boundary(i16::MAX as usize));
            (error.code(), Some(message.into()))
        }
    }
}
