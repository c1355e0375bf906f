//! Kerberos through the system's GSS-API library (RFC 2744), which is loaded only when a login needs it.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::{Library, Symbol};
use nybble_diagnostics::{Error, Result};

use super::Authenticator;
use crate::sqlserver::settings::{DomainLogin, Scheme};

/// MIT's, Heimdal's and Apple's.
const LIBRARIES: [&str; 3] = ["libgssapi_krb5.so.2", "libgssapi.so.3", "/System/Library/Frameworks/GSS.framework/GSS"];
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const SERVICE_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";
const INITIATE: c_int = 1;
const MUTUAL_AND_IN_SEQUENCE: u32 = 2 | 8;
const CONTINUE_NEEDED: u32 = 1;
const ERROR_BITS: u32 = 0xFFFF_0000;

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    value: *const u8,
}

#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(C, packed(2)))]
#[cfg_attr(not(all(target_os = "macos", target_arch = "x86_64")), repr(C))]
struct Oid(u32, *const u8);

#[repr(C)]
struct OidSet(usize, *const Oid);

#[repr(C)]
struct Pair(*const c_char, *const c_char);

#[repr(C)]
struct Pairs(u32, *const Pair);

fn buffer(bytes: &[u8]) -> Buffer {
    Buffer { length: bytes.len(), value: if bytes.is_empty() { null() } else { bytes.as_ptr() } }
}

fn oid(bytes: &'static [u8]) -> Oid {
    Oid(bytes.len() as u32, bytes.as_ptr())
}

/// # Safety
///
/// `F` must be the function's type.
unsafe fn function<F>(name: &str) -> Result<Symbol<'static, F>> {
    // SAFETY: these libraries do nothing as they load, and stay loaded.
    static LIBRARY: LazyLock<Option<Library>> =
        LazyLock::new(|| LIBRARIES.into_iter().find_map(|name| unsafe { Library::new(name) }.ok()));
    let library = LIBRARY.as_ref().ok_or_else(|| {
        Error::storage("Kerberos needs the system's GSS-API library, which is not installed")
            .with_help("install libgssapi-krb5-2 (Debian) or krb5-libs (Red Hat), or give a user and password for NTLM")
    })?;
    // SAFETY: the caller's duty.
    unsafe { library.get(name) }.map_err(|_| {
        Error::storage(format!("this system's Kerberos lacks {name}"))
            .with_help("get a ticket with kinit, and leave out keytab, ticket_cache and password")
    })
}

/// Calls a function of the library with a minor status and these arguments, and gives the major status.
macro_rules! call {
    ($name:literal($($argument:expr => $type:ty),*)) => {{
        let mut minor = 0;
        let major = function::<unsafe extern "C" fn(*mut u32, $($type),*) -> u32>($name)?(&mut minor, $($argument),*);
        if major & ERROR_BITS == 0 { Ok(major) } else { Err((major, minor)) }
    }};
}

/// Copies a buffer that the library has filled, and frees it.
fn take(mut filled: Buffer) -> Result<Vec<u8>> {
    if filled.value.is_null() {
        return Ok(Vec::new());
    }
    // SAFETY: the library has made `length` bytes at `value`, which are freed once.
    unsafe {
        let bytes = std::slice::from_raw_parts(filled.value, filled.length).to_vec();
        let _ = call!("gss_release_buffer"(&mut filled => *mut Buffer));
        Ok(bytes)
    }
}

/// The minor status is Kerberos's own reason, where there is one.
fn failure((major, minor): (u32, u32)) -> Error {
    let text = || {
        let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        let (mut more, mut text) = (0, buffer(&[]));
        // SAFETY: the types are those of RFC 2744.
        let _ = unsafe {
            call!("gss_display_status"(status => u32, kind => c_int, null() => *const Oid, &mut more => *mut u32, &mut text => *mut Buffer))
        };
        take(text)
    };
    let why = String::from_utf8_lossy(&text().unwrap_or_default()).into_owned();
    let help = match why.contains("Server") && why.contains("not found") {
        true => "connect by the host's full name, or give the name that `setspn -L` shows as server_spn",
        false => "get a ticket with kinit, or give keytab=FILE, or a user and password for NTLM",
    };
    Error::storage(format!("Kerberos failed: {}", why.trim_end_matches('\0'))).with_help(help)
}

/// Each handle is null until it is made.
pub(super) struct Context {
    user: Handle,
    server: Handle,
    credentials: Handle,
    context: Handle,
    is_complete: bool,
}

// SAFETY: a handle may be used by any one thread at a time.
unsafe impl Send for Context {}

fn import(name: &str, kind: &'static [u8], handle: &mut Handle) -> Result<()> {
    // SAFETY: the types are those of RFC 2744, and the library copies the name.
    unsafe { call!("gss_import_name"(&buffer(name.as_bytes()) => *const Buffer, &oid(kind) => *const Oid, handle => *mut Handle)) }
        .map(drop)
        .map_err(failure)
}

