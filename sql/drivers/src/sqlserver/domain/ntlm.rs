//! The client's side of NTLM version 2, as [MS-NLMP] defines it. TLS protects the session, so no keys are exchanged.

use std::time::{SystemTime, UNIX_EPOCH};

use hmac::{Hmac, KeyInit, Mac};
use md4::{Digest, Md4};
use md5::Md5;
use nybble_diagnostics::{Error, Result};

use super::Authenticator;

const SIGNATURE: &[u8] = b"NTLMSSP\0";
/// Unicode, the target's name, NTLM, always signing, extended security, the target's details, a version and 128 bits.
const FLAGS: u32 = 0x1 | 0x4 | 0x200 | 0x8000 | 0x8_0000 | 0x80_0000 | 0x200_0000 | 0x2000_0000;
/// No version of Windows, and the protocol's current revision.
const VERSION: [u8; 8] = [0, 0, 0, 0, 0, 0, 0, 15];
/// The kinds of the target's details.
const END: u16 = 0;
const DETAIL_FLAGS: u16 = 6;
const TIMESTAMP: u16 = 7;
const TARGET_NAME: u16 = 9;
const HAS_INTEGRITY_CODE: u8 = 2;
/// In steps of 100 nanoseconds.
const FROM_1601_TO_1970: u128 = 116_444_736_000_000_000;

pub(super) struct Ntlm {
    domain: String,
    user: String,
    spn: String,
    /// NTOWFv2, which stands for the password.
    key: [u8; 16],
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn hmac(key: &[u8], parts: &[&[u8]]) -> [u8; 16] {
    let mac = Hmac::<Md5>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(parts.concat()).finalize().into_bytes().into()
}

fn negotiation() -> Vec<u8> {
    let no_name = [0, 0, 0, 0, 40, 0, 0, 0];
    [SIGNATURE, &1u32.to_le_bytes(), &FLAGS.to_le_bytes(), &no_name, &no_name, &VERSION].concat()
}

/// The server's details, each with its kind.
fn details(challenge: &[u8]) -> Option<Vec<(u16, Vec<u8>)>> {
    let short = |bytes: &[u8]| Some(u16::from_le_bytes(*bytes.first_chunk()?));
    let offset = u32::from_le_bytes(*challenge.get(44..)?.first_chunk()?) as usize;
    let (mut rest, mut all) = (challenge.get(offset..)?.get(..short(&challenge[40..])?.into())?, Vec::new());
    while let Some(kind) = short(rest).filter(|kind| *kind != END) {
        let (value, after) = rest.get(4..)?.split_at_checked(short(&rest[2..])?.into())?;
        all.push((kind, value.to_vec()));
        rest = after;
    }
    Some(all)
}

impl Ntlm {
    /// `account` is `DOMAIN\name`, `name@domain` or a name that is the server's own.
    pub(super) fn new(account: &str, password: &str, spn: &str) -> Self {
        let (domain, user) = account.split_once('\\').unwrap_or(("", account));
        // Windows never makes two letters of one, as `ß` would give.
        let capital =
            |letter: char| letter.to_uppercase().next().filter(|_| letter.to_uppercase().len() == 1).unwrap_or(letter);
        let name = user.chars().map(capital).collect::<String>() + domain;
        let key = hmac(&Md4::digest(utf16(password)), &[&utf16(&name)]);
        Self { domain: domain.to_owned(), user: user.to_owned(), spn: spn.to_owned(), key }
    }

    fn answer(&self, challenge: &[u8]) -> Option<Vec<u8>> {
        let mut details = details(challenge).filter(|_| challenge.starts_with(SIGNATURE))?;
        let flags = FLAGS & u32::from_le_bytes(*challenge[20..].first_chunk()?);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_nanos() / 100 + FROM_1601_TO_1970;
        let stated = details.iter().find(|detail| detail.0 == TIMESTAMP);
        let time = stated.map_or((now as u64).to_le_bytes().to_vec(), |detail| detail.1.clone());
        match details.iter_mut().find(|detail| detail.0 == DETAIL_FLAGS) {
            Some((_, value)) => *value.first_mut()? |= HAS_INTEGRITY_CODE,
            None => details.push((DETAIL_FLAGS, vec![HAS_INTEGRITY_CODE, 0, 0, 0])),
        }
        // With the service's name, a server that passes this answer on to another gains nothing by it.
        details.retain(|detail| detail.0 != TARGET_NAME);
        details.extend([(TARGET_NAME, utf16(&self.spn)), (END, Vec::new())]);

        let mut nonce = [0; 8];
        rustls::crypto::aws_lc_rs::default_provider().secure_random.fill(&mut nonce).ok()?;
        let mut blob = [&[1, 1, 0, 0, 0, 0, 0, 0], &time[..], &nonce, &[0; 4]].concat();
        for (kind, value) in details {
            blob.extend([&kind.to_le_bytes(), &u16::try_from(value.len()).ok()?.to_le_bytes(), &value[..]].concat());
        }
        blob.extend([0; 4]);
        let proof = hmac(&self.key, &[&challenge[24..32], &blob]);

        // The old LAN Manager response, this one, the domain, the user, the workstation and a session key.
        let fields =
            [vec![0; 24], [&proof, &blob[..]].concat(), utf16(&self.domain), utf16(&self.user), vec![], vec![]];
        let (code, mut offset) = (72..88, 88u32);
        let mut message = [SIGNATURE, &3u32.to_le_bytes()].concat();
        for field in &fields {
            let length = u16::try_from(field.len()).ok()?;
            message.extend([&length.to_le_bytes()[..], &length.to_le_bytes(), &offset.to_le_bytes()].concat());
            offset += u32::from(length);
        }
        message.extend([&flags.to_le_bytes()[..], &VERSION, &[0; 16], &fields.concat()].concat());
        let integrity = hmac(&hmac(&self.key, &[&proof]), &[&negotiation(), challenge, &message]);
        message[code].copy_from_slice(&integrity);
        Some(message)
    }
}

impl Authenticator for Ntlm {
    fn step(&mut self, received: Option<&[u8]>) -> Result<Vec<u8>> {
        let Some(challenge) = received else { return Ok(negotiation()) };
        self.answer(challenge).ok_or_else(|| Error::storage("the server's NTLM challenge is malformed"))
    }

    /// The server proves nothing.
    fn is_complete(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_the_specifications() {
        let key = Ntlm::new("Domain\\User", "Password", "").key;
        assert_eq!(u128::from_be_bytes(key), 0x0c86_8a40_3bfd_7a93_a300_1ef2_2ef0_2e3f);
    }

    #[test]
    fn a_challenge_that_is_cut_anywhere_is_refused() {
        let details = [2, 0, 2, 0, b'D', 0, 0, 0, 0, 0];
        let challenge = [SIGNATURE, &[2; 32], &[10, 0, 10, 0, 48, 0, 0, 0], &details].concat();
        let ntlm = Ntlm::new("User", "Password", "MSSQLSvc/db1:1433");
        assert!(ntlm.answer(&challenge).is_some());
        assert!((0..challenge.len()).all(|length| ntlm.answer(&challenge[..length]).is_none()));
    }
}
