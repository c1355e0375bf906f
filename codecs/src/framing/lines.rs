//! Lines of text.

use super::{Cut, Framer, Misframed};
use crate::limits;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Lines {
    pub(crate) ebcdic: bool,
    /// The bytes of U+0085, which is what `iconv` makes of EBCDIC's new line, if the code page has it.
    pub(crate) next_line: &'static [u8],
    /// The layout counts characters of UTF-8, and not bytes.
    pub(crate) counts_characters: bool,
}

/// z/OS ends EBCDIC lines with NL, and `iconv` with LF.
pub(crate) fn line_ends(ebcdic: bool) -> [u8; 2] {
    if ebcdic { [0x15, 0x25] } else { [b'\n'; 2] }
}

impl Lines {
    /// Where lines end in line feeds, U+0085 is data.
    fn ends_in_next_line(self, start: &[u8]) -> bool {
        let start = &start[..start.len().min(1 << 20)];
        !self.next_line.is_empty()
            && memchr::memmem::find_iter(start, self.next_line).count() > memchr::memchr_iter(b'\n', start).count()
    }

    /// The length of the first line, without and with its end.
    fn first(self, bytes: &[u8], has_next_line: bool) -> Option<(usize, usize)> {
        let [newline, line_feed] = line_ends(self.ebcdic);
        let Some(&last) = self.next_line.last().filter(|_| has_next_line) else {
            return memchr::memchr2(newline, line_feed, bytes).map(|end| (end, end + 1));
        };
        memchr::memchr2_iter(last, line_feed, bytes).find_map(|end| match bytes[end] == line_feed {
            true => Some((end, end + 1)),
            false => bytes[..=end].strip_suffix(self.next_line).map(|line| (line.len(), end + 1)),
        })
    }
}

impl Framer {
    pub(super) fn lines(&mut self, input: &[u8], at_end: bool, lines: Lines, cut: &mut Cut) -> Result<(), Misframed> {
        const BOM: &[u8] = b"\xEF\xBB\xBF";
        const DOS_END_OF_FILE: &[u8] = b"\x1A";
        if self.offset == 0 && !lines.ebcdic && input.starts_with(BOM) {
            cut.consumed = BOM.len();
        }
        if self.next_number == 1 {
            self.carried.has_next_line = lines.ends_in_next_line(input);
        }
        let mut outcome = Ok(());
        while self.has_room(cut) && cut.consumed < input.len() {
            let rest = &input[cut.consumed..];
            let searched = &rest[..rest.len().min(limits::RECORD_LENGTH + 2)];
            let (line, used) = match lines.first(searched, self.carried.has_next_line) {
                Some((end, used)) => (&rest[..end], used),
                None if searched.len() > limits::RECORD_LENGTH + 1 => {
                    outcome = Err((cut.consumed, format!("no line end comes within {} bytes", limits::RECORD_LENGTH)));
                    break;
                }
                None if at_end && !lines.ebcdic && rest == DOS_END_OF_FILE => {
                    cut.consumed += 1;
                    break;
                }
                None if at_end => {
                    cut.lacks_line_end = !rest.ends_with(b"\r");
                    (rest, rest.len())
                }
                None => break,
            };
            match line.strip_suffix(b"\r").unwrap_or(line).len() {
                0 => cut.blank_lines += 1,
                length => cut.push(cut.consumed, length),
            }
            cut.consumed += used;
        }
        if lines.counts_characters && !input[..cut.consumed].is_ascii() {
            cut.narrow(&input[..cut.consumed]);
        }
        outcome
    }
}

/// Appends a byte for each character of `text`: itself, or `?`. `seam` hears where each of the latter ends, in both.
pub(crate) fn narrow(text: &[u8], out: &mut Vec<u8>, mut seam: impl FnMut(usize, usize)) {
    let mut at = 0;
    while let Some(plain) = text[at..].iter().position(|byte| !byte.is_ascii()) {
        out.extend_from_slice(&text[at..at + plain]);
        at += plain;
        let first = text[at..text.len().min(at + 4)].utf8_chunks().next().and_then(|it| it.valid().chars().next());
        at += first.map_or(1, char::len_utf8);
        out.push(b'?');
        seam(out.len(), at);
    }
    out.extend_from_slice(&text[at..]);
}

impl Cut {
    /// Moves the records to a copy that has one byte for each character, where fields are at their offsets.
    fn narrow(&mut self, input: &[u8]) {
        self.is_narrowed = true;
        self.seams.push((0, 0));
        narrow(input, &mut self.joined, |narrow, wide| self.seams.push((narrow, wide)));
        let mut seam = 0;
        let mut narrowed = |wide: usize| {
            seam += self.seams[seam + 1..].iter().take_while(|next| next.1 <= wide).count();
            (self.seams[seam].0 + wide - self.seams[seam].1) as u32
        };
        for record in &mut self.records {
            let (start, end) = (narrowed(record.range().start), narrowed(record.range().end));
            (record.start, record.length) = (start, end - start);
        }
    }
}
