//! Kerberos or NTLM through Windows's own interface, as the account that runs nybble or another.

#![allow(unsafe_code)]

use std::ptr::{null, null_mut};

use nybble_diagnostics::{Error, Result};
use windows_sys::Win32::Foundation::SEC_E_OK;
use windows_sys::Win32::Security::Authentication::Identity::{
    AcquireCredentialsHandleW, DeleteSecurityContext, FreeCredentialsHandle, ISC_REQ_CONNECTION, ISC_REQ_INTEGRITY,
    ISC_REQ_MUTUAL_AUTH, InitializeSecurityContextW, SECBUFFER_TOKEN, SECBUFFER_VERSION, SECPKG_CRED_OUTBOUND,
    SECURITY_NATIVE_DREP, SecBuffer, SecBufferDesc,
};
use windows_sys::Win32::Security::Credentials::SecHandle;
use windows_sys::Win32::System::Rpc::{SEC_WINNT_AUTH_IDENTITY_UNICODE, SEC_WINNT_AUTH_IDENTITY_W};

use super::Authenticator;
use crate::sqlserver::settings::{DomainLogin, Scheme};

/// The most that Windows can be set to make.
const LONGEST_TOKEN: usize = 65_535 + 1024;

pub(super) struct Context {
    credentials: SecHandle,
    context: Option<SecHandle>,
    server: Vec<u16>,
    is_kerberos: bool,
    is_complete: bool,
}

fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

fn checked(status: i32) -> Result<i32> {
    if status >= 0 {
        return Ok(status);
    }
    Err(Error::storage(format!("Windows could not sign in: {}", std::io::Error::from_raw_os_error(status)))
        .with_help("connect by the host's full name, or give server_spn, or a user and password"))
}

impl Context {
    pub(super) fn new(login: &DomainLogin, host: &str, port: u16) -> Result<Self> {
        if login.keytab.is_some() || login.ticket_cache.is_some() || login.user.is_some() != login.password.is_some() {
            return Err(Error::usage(
                "on Windows, a login is that of nybble's own account, or has a user and a password",
            )
            .with_help("leave out keytab and ticket_cache, and give both or neither of user and password"));
        }
        let package = wide(match login.scheme {
            None => "Negotiate",
            Some(Scheme::Kerberos) => "Kerberos",
            Some(Scheme::Ntlm) => "NTLM",
        });
        let user = login.user.as_deref().unwrap_or_default();
        let (domain, user) = user.split_once('\\').unwrap_or(("", user));
        let [mut user, mut domain, mut password] =
            [user, domain, login.password.as_deref().unwrap_or_default()].map(wide);
        let identity = SEC_WINNT_AUTH_IDENTITY_W {
            UserLength: user.len() as u32 - 1,
            User: user.as_mut_ptr(),
            DomainLength: domain.len() as u32 - 1,
            Domain: domain.as_mut_ptr(),
            PasswordLength: password.len() as u32 - 1,
            Password: password.as_mut_ptr(),
            Flags: SEC_WINNT_AUTH_IDENTITY_UNICODE,
        };
        let other = if login.user.is_some() { (&raw const identity).cast() } else { null() };
        let (mut credentials, mut expiry) = (SecHandle::default(), 0);
        // SAFETY: every pointer outlives the call, and the texts end in 0.
        checked(unsafe {
            AcquireCredentialsHandleW(
                null(),
                package.as_ptr(),
                SECPKG_CRED_OUTBOUND,
                null(),
                other,
                None,
                null(),
                &mut credentials,
                &mut expiry,
            )
        })?;
        let server = wide(&login.server_spn.clone().unwrap_or_else(|| format!("MSSQLSvc/{host}:{port}")));
        Ok(Self {
            credentials,
            context: None,
            server,
            is_kerberos: login.scheme == Some(Scheme::Kerberos),
            is_complete: false,
        })
    }
}

impl Authenticator for Context {
    fn step(&mut self, received: Option<&[u8]>) -> Result<Vec<u8>> {
        let buffer = |bytes: &mut [u8]| SecBuffer {
            cbBuffer: bytes.len() as u32,
            BufferType: SECBUFFER_TOKEN,
            pvBuffer: bytes.as_mut_ptr().cast(),
        };
        let list =
            |buffer: &mut SecBuffer| SecBufferDesc { ulVersion: SECBUFFER_VERSION, cBuffers: 1, pBuffers: buffer };
        let (mut received, mut token) = (received.map(<[u8]>::to_vec), vec![0; LONGEST_TOKEN]);
        let (mut input, mut output) = (received.as_deref_mut().map(buffer), buffer(&mut token));
        let (inputs, mut outputs) = (input.as_mut().map(list), list(&mut output));
        let (mut context, mut granted) = (self.context.unwrap_or_default(), 0);
        // SAFETY: the handles are live, and each buffer has its stated size and outlives the call.
        let status = checked(unsafe {
            InitializeSecurityContextW(
                &self.credentials,
                self.context.as_ref().map_or(null(), std::ptr::from_ref),
                self.server.as_ptr(),
                ISC_REQ_MUTUAL_AUTH | ISC_REQ_INTEGRITY | ISC_REQ_CONNECTION,
                0,
                SECURITY_NATIVE_DREP,
                inputs.as_ref().map_or(null(), std::ptr::from_ref),
                0,
                &mut context,
                &mut outputs,
                &mut granted,
                null_mut(),
            )
        })?;
        (self.context, self.is_complete) = (Some(context), status == SEC_E_OK);
        token.truncate(output.cbBuffer as usize);
        Ok(token)
    }

    fn is_complete(&self) -> bool {
        // Negotiate may settle on NTLM, in which the server proves nothing.
        self.is_complete || !self.is_kerberos
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: both handles are this value's own, and are freed once.
        unsafe {
            if let Some(context) = &self.context {
                DeleteSecurityContext(context);
            }
            FreeCredentialsHandle(&self.credentials);
        }
    }
}
