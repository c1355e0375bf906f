//! Which characters the code pages of SQL Server's collations have.

use encoding_rs::{EncoderResult, Encoding};

pub(super) const UTF8: u16 = 65001;

// The upper halves of the two DOS pages, which encoding_rs lacks.
const PAGE_437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
    └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";
const PAGE_850: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜø£Ø×ƒáíóúñÑªº¿®¬½¼¡«»░▒▓│┤ÁÂÀ©╣║╗╝¢¥┐\
    └┴┬├─┼ãÃ╚╔╩╦╠═╬¤ðÐÊËÈıÍÎÏ┘┌█▄¦Ì▀ÓßÔÒõÕµþÞÚÛÙýÝ¯´\u{ad}±‗¾¶§÷¸°¨·¹³²■\u{a0}";

/// The bytes that a character takes, if the page has that very character. An unknown page is taken to have only ASCII.
pub(super) fn width(character: char, page: u16) -> Option<usize> {
    let encoding = match page {
        _ if character.is_ascii() => return Some(1),
        437 => return PAGE_437.contains(character).then_some(1),
        850 => return PAGE_850.contains(character).then_some(1),
        874 => encoding_rs::WINDOWS_874,
        932 => encoding_rs::SHIFT_JIS,
        936 => encoding_rs::GBK,
        949 => encoding_rs::EUC_KR,
        950 => encoding_rs::BIG5,
        1250 => encoding_rs::WINDOWS_1250,
        1251 => encoding_rs::WINDOWS_1251,
        1252 => encoding_rs::WINDOWS_1252,
        1253 => encoding_rs::WINDOWS_1253,
        1254 => encoding_rs::WINDOWS_1254,
        1255 => encoding_rs::WINDOWS_1255,
        1256 => encoding_rs::WINDOWS_1256,
        1257 => encoding_rs::WINDOWS_1257,
        1258 => encoding_rs::WINDOWS_1258,
        _ => return None,
    };
    let mut buffer = [0; 8];
    let bytes = encode(character, encoding, &mut buffer)?;
    let is_added = matches!(*bytes, [lead, trail] if is_later_addition(page, u16::from_be_bytes([lead, trail])));
    (!is_added).then_some(bytes.len())
}

fn encode<'a>(character: char, encoding: &'static Encoding, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut utf8 = [0; 4];
    let text = &*character.encode_utf8(&mut utf8);
    let (result, _, written) = encoding.new_encoder().encode_from_utf8_without_replacement(text, buffer, true);
    let bytes = &buffer[..written];
    // The double-byte encoders put look-alikes for a few characters, such as a backslash for the yen sign.
    let comes_back = || encoding.decode_without_bom_handling(bytes).0 == text;
    (result == EncoderResult::InputEmpty && (encoding.is_single_byte() || comes_back())).then_some(bytes)
}

/// Codes that the web's GBK and Big5 have and Windows' pages do not.
fn is_later_addition(page: u16, code: u16) -> bool {
    match page {
        936 => {
            matches!(code, 0xA6D9..=0xA6DF | 0xA6EC | 0xA6ED | 0xA6F3 | 0xA8BC | 0xA8BF | 0xA989..=0xA995 | 0xFE50..)
        }
        950 => matches!(code, 0xA3C0..=0xA3E0 | 0xC6A1..=0xC8FE | 0xF9FE..),
        _ => false,
    }
}
