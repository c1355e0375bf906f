//! The URL of an object, or of a folder of them.

use std::io;
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Cloud {
    Amazon,
    Azure,
    Google,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address {
    pub(super) cloud: Cloud,
    /// Such as `s3://bucket`.
    pub(super) bucket: String,
    /// As it is typed, with nothing escaped, and no slash at either end.
    key: String,
}

impl Address {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let (scheme, rest) = path.to_str()?.split_once("://")?;
        let (cloud, scheme) = match scheme.to_ascii_lowercase().as_str() {
            "s3" | "s3a" => (Cloud::Amazon, "s3"),
            "az" | "abfs" | "abfss" => (Cloud::Azure, "az"),
            "gs" => (Cloud::Google, "gs"),
            _ => return None,
        };
        let rest = nybble_platform::with_slashes(rest);
        let (bucket, key) = rest.split_once('/').unwrap_or((&rest, ""));
        Some(Self { cloud, bucket: format!("{scheme}://{bucket}"), key: key.trim_end_matches('/').to_owned() })
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/{}", self.bucket, self.key)
    }

    pub(crate) fn parent(&self) -> Self {
        Self { key: self.key.rsplit_once('/').map_or("", |(above, _)| above).to_owned(), ..self.clone() }
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        let key = if self.key.is_empty() { name.to_owned() } else { format!("{}/{name}", self.key) };
        Self { key, ..self.clone() }
    }

    pub(super) fn key(&self) -> io::Result<object_store::path::Path> {
        object_store::path::Path::parse(&self.key).map_err(io::Error::other)
    }
}
