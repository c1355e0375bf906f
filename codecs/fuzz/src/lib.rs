//! What both targets check.

use nybble_codecs::{Decoder, Event, Input, OutputFormat, Simd, Writer};

/// The first table as JSON Lines, or the error. Every level of kernel must give the same.
pub fn decode(decoder: &Decoder, bytes: &[u8]) -> Result<Vec<u8>, String> {
    let read = |level| {
        let mut lines = Vec::new();
        let mut writer = Writer::new(OutputFormat::JsonLines, &decoder.schema(), &mut lines, "out")?;
        for event in decoder.clone().with_simd(level)?.read([Input::from_bytes("data", bytes.to_vec())]) {
            match event? {
                Event::Batch(batch) if batch.table == 0 => writer.write(&batch.rows)?,
                _ => {}
            }
        }
        writer.finish().map(|()| lines)
    };
    let mut results = Simd::available().into_iter().map(|level| read(level).map_err(|error| error.to_string()));
    let scalar = results.next().unwrap();
    results.for_each(|vector| assert_eq!(vector, scalar));
    scalar
}
