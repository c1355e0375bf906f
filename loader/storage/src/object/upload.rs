//! Putting a file in a store, where it appears whole or not at all.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use object_store::path::Path as Key;
use object_store::{ObjectStoreExt, PutMode, WriteMultipart};

use super::address::Address;
use super::client::{Request, Store};

const LEAST_PART: u64 = 16 << 20;
/// S3's limit.
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;

/// Unless `may_replace`, it fails with `AlreadyExists` rather than replace an object.
pub(crate) fn upload(address: &Address, file: File, may_replace: bool) -> io::Result<()> {
    // An upload in parts has no such condition, and some stores ignore it.
    if !may_replace && super::exists(address)? {
        return Err(ErrorKind::AlreadyExists.into());
    }
    let (key, size, file) = (address.key()?, file.metadata()?.len(), Arc::new(file));
    let mode = if may_replace { PutMode::Overwrite } else { PutMode::Create };
    let request = Request::send(address, move |store| {
        let (key, file, mode) = (key.clone(), Arc::clone(&file), mode.clone());
        async move {
            if size > LEAST_PART {
                return in_parts(store, &key, &file, size).await;
            }
            store.put_opts(&key, read(&file, 0, size)?.into(), mode.into()).await.map(drop)
        }
    });
    request?.wait()
}

fn read(file: &File, start: u64, length: u64) -> object_store::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    let read = nybble_platform::read_exact_at(file, &mut bytes, start);
    read.map(|()| bytes).map_err(|error| object_store::Error::Generic { store: "disk", source: error.into() })
}

async fn in_parts(store: Store, key: &Key, file: &File, size: u64) -> object_store::Result<()> {
    let part = LEAST_PART.max(size.div_ceil(MOST_PARTS));
    let mut upload = WriteMultipart::new_with_chunk_size(store.put_multipart(key).await?, part as usize);
    for start in (0..size).step_by(part as usize) {
        match upload.wait_for_capacity(PARTS_AT_ONCE).await.and_then(|()| read(file, start, part.min(size - start))) {
            Ok(bytes) => upload.put(bytes.into()),
            Err(error) => {
                // Parts that are left cost money, and nothing else.
                let _ = upload.abort().await;
                return Err(error);
            }
        }
    }
    upload.finish().await.map(drop)
}
