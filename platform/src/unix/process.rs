//! Programs that nybble starts, and the signals that stop it.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use signal_hook::consts::{SIGINT, SIGTERM};

pub(crate) const STOP_SIGNALS: [i32; 2] = [SIGINT, SIGTERM];

/// A program and all that it starts.
pub struct ProcessGroup(Pid);

impl ProcessGroup {
    /// Call it before the program starts. The program never runs on with `lock` free, even if nybble is killed:
    /// here it inherits the lock.
    pub fn prepare(command: &mut Command, lock: Option<File>) {
        command.process_group(0).stdin(lock.map_or_else(Stdio::null, Stdio::from));
    }

    pub fn of(process: u32) -> io::Result<Self> {
        Ok(Self(Pid::from_raw(process.cast_signed())))
    }

    pub fn ask_to_stop(&self) {
        // It fails only when nothing is left to stop.
        let _ = killpg(self.0, Signal::SIGTERM);
    }

    pub fn kill(self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }

    /// Lets what the program has left running go on.
    pub fn release(self) {}
}
