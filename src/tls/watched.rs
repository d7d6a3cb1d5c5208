//! Something that is made from files, and made again when they change.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

const MAX_FILE_BYTES: u64 = 4 << 20;

pub struct Watched<I, T> {
    in_use: RwLock<Arc<T>>,
    /// The last input, good or bad, so that each change is reported once. Comparing contents, and not times,
    /// notices every way of replacing a file.
    seen: Mutex<Result<I, String>>,
}

impl<I: PartialEq, T> Watched<I, T> {
    pub fn new(input: I, make: impl FnOnce(&I) -> Result<T, String>) -> Result<Self, String> {
        Ok(Self { in_use: RwLock::new(Arc::new(make(&input)?)), seen: Mutex::new(Ok(input)) })
    }

    pub fn get(&self) -> Arc<T> {
        self.in_use.read().clone()
    }

    /// Returns whether there was a change. After an error, what was in use stays so.
    pub fn update(
        &self,
        input: Result<I, String>,
        make: impl FnOnce(&I) -> Result<T, String>,
    ) -> Result<bool, String> {
        let mut seen = self.seen.lock();
        if *seen == input {
            return Ok(false);
        }
        *seen = input;
        let made = make(seen.as_ref().map_err(Clone::clone)?)?;
        *self.in_use.write() = Arc::new(made);
        Ok(true)
    }
}

pub fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let read = || {
        // Opening a pipe would wait for ever.
        let metadata = path.metadata()?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
            return Err(std::io::Error::other("expected a file of up to 4 MiB"));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    read().map_err(|error| format!("cannot read {path:?}: {error}"))
}

/// A file's text, whichever byte order mark an editor gave it.
pub fn text_of(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
