//! The requests of idempotent and transactional producers, and of the tools that inspect them.

mod init_producer_id;

super::apis::apis! {
    init_producer_id: InitProducerId, InitProducerIdRequest, immediate, Appends;
}
