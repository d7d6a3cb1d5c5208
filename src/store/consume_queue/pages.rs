//! The pages of sealed indexes that this thread has read lately.
//!
//! An index is never read where it is mapped: the kernel may drop a page that was verified, and bring it back with
//! a flipped bit, or with a signal in place of a bad sector. Items come from a copy that was verified as it was
//! made. Each thread keeps its own, so a lookup takes no lock.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::store::Position;
use crate::store::error::Result;

pub const PAGE_BYTES: usize = 4096;
/// Enough for the directory of 30,000 queues.
const KEPT_PAGES: usize = 256;

/// Tells the pages of one opened index from those of all others.
#[derive(Clone, Copy)]
pub struct Owner {
    id: u64,
    /// It does not follow from the id, so that a seeded run keeps the same pages each time.
    first_slot: u32,
}

struct Slot {
    /// The owner's id and the page's number.
    name: Option<(u64, u64)>,
    bytes: [u8; PAGE_BYTES],
}

thread_local! {
    static SLOTS: RefCell<[Option<Box<Slot>>; KEPT_PAGES]> = const { RefCell::new([const { None }; KEPT_PAGES]) };
}

impl Owner {
    pub fn new(base: Position) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Relaxed), first_slot: crc32fast::hash(&base.0.to_le_bytes()) }
    }

    /// Shows a page to `read`. If it is not at hand, `load` must first fill and verify it.
    #[inline]
    pub fn with_page<T>(
        self,
        page: u64,
        load: impl FnOnce(&mut [u8; PAGE_BYTES]) -> Result<()>,
        read: impl FnOnce(&[u8; PAGE_BYTES]) -> T,
    ) -> Result<T> {
        SLOTS.with_borrow_mut(|slots| {
            let slot = slots[(u64::from(self.first_slot) + page) as usize % KEPT_PAGES]
                .get_or_insert_with(|| Box::new(Slot { name: None, bytes: [0; PAGE_BYTES] }));
            if slot.name != Some((self.id, page)) {
                slot.name = None;
                load(&mut slot.bytes)?;
                slot.name = Some((self.id, page));
            }
            Ok(read(&slot.bytes))
        })
    }
}
