//! Any text is a copybook or an error, and what is generated for a copybook can be read.

#![no_main]

use nybble_codecs::{Copybook, Decoder, Encoder, Format, Occurs, ReadOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut options = ReadOptions::default();
    options.occurs = [Occurs::Columns, Occurs::List][bytes.len() % 2];
    options.format = [Format::Fixed, Format::Rdw, Format::Odo][bytes.len() % 3];
    let Ok(copybook) = Copybook::parse(&String::from_utf8_lossy(bytes), &options) else { return };
    copybook.entries();
    let Ok(decoder) = Decoder::new(&copybook, &options) else { return };
    if copybook.record_length() > 2000 {
        return;
    }
    decoder.origins();
    let mut file = Vec::new();
    if Encoder::new(&copybook, &options).unwrap().generate(2, 1, &mut file, "out").is_ok() {
        nybble_fuzz::decode(&decoder, &file).unwrap();
    }
    let _ = nybble_fuzz::decode(&decoder, &bytes.repeat(2000 / bytes.len() + 1)[..copybook.record_length()]);
});
