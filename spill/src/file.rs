//! Files that have no names, so that no one else can open them, and that vanish with the process however it ends.
//!
//! Their blocks outlive it on the disk, so all of them are encrypted, under a key that is only ever in memory.

use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::error::Unspecified;
use nybble_diagnostics::{Error, ErrorKind, Result};

/// A file's space comes back when its last extent is dropped, so a new file is begun at this size.
const FILE_SIZE: u64 = 256 << 20;

static KEY: LazyLock<Result<LessSafeKey, Unspecified>> = LazyLock::new(|| {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes)?;
    UnboundKey::new(&AES_256_GCM, &bytes).map(LessSafeKey::new)
});
/// Each extent's number is its nonce.
static EXTENTS: AtomicU64 = AtomicU64::new(0);

fn cipher(number: u64) -> Result<(&'static LessSafeKey, Nonce)> {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&number.to_le_bytes());
    Ok((KEY.as_ref().map_err(|_| failure("no key could be made"))?, Nonce::assume_unique_for_key(nonce)))
}

/// Makes no file until it is written to. Clones share their files.
#[derive(Clone, Debug, Default)]
pub struct Spill {
    latest: Arc<Mutex<Option<Extent>>>,
}

/// Bytes on disk.
#[derive(Clone, Debug)]
pub struct Extent {
    file: Arc<File>,
    start: u64,
    pub length: u64,
    number: u64,
}

impl Spill {
    pub fn write(&self, bytes: &[u8]) -> Result<Extent> {
        let mut own = Vec::with_capacity(bytes.len() + AES_256_GCM.tag_len());
        own.extend_from_slice(bytes);
        self.seal(own)
    }

    fn seal(&self, mut bytes: Vec<u8>) -> Result<Extent> {
        let number = EXTENTS.fetch_add(1, Ordering::Relaxed);
        let (key, nonce) = cipher(number)?;
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut bytes).map_err(failure)?;
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let (file, start) = match &*latest {
            Some(Extent { file, start, length, .. }) if start + length < FILE_SIZE => {
                (Arc::clone(file), start + length)
            }
            _ => (Arc::new(tempfile::tempfile().map_err(failure)?), 0),
        };
        nybble_platform::write_all_at(&file, &bytes, start).map_err(failure)?;
        Ok(latest.insert(Extent { file, start, length: bytes.len() as u64, number }).clone())
    }

    pub fn write_batch(&self, batch: &RecordBatch) -> Result<Extent> {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(batch)?;
        self.seal(writer.into_inner()?)
    }
}

impl Extent {
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.length as usize];
        nybble_platform::read_exact_at(&self.file, &mut bytes, self.start).map_err(failure)?;
        let (key, nonce) = cipher(self.number)?;
        let opened = key.open_in_place(nonce, Aad::empty(), &mut bytes).map_err(|_| failure("a file was changed"))?;
        let length = opened.len();
        bytes.truncate(length);
        Ok(bytes)
    }

    pub fn read_batch(&self) -> Result<RecordBatch> {
        StreamDecoder::new().decode(&mut self.read()?.into())?.ok_or_else(|| failure("a file was cut short"))
    }
}

pub(crate) fn failure(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Resources, format!("cannot spill to {}: {why}", std::env::temp_dir().display()))
        .with_help("set TMPDIR to a folder with room, or for the stage raise memory_limit")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_disk_holds_no_plaintext_and_a_change_to_it_is_noticed() {
        let (spill, secret) = (Spill::default(), b"4111111111111111".repeat(4));
        let extents = [spill.write(&secret).unwrap(), spill.write(&secret).unwrap()];
        let mut stored = vec![0; 2 * extents[0].length as usize];
        nybble_platform::read_exact_at(&extents[0].file, &mut stored, 0).unwrap();
        assert!(!stored.windows(8).any(|bytes| bytes == &secret[..8]));
        assert_ne!(stored[..16], stored[extents[1].start as usize..][..16]);
        nybble_platform::write_all_at(&extents[0].file, &[!stored[3]], 3).unwrap();
        assert!(extents[0].read().unwrap_err().to_string().contains("a file was changed"));
        assert_eq!(extents[1].read().unwrap(), secret);
    }
}
