//! Mainframe fields, written without nybble so that the night also checks its decoder.

#[derive(Default)]
pub struct Records(pub Vec<u8>);

impl Records {
    /// `PIC X(width)` or `PIC 9(width)`, of capitals and digits.
    pub fn text(&mut self, text: &str, width: usize) {
        let ebcdic = |c: u8| match c {
            b'0'..=b'9' => 0xF0 + (c - b'0'),
            b'A'..=b'I' => 0xC1 + (c - b'A'),
            b'J'..=b'R' => 0xD1 + (c - b'J'),
            b'S'..=b'Z' => 0xE2 + (c - b'S'),
            _ => 0x40,
        };
        self.0.extend(text.bytes().chain(std::iter::repeat(b' ')).take(width).map(ebcdic));
    }

    /// `PIC S9(11) COMP-3`
    pub fn packed(&mut self, value: i64) {
        let digits =
            (0..11).fold(0, |nibbles, place| nibbles | (value.unsigned_abs() / 10u64.pow(place) % 10) << (4 * place));
        let field = digits << 4 | if value < 0 { 0xD } else { 0xC };
        self.0.extend(&field.to_be_bytes()[2..]);
    }
}