impl Context {
    pub(super) fn new(login: &DomainLogin, host: &str, port: u16) -> Result<Self> {
        if login.scheme == Some(Scheme::Ntlm) {
            return Err(Error::usage("NTLM needs a user, as DOMAIN\\name, and a password"));
        }
        let mut new = Self {
            user: null_mut(),
            server: null_mut(),
            credentials: null_mut(),
            context: null_mut(),
            is_complete: false,
        };
        match &login.server_spn {
            Some(spn) => import(spn, PRINCIPAL_NAME, &mut new.server)?,
            None => import(&format!("MSSQLSvc@{host}:{port}"), SERVICE_NAME, &mut new.server)?,
        }
        if let Some(user) = &login.user {
            // A domain's short name is not its realm's, so the default realm serves.
            import(user.rsplit('\\').next().unwrap_or(user), PRINCIPAL_NAME, &mut new.user)?;
        }
        new.acquire(login).map(|()| new)
    }

    fn acquire(&mut self, login: &DomainLogin) -> Result<()> {
        if let Some(keytab) = &login.keytab {
            std::fs::File::open(keytab)
                .map_err(|error| Error::usage(format!("cannot read the keytab {keytab}: {error}")))?;
        }
        // A keytab's tickets stay in memory, and out of the user's own cache.
        let own_cache = login.keytab.as_ref().map(|keytab| format!("MEMORY:nybble {keytab} {:?}", login.user));
        let places = [(c"client_keytab", login.keytab.clone()), (c"ccache", login.ticket_cache.clone().or(own_cache))];
        let places: Vec<_> =
            places.into_iter().filter_map(|(key, value)| Some((key, CString::new(value?).ok()?))).collect();
        let pairs: Vec<_> = places.iter().map(|(key, value)| Pair(key.as_ptr(), value.as_ptr())).collect();
        let (kerberos, user, out) = (oid(KERBEROS), self.user, &raw mut self.credentials);
        let (schemes, unwanted) = (OidSet(1, &kerberos), null_mut::<c_void>());
        // SAFETY: the types are those of RFC 2744 and of MIT's gssapi_ext.h, and every pointer outlives its call.
        let outcome = unsafe {
            match &login.password {
                Some(password) => call!("gss_acquire_cred_with_password"(
                    user => Handle, &buffer(password.as_bytes()) => *const Buffer, 0 => u32, &schemes => *const OidSet,
                    INITIATE => c_int, out => *mut Handle, unwanted => Handle, unwanted => Handle
                )),
                None if pairs.is_empty() => call!("gss_acquire_cred"(
                    user => Handle, 0 => u32, &schemes => *const OidSet,
                    INITIATE => c_int, out => *mut Handle, unwanted => Handle, unwanted => Handle
                )),
                None => call!("gss_acquire_cred_from"(
                    user => Handle, 0 => u32, &schemes => *const OidSet, INITIATE => c_int,
                    &Pairs(pairs.len() as u32, pairs.as_ptr()) => *const Pairs,
                    out => *mut Handle, unwanted => Handle, unwanted => Handle
                )),
            }
        };
        outcome.map(drop).map_err(failure)
    }

    fn release(&mut self) -> Result<()> {
        // SAFETY: each handle is this value's own, and is freed once.
        unsafe {
            if !self.context.is_null() {
                let _ = call!("gss_delete_sec_context"(&mut self.context => *mut Handle, null_mut() => *mut Buffer));
            }
            if !self.credentials.is_null() {
                let _ = call!("gss_release_cred"(&mut self.credentials => *mut Handle));
            }
            for name in [&mut self.user, &mut self.server].into_iter().filter(|name| !name.is_null()) {
                let _ = call!("gss_release_name"(name => *mut Handle));
            }
        }
        Ok(())
    }
}

impl Authenticator for Context {
    fn step(&mut self, received: Option<&[u8]>) -> Result<Vec<u8>> {
        let (mut token, unwanted) = (buffer(&[]), null_mut::<c_void>());
        // SAFETY: the types are those of RFC 2744, and the handles are live.
        let outcome = unsafe {
            call!("gss_init_sec_context"(
                self.credentials => Handle, &mut self.context => *mut Handle, self.server => Handle,
                &oid(KERBEROS) => *const Oid, MUTUAL_AND_IN_SEQUENCE => u32, 0 => u32, unwanted => Handle,
                &buffer(received.unwrap_or_default()) => *const Buffer, unwanted => Handle, &mut token => *mut Buffer,
                unwanted => Handle, unwanted => Handle
            ))
        };
        self.is_complete = outcome.map_err(failure)? & CONTINUE_NEEDED == 0;
        take(token)
    }

    fn is_complete(&self) -> bool {
        self.is_complete
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // It fails only without the library, and then nothing was made.
        let _ = self.release();
    }
}
