//! PRELOGIN and LOGIN7.

use std::io;

use super::Options;
use super::types::COLLATION;
use super::wire::{RESULT, Reader, Wire, counted, from_utf16, token, unsigned};

const ENCRYPT_LOGIN: u8 = 0;
const ENCRYPT_ALL: u8 = 1;
const ENCRYPT_NOTHING: u8 = 2;
const FEDERATED: u8 = 2;

#[derive(Clone, Debug)]
pub struct Login {
    pub user: String,
    pub password: String,
    pub database: String,
    pub application: String,
    /// An Entra access token. Any is accepted.
    pub token: Option<String>,
    /// The first token of a domain login.
    pub(super) sspi: Option<Vec<u8>>,
    pub packet_size: usize,
    /// Whether what follows the login is encrypted too.
    pub is_encrypted: bool,
}

impl Login {
    pub(super) fn receive(wire: &mut Wire, options: &Options) -> io::Result<Self> {
        if options.tls {
            wire.accept_strict_tls()?;
        }
        let prelogin = wire.receive()?.1;
        let mut offers = prelogin.chunks(5).take_while(|option| option[0] != 0xFF);
        let wish =
            offers.find(|option| option[0] == 1).map(|it| prelogin[usize::from(it[1]) << 8 | usize::from(it[2])]);
        let encryption = match wish.unwrap() {
            wish if !options.tls || wish == ENCRYPT_NOTHING || wire.is_encrypted() => ENCRYPT_NOTHING,
            ENCRYPT_LOGIN => ENCRYPT_LOGIN,
            _ => ENCRYPT_ALL,
        };
        let version_and_encryption = [0, 0, 11, 0, 6, 1, 0, 17, 0, 1, 0xFF];
        let values = [options.major_version(), 0, 0, 0, 0, 0, encryption];
        wire.send(RESULT, &[&version_and_encryption[..], &values].concat())?;
        if encryption != ENCRYPT_NOTHING {
            wire.start_tls()?;
        }
        let message = wire.receive()?.1;
        if encryption == ENCRYPT_LOGIN {
            wire.end_tls();
        }
        Ok(Self::read(&message, wire.is_encrypted()))
    }

    fn read(message: &[u8], is_encrypted: bool) -> Self {
        let number = |at: usize, width: usize| unsigned(&message[at..at + width]) as usize;
        let field = |at| &message[number(at, 2)..][..2 * number(at + 2, 2)];
        let password: Vec<_> = field(44).iter().map(|byte| (byte ^ 0xA5).rotate_left(4)).collect();
        let has_features = message[27] & 0x10 != 0;
        Self {
            user: from_utf16(field(40)),
            password: from_utf16(&password),
            application: from_utf16(field(48)),
            database: Some(from_utf16(field(68))).filter(|name| !name.is_empty()).unwrap_or("master".to_owned()),
            token: has_features.then(|| access_token(Reader(&message[number(number(56, 2), 4)..]))).flatten(),
            sspi: (message[25] & 0x80 != 0).then(|| message[number(78, 2)..][..number(80, 2)].to_vec()),
            packet_size: number(8, 4).clamp(512, 32767),
            is_encrypted,
        }
    }

    /// The tokens that accept this login.
    pub(super) fn welcome(&self, options: &Options) -> Vec<u8> {
        let (tds_7_4, version) = ([0x74, 0, 0, 4], [options.major_version(), 0, 0, 0]);
        let features = if self.token.is_some() { vec![0xAE, FEDERATED, 0, 0, 0, 0, 0xFF] } else { Vec::new() };
        [
            token(0xE3, &[&[1], &counted(&self.database, 1), &counted("master", 1)]),
            token(0xE3, &[&[7, 5], &COLLATION, &[0]]),
            token(0xAD, &[&[1], &tds_7_4, &counted("Microsoft SQL Server", 1), &version]),
            token(0xE3, &[&[4], &counted(&self.packet_size.to_string(), 1), &counted("4096", 1)]),
            features,
        ]
        .concat()
    }
}

fn access_token(mut features: Reader) -> Option<String> {
    loop {
        let feature = Some(features.byte()).filter(|feature| *feature != 0xFF)?;
        let length = features.number(4);
        let content = features.take(length);
        if feature == FEDERATED {
            return Some(from_utf16(&content[5..][..unsigned(&content[1..5]) as usize]));
        }
    }
}
