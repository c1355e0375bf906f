//! Amazon S3, Azure Blob Storage and Google Cloud Storage, and the stores that speak as they do.

mod address;
mod client;
mod credentials;
mod failure;
mod pinned;
mod upload;

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nybble_codecs::{Input, Object};
use object_store::{ObjectMeta, ObjectStoreExt};

pub(crate) use self::address::Address;
use self::client::Request;
pub(crate) use self::client::waiting_threads;
use self::pinned::{Pinned, bare};
pub(crate) use self::upload::upload;

/// One version of an object.
pub(crate) struct Found {
    pub(crate) size: u64,
    pub(crate) modified: SystemTime,
    pub(crate) stamp: String,
    pub(crate) input: Input,
}

/// What a folder holds, by name.
pub(crate) struct Listing {
    pub(crate) objects: Vec<(String, Found)>,
    pub(crate) folders: Vec<String>,
}

fn etag(meta: &ObjectMeta) -> io::Result<&str> {
    meta.e_tag
        .as_deref()
        .map(bare)
        .ok_or_else(|| io::Error::other("the store gives no ETag, so a change would go unseen"))
}

impl Found {
    fn new(address: Address, meta: &ObjectMeta) -> io::Result<Self> {
        // A listing may give fractions of a second, which headers lack.
        let seconds = u64::try_from(meta.last_modified.timestamp()).unwrap_or_default();
        let (url, size, etag) = (address.url(), meta.size, etag(meta)?);
        Ok(Self {
            size,
            modified: UNIX_EPOCH + Duration::from_secs(seconds),
            stamp: crate::stamp::of_object(&url, size, seconds, etag),
            input: Input::from_object(&url, Arc::new(Pinned::new(address, size, etag))),
        })
    }
}

fn meta(address: &Address) -> io::Result<ObjectMeta> {
    let key = address.key()?;
    if key.is_root() {
        return Err(io::Error::new(ErrorKind::NotFound, "it names no object"));
    }
    let request = Request::send(address, move |store| {
        let key = key.clone();
        async move { store.head(&key).await }
    });
    request?.wait()
}

pub(crate) fn head(address: &Address) -> io::Result<Found> {
    Found::new(address.clone(), &meta(address)?)
}

/// A store that cannot be reached is an error, and no sign that the object has gone.
pub(crate) fn exists(address: &Address) -> io::Result<bool> {
    match head(address) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}

/// An object's first `most` bytes.
pub(crate) fn read_start(address: &Address, most: u64) -> io::Result<Vec<u8>> {
    let (meta, mut bytes) = (meta(address)?, Vec::new());
    Pinned::new(address.clone(), meta.size, etag(&meta)?).read(0..most).take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Through all the pages of the reply. A folder that holds nothing is no error, but a missing bucket is.
pub(crate) fn list(folder: &Address) -> io::Result<Listing> {
    let prefix = folder.key()?;
    let own = prefix.clone();
    let request = Request::send(folder, move |store| {
        let prefix = prefix.clone();
        async move { store.list_with_delimiter(Some(&prefix)).await }
    });
    let reply = request?.wait()?;
    let found = |meta: &ObjectMeta| {
        let name = meta.location.filename().unwrap_or_default();
        Ok((name.to_owned(), Found::new(folder.child(name), meta)?))
    };
    Ok(Listing {
        // Consoles make a folder by putting an empty object at its name.
        objects: reply.objects.iter().filter(|meta| meta.location != own).map(found).collect::<io::Result<_>>()?,
        folders: reply.common_prefixes.iter().filter_map(|it| Some(it.filename()?.to_owned())).collect(),
    })
}

pub(crate) fn delete(address: &Address) -> io::Result<()> {
    let key = address.key()?;
    let request = Request::send(address, move |store| {
        let key = key.clone();
        async move { store.delete(&key).await }
    });
    request?.wait().or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
