//! Programs that nybble starts, and the signals that stop it.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle};
use std::process::{Command, Stdio};
use std::ptr::null;

use signal_hook::consts::{SIGBREAK, SIGINT};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{OpenProcess, PROCESS_SET_QUOTA, PROCESS_TERMINATE};

use super::checked;

/// Ctrl-C, and Ctrl-Break or a closed console.
pub(crate) const STOP_SIGNALS: [i32; 2] = [SIGINT, SIGBREAK];

/// A program and all that it starts, as a job object.
pub struct ProcessGroup(OwnedHandle);

/// # Safety
///
/// `handle` must be null, or open and nobody else's.
unsafe fn owned(handle: RawHandle) -> io::Result<OwnedHandle> {
    // SAFETY: the caller's duty.
    unsafe { HandleOrNull::from_raw_handle(handle) }.try_into().map_err(|_| io::Error::last_os_error())
}

impl ProcessGroup {
    /// Call it before the program starts. The program never runs on with `lock` free, even if nybble is killed:
    /// here a lock cannot be inherited, so the program ends with nybble.
    pub fn prepare(command: &mut Command, _lock: Option<File>) {
        command.stdin(Stdio::null());
    }

    pub fn of(process: u32) -> io::Result<Self> {
        // SAFETY: both calls return a new handle or null.
        let (job, process) = unsafe {
            (
                owned(CreateJobObjectW(null(), null()))?,
                owned(OpenProcess(PROCESS_SET_QUOTA | PROCESS_TERMINATE, 0, process))?,
            )
        };
        let group = Self(job);
        group.limit(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        // SAFETY: both handles are open.
        checked(unsafe { AssignProcessToJobObject(group.0.as_raw_handle(), process.as_raw_handle()) })?;
        Ok(group)
    }

    fn limit(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (job, size) = (self.0.as_raw_handle(), size_of_val(&limits) as u32);
        // SAFETY: the handle is open, and the structure is the one that the class names.
        checked(unsafe {
            SetInformationJobObject(job, JobObjectExtendedLimitInformation, (&raw const limits).cast(), size)
        })
    }

    /// Windows has no request that every program hears, so this ends them.
    pub fn ask_to_stop(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }

    pub fn kill(self) {
        self.ask_to_stop();
    }

    /// Lets what the program has left running go on.
    pub fn release(self) {
        let _ = self.limit(0);
    }
}
