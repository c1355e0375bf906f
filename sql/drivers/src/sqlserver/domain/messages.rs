//! The messages of a login, as [MS-TDS] lays them out.

use tiberius::error::Error as Failure;

use crate::sqlserver::settings::Settings;

pub(super) const REPLY: u8 = 0x04;
pub(super) const LOGIN: u8 = 0x10;
pub(super) const SSPI: u8 = 0x11;
pub(super) const PRELOGIN: u8 = 0x12;
const SSPI_TOKEN: u8 = 0xED;
const ENCRYPTION_OPTION: u8 = 1;
const LAST_OPTION: u8 = 0xFF;

/// What is encrypted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encryption {
    Login = 0,
    Everything = 1,
    Nothing = 2,
}

/// Each option's kind, offset and length, then their values: a version of six bytes, and the encryption.
pub(super) fn prelogin(encryption: Encryption) -> Vec<u8> {
    vec![0, 0, 11, 0, 6, ENCRYPTION_OPTION, 0, 17, 0, 1, LAST_OPTION, 16, 0, 0, 0, 0, 0, encryption as u8]
}

/// From the server's reply to [`prelogin`].
pub(super) fn agreed(reply: &[u8]) -> Result<Encryption, Failure> {
    let mut options = reply.chunks_exact(5).take_while(|option| option[0] != LAST_OPTION);
    let option = options.find(|option| option[0] == ENCRYPTION_OPTION);
    match option.and_then(|option| reply.get(usize::from(u16::from_be_bytes([option[1], option[2]])))) {
        Some(0) => Ok(Encryption::Login),
        Some(1 | 3) => Ok(Encryption::Everything),
        Some(2) => Ok(Encryption::Nothing),
        _ => Err(Failure::Protocol("the answer is not SQL Server's".into())),
    }
}

/// LOGIN7, with the flags that tiberius sends for any other login.
pub(super) fn login(settings: &Settings, host: &str, token: &[u8]) -> Result<Vec<u8>, Failure> {
    const FIXED_PART: usize = 94;
    const TDS_7_4: u32 = 0x7400_0004;
    const DATABASE_MUST_OPEN: u8 = 0x60;
    const INTEGRATED_WITH_ODBC_DEFAULTS: u8 = 0x83;
    const READ_ONLY: u8 = 0x20;
    const ANY_COLLATION: u8 = 0x08;
    /// Where the fixed part has the token's offset and length, and the length of a longer one.
    const TOKEN_AT: usize = 78;
    const LONG_TOKEN_AT: usize = 90;

    let mut message = vec![0; FIXED_PART];
    message[4..8].copy_from_slice(&TDS_7_4.to_le_bytes());
    message[8..12].copy_from_slice(&settings.packet_size().to_le_bytes());
    message[16..20].copy_from_slice(&std::process::id().to_le_bytes());
    let intent = if settings.read_only { READ_ONLY } else { 0 };
    message[24..28].copy_from_slice(&[DATABASE_MUST_OPEN, INTEGRATED_WITH_ODBC_DEFAULTS, intent, ANY_COLLATION]);
    let mut add = |at: usize, count: usize, bytes: &[u8]| {
        let offset =
            u16::try_from(message.len()).map_err(|_| Failure::Protocol("a name in the address is too long".into()))?;
        message[at..at + 2].copy_from_slice(&offset.to_le_bytes());
        message[at + 2..at + 4].copy_from_slice(&u16::try_from(count).unwrap_or(u16::MAX).to_le_bytes());
        message.extend_from_slice(bytes);
        Ok::<_, Failure>(())
    };
    let workstation = settings.workstation.clone().or_else(|| whoami::hostname().ok()).unwrap_or_default();
    let database = settings.database.as_deref().unwrap_or_default();
    // The empty ones are the user, password, extension, library, language, file to attach and new password.
    let texts = [(36, &*workstation), (40, ""), (44, ""), (48, &settings.application), (52, host), (56, ""), (60, "")];
    for (at, text) in texts.into_iter().chain([(64, ""), (68, database), (82, ""), (86, "")]) {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        add(at, bytes.len() / 2, &bytes)?;
    }
    add(TOKEN_AT, token.len(), token)?;
    if token.len() >= usize::from(u16::MAX) {
        message[LONG_TOKEN_AT..FIXED_PART].copy_from_slice(&(token.len() as u32).to_le_bytes());
    }
    let length = message.len() as u32;
    message[..4].copy_from_slice(&length.to_le_bytes());
    Ok(message)
}

/// The server's token and what follows it, if a reply starts with one.
pub(super) fn split_token(reply: &[u8]) -> Option<(&[u8], &[u8])> {
    let [SSPI_TOKEN, low, high, rest @ ..] = reply else { return None };
    rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())
}
