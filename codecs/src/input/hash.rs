//! The hash by which a ledger knows a file's content.

use std::sync::Arc;

use nybble_diagnostics::Result;

use super::Input;
use crate::options::Compression;

/// What [`Input::hash`] finds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Content {
    /// BLAKE3, in lower-case hex.
    pub hash: String,
    /// Bytes hashed.
    pub length: u64,
}

impl Input {
    /// Hashes the content after decompression.
    pub fn hash(&self, compression: Compression) -> Result<Content> {
        Ok(self.hash_starts(compression, &[u64::MAX])?.swap_remove(0))
    }

    /// Hashes the content's first bytes, in one pass, for each of `lengths`, which rise.
    pub fn hash_starts(&self, compression: Compression, lengths: &[u64]) -> Result<Vec<Content>> {
        /// Enough for threads to share, yet little to keep resident.
        const STEP: u64 = 16 << 20;
        let mut hasher = blake3::Hasher::new();
        let mut window = self.window(compression, &Arc::default())?;
        let hash_to = |&limit: &u64| loop {
            let wanted = STEP.min(limit.saturating_sub(hasher.count()));
            let (bytes, start) = window.share();
            let length = window.unread().len().min(wanted as usize);
            bytes.with_range(start..start + length, |bytes| match length {
                ..0x20000 => hasher.update(&bytes[..length]),
                _ => hasher.update_rayon(&bytes[..length]),
            });
            window.advance(length);
            if length == 0 && (wanted == 0 || !window.refill().map_err(|error| self.explain(&error))?) {
                self.check_unchanged(Some(&bytes))?;
                return Ok(Content { hash: hasher.finalize().to_hex().to_string(), length: hasher.count() });
            }
        };
        lengths.iter().map(hash_to).collect()
    }
}
