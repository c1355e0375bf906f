//! What each item promises, on whichever system this runs.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::time::Duration;

use nybble_platform::{
    Access, FileKind, create_file, create_folder, exposure, file_status, lock_folder, read_exact_at, sync_folder,
    write_all_at,
};

#[test]
fn a_write_keeps_a_files_identity_and_a_replacement_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let (path, other) = (folder.path().join("SALES"), folder.path().join("OTHER"));
    fs::write(&path, "one").unwrap();
    fs::write(&other, "two").unwrap();
    let first = file_status(&path).unwrap();
    assert_eq!((first.kind, first.size), (FileKind::Plain, 3));

    // Past the resolution of a file system's clock.
    std::thread::sleep(Duration::from_millis(30));
    fs::write(&path, "two").unwrap();
    let written = file_status(&path).unwrap();
    assert_eq!(written.identity, first.identity);
    assert!(written.changed > first.changed);

    fs::rename(&other, &path).unwrap();
    assert_ne!(file_status(&path).unwrap().identity, first.identity);
    assert_eq!(file_status(folder.path()).unwrap().kind, FileKind::Folder);
    assert_eq!(file_status(&other).unwrap_err().kind(), ErrorKind::NotFound);
    sync_folder(folder.path()).unwrap();
}

#[test]
fn a_private_file_is_closed_to_others_and_replaces_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let inner = folder.path().join("private");
    create_folder(&inner, Access::Owner).unwrap();
    let (path, copy) = (folder.path().join("key"), inner.join("copy"));
    create_file(&path, Access::Owner).unwrap();
    create_file(&copy, Access::Like(&path)).unwrap();
    assert!(exposure(&path).is_none() && exposure(&copy).is_none());
    assert_eq!(create_file(&path, Access::Owner).unwrap_err().kind(), ErrorKind::AlreadyExists);
}

#[test]
fn a_folder_has_one_lock_holder_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let held = lock_folder(folder.path()).unwrap();
    assert!(matches!(lock_folder(folder.path()), Err(TryLockError::WouldBlock)));
    drop(held);
    lock_folder(folder.path()).unwrap();
}

#[test]
fn reads_and_writes_go_to_their_own_offsets() {
    let file: File = tempfile::tempfile().unwrap();
    write_all_at(&file, b"world", 6).unwrap();
    write_all_at(&file, b"hello ", 0).unwrap();
    let mut read = [0; 4];
    read_exact_at(&file, &mut read, 4).unwrap();
    assert_eq!(&read, b"o wo");
    assert_eq!(read_exact_at(&file, &mut read, 9).unwrap_err().kind(), ErrorKind::UnexpectedEof);
}
