//! Works out how a file should be read, or why it cannot be.

mod guard;

pub(crate) use self::guard::other_framing;

pub(crate) fn hint(_: &crate::decode::Layout, _: &crate::Input) -> String {
    "check the copybook, the format and the code page".into()
}
