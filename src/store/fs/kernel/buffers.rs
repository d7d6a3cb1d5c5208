//! Aligned memory for direct reads, from a pool of a fixed size.
//!
//! Fresh memory costs more to fault in than a direct read costs, so slabs are used again. A slab is one huge
//! page where the kernel has one, which makes a long read a single segment for the device.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use memmap2::{MmapMut, MmapRaw};
use parking_lot::Mutex;

pub const SLAB_BYTES: usize = 2 << 20;
const MAX_SLABS: usize = 32;
const MAX_IDLE_ROUNDS: u32 = 25;

#[derive(Default)]
pub struct Buffers(Mutex<Pool>);

#[derive(Default)]
struct Pool {
    /// One that only this list holds is free.
    slabs: Vec<Arc<MmapRaw>>,
    idle_rounds: u32,
}

impl Buffers {
    /// A whole slab, unless all are in use.
    pub fn take(&self) -> Option<Buffer> {
        let Pool { slabs, idle_rounds } = &mut *self.0.lock();
        *idle_rounds = 0;
        let number = slabs.iter_mut().position(|slab| Arc::get_mut(slab).is_some()).unwrap_or(slabs.len());
        if number == slabs.len() && number < MAX_SLABS {
            let slab = MmapMut::map_anon(SLAB_BYTES).ok()?;
            #[cfg(target_os = "linux")]
            let _ = slab.advise(memmap2::Advice::HugePage);
            slabs.push(Arc::new(slab.into()));
        }
        Some(Buffer { slab: slabs.get(number)?.clone(), range: 0..SLAB_BYTES })
    }

    /// Gives the free slabs back to the system once so many calls in a row have seen none taken.
    pub fn release_if_idle(&self) {
        let Pool { slabs, idle_rounds } = &mut *self.0.lock();
        *idle_rounds = idle_rounds.saturating_add(1);
        if *idle_rounds > MAX_IDLE_ROUNDS {
            slabs.retain(|slab| Arc::strong_count(slab) > 1);
        }
    }
}

/// A part of a slab that no other buffer overlaps. It starts out with whatever was read into it before.
pub struct Buffer {
    slab: Arc<MmapRaw>,
    range: Range<usize>,
}

impl Buffer {
    /// Cuts off the first bytes, if there are so many.
    pub fn split_to(&mut self, bytes: usize) -> Option<Buffer> {
        (bytes <= self.range.len()).then(|| {
            self.range.start += bytes;
            Buffer { slab: self.slab.clone(), range: self.range.start - bytes..self.range.start }
        })
    }

    pub fn size(&self) -> usize {
        self.range.len()
    }

    pub(super) fn address(&self) -> *mut u8 {
        self.slab.as_mut_ptr().wrapping_add(self.range.start)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range lies within the slab, which `self` keeps mapped and which started as zeros. Only
        // the kernel writes to it, and only while a `ReadQueue` owns `self` and lends it to nobody.
        unsafe { slice::from_raw_parts(self.address(), self.size()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slab_is_not_used_again_while_any_part_of_it_lives() {
        let buffers = Buffers::default();
        let first_parts = std::iter::from_fn(|| buffers.take()?.split_to(1));
        let mut parts: Vec<_> = first_parts.take(2 * MAX_SLABS).collect();
        assert_eq!(parts.len(), MAX_SLABS);
        let freed = parts.swap_remove(3).address();
        assert_eq!(buffers.take().unwrap().address(), freed);
    }

    #[test]
    fn an_idle_pool_keeps_only_the_slabs_in_use() {
        let buffers = Buffers::default();
        let [held, _] = [buffers.take(), buffers.take()].map(Option::unwrap);
        let slabs_after = |rounds| {
            (0..rounds).for_each(|_| buffers.release_if_idle());
            buffers.0.lock().slabs.len()
        };
        assert_eq!([slabs_after(MAX_IDLE_ROUNDS), slabs_after(1)], [2, 1]);
        assert!(held.as_ref().iter().all(|byte| *byte == 0));
    }
}
