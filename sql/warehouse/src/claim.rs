//! A named lock, which has nothing to do with the writer's.

use std::fs::File;

/// Held until it is dropped, or until its process ends.
pub struct Claim(Holder);

enum Holder {
    File(File),
    Session { _open: Box<dyn Send> },
}

impl Claim {
    /// A claim that lasts as long as `holder`, such as the connection that took a server's lock.
    pub fn held_by(holder: impl Send + 'static) -> Self {
        Self(Holder::Session { _open: Box::new(holder) })
    }

    pub fn of_locked(file: File) -> Self {
        Self(Holder::File(file))
    }

    /// An empty file for a child process to inherit, which keeps the claim if this process is killed.
    pub fn for_child(&self) -> Option<File> {
        match &self.0 {
            Holder::File(file) => file.try_clone().ok(),
            Holder::Session { .. } => None,
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Holder::File(file) = &self.0 {
            // Closing would not free it while something that a child left running has the file open.
            let _ = file.unlock();
        }
    }
}
