//! Memory maps that survive their file being truncated.
//!
//! Reading a mapped page past the end of its file raises SIGBUS. The handler here puts zeros in the mapping's place
//! and marks it, so that the read carries on and its owner discards the result. Another process can also change the
//! bytes under us; code that reads them relies on their content for no bound, and the file's stamp is checked after.

#![allow(unsafe_code)]

use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use memmap2::{Mmap, UncheckedAdvice};

/// A live mapping, in a form that a signal handler can read.
struct Slot {
    taken: AtomicBool,
    start: AtomicUsize,
    /// 0 while `start` is not to be trusted.
    length: AtomicUsize,
    faulted: AtomicBool,
}

static SLOTS: [Slot; 256] = [const {
    Slot {
        taken: AtomicBool::new(false),
        start: AtomicUsize::new(0),
        length: AtomicUsize::new(0),
        faulted: AtomicBool::new(false),
    }
}; 256];

static EARLIER_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();

pub struct Mapping {
    map: Mmap,
    slot: &'static Slot,
}

impl Mapping {
    /// Lets files be mapped from now on. It installs a signal handler, which only a program may do, and no library.
    pub fn allow() {
        EARLIER_HANDLER.get_or_init(install_handler);
    }

    /// `None` if the file cannot be mapped, and must be read instead.
    pub fn new(file: &File) -> Option<Self> {
        EARLIER_HANDLER.get()?;
        // SAFETY: see the module's comment.
        let map = unsafe { Mmap::map(file) }.ok()?;
        let slot = SLOTS.iter().find(|slot| !slot.taken.swap(true, SeqCst))?;
        slot.faulted.store(false, SeqCst);
        slot.start.store(map.as_ptr() as usize, SeqCst);
        slot.length.store(map.len(), SeqCst);
        // Advice is only ever a hint.
        let _ = map.advise(memmap2::Advice::Sequential);
        Some(Self { map, slot })
    }

    /// Some of it has been read as zeros.
    pub fn has_faulted(&self) -> bool {
        self.slot.faulted.load(SeqCst)
    }

    /// Maps pages in with one call, which is far cheaper than a fault for each.
    pub fn load(&self, bytes: Range<usize>) {
        #[cfg(target_os = "linux")]
        let _ = self.map.advise_range(memmap2::Advice::PopulateRead, bytes.start, bytes.len());
        let _ = bytes;
    }

    /// Gives pages back, so that resident memory does not grow with the file.
    pub fn release(&self, bytes: Range<usize>) {
        // SAFETY: the mapping is shared and read-only, so a page that is read again comes back from the file.
        let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, bytes.start, bytes.len()) };
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.slot.length.store(0, SeqCst);
        self.slot.taken.store(false, SeqCst);
    }
}

fn install_handler() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and the handler makes only system calls and atomic accesses.
    unsafe {
        let (mut ours, mut earlier): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        ours.sa_sigaction = on_bus_error as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut earlier);
        earlier
    }
}

extern "C" fn on_bus_error(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` to an SA_SIGINFO handler.
    let address = unsafe { (*info).si_addr() } as usize;
    for slot in &SLOTS {
        let (start, length) = (slot.start.load(SeqCst), slot.length.load(SeqCst));
        if address.wrapping_sub(start) < length && slot.start.load(SeqCst) == start {
            slot.faulted.store(true, SeqCst);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            // SAFETY: the range is a mapping of ours, which the faulting thread keeps alive.
            if unsafe { libc::mmap(start as *mut _, length, libc::PROT_READ, flags, -1, 0) } != libc::MAP_FAILED {
                return;
            }
        }
    }
    // Not ours: the instruction faults again, into whatever handled SIGBUS before.
    // SAFETY: all zeros is the default action.
    unsafe {
        libc::sigaction(libc::SIGBUS, EARLIER_HANDLER.get().unwrap_or(&std::mem::zeroed()), std::ptr::null_mut())
    };
}
