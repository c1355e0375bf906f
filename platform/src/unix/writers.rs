//! The files that other processes hold open for writing, from `/proc`. Other systems than Linux show none.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::{Writer, file_status};

/// The name of the file itself, if `path` is a link.
fn real_name(path: &Path) -> Option<OsString> {
    let target = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
    Some(target.as_deref().unwrap_or(path).file_name()?.to_owned())
}

/// How long a listing of descriptors serves. A file that was opened and written since then is still a recent one.
const FRESH: Duration = Duration::from_secs(1);

/// The descriptors of other processes. Linux shows a user's own processes, and root all of them.
struct Descriptors {
    listed: Instant,
    /// By the name of the file, the process and the descriptor's link.
    by_name: HashMap<OsString, Vec<(u32, PathBuf)>>,
}

impl Descriptors {
    fn list() -> Self {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let own_id = std::process::id();
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for process in entries(Path::new("/proc")) {
            let id = process.file_name().to_str().and_then(|name| name.parse().ok());
            let Some(id) = id.filter(|id| *id != own_id) else { continue };
            for link in entries(&process.path().join("fd")).map(|descriptor| descriptor.path()) {
                let target = fs::read_link(&link).ok().filter(|target| target.is_absolute());
                if let Some(name) = target.as_deref().and_then(Path::file_name) {
                    by_name.entry(name.to_owned()).or_default().push((id, link));
                }
            }
        }
        Self { listed: Instant::now(), by_name }
    }
}

/// The files that other processes hold open. Listing them takes long on a busy host, so sources share one listing.
#[derive(Default)]
pub struct OpenFiles(Mutex<Option<Descriptors>>);

impl OpenFiles {
    /// Descriptors of other names are not followed, as one could lead to a mount that hangs.
    pub fn writer(&self, path: &Path) -> Option<Writer> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.take_if(|known| known.listed.elapsed() > FRESH);
        let namesakes = known.get_or_insert_with(Descriptors::list).by_name.get(&real_name(path)?)?;
        let identity = file_status(path).ok()?.identity;
        let writes_it = |link: &Path| {
            // A descriptor's link has the owner's write bit if it was opened for writing.
            link.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
                && file_status(link).is_ok_and(|file| file.identity == identity)
        };
        namesakes.iter().find(|(_, link)| writes_it(link)).map(|(id, _)| Writer { process: Some(*id) })
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_shared_listing_tells_writers_from_readers_and_forgets_one_that_has_closed() {
        let folder = tempfile::tempdir().unwrap();
        let (written, read) = (folder.path().join("WRITTEN"), folder.path().join("READ"));
        fs::write(&read, "").unwrap();
        let mut holder = Command::new("sleep");
        holder.arg("60").stdin(fs::File::open(&read).unwrap()).stderr(Stdio::null());
        let mut child = holder.stdout(fs::File::create(&written).unwrap()).spawn().unwrap();
        drop(holder);

        let open_files = OpenFiles::default();
        let (of_written, of_read) = (open_files.writer(&written), open_files.writer(&read));
        child.kill().unwrap();
        child.wait().unwrap();

        assert_eq!(of_written, Some(Writer { process: Some(child.id()) }));
        assert_eq!(of_read, None);
        assert_eq!(open_files.writer(&written), None);
    }
}
