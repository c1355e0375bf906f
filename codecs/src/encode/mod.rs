//! Values back to records.

#[cfg(any(feature = "jsonl", feature = "parquet"))]
mod arrow;
#[cfg(feature = "csv")]
mod csv;
mod generate;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod realistic;
mod record;
mod rows;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::write::GzEncoder;
use nybble_diagnostics::{Error, ErrorKind, Result};
use rayon::prelude::*;

use self::record::RecordWriter;
use self::rows::{Columns, Row};
use crate::copybook::Copybook;
use crate::decode::Layout;
use crate::input::Input;
use crate::options::{Compression, Format, ReadOptions, Widths};

/// Writes files that a [`Decoder`](crate::Decoder) with the same copybook and options reads.
///
/// ```
/// use nybble_codecs::{Copybook, Encoder, Input, ReadOptions};
///
/// let options = ReadOptions::default();
/// let copybook = Copybook::parse("01 SALE. 05 STORE PIC X(2). 05 AMOUNT PIC S9(3)V99 COMP-3.", &options)?;
/// let rows = Input::from_bytes("rows", br#"{"store": "NY", "amount": -12.50}"#.to_vec());
/// let mut file = Vec::new();
/// Encoder::new(&copybook, &options)?.encode(rows, &mut file, "sales")?;
/// assert_eq!(file, [0xD5, 0xE8, 0x01, 0x25, 0x0D]);
/// # Ok::<(), nybble_codecs::Error>(())
/// ```
pub struct Encoder {
    layout: Layout,
    stop: Arc<AtomicBool>,
    removes_guards: bool,
}

/// Records in their framing, and how many.
type Framed = (Vec<u8>, u64);

impl Encoder {
    /// Compiles a copybook. Record types are chosen by `when`; `record` and `child` give several tables, and are refused.
    pub fn new(copybook: &Copybook, options: &ReadOptions) -> Result<Self> {
        if !options.record.is_empty() || !options.child.is_empty() {
            return Err(Error::options("records are written from one table, so `record` and `child` do not apply"));
        }
        let layout = Layout::new(&Arc::new(copybook.clone()), options)?;
        let unwritable = [
            (options.format == Format::Ims, "as an IMS unload, which only IMS's own utility makes whole"),
            (
                !layout.positions.is_empty(),
                "with a rule that has _record; write each record type alone, and join the files",
            ),
            (
                options.widths == Widths::Characters,
                "with widths in characters; write a single-byte code page, and convert it",
            ),
        ];
        if let Some((_, what)) = unwritable.into_iter().find(|it| it.0) {
            return Err(Error::options(format!("records cannot be written {what}")));
        }
        Ok(Self { layout, stop: Arc::default(), removes_guards: true })
    }

    /// Ends with [`ErrorKind::Interrupted`] soon after `flag` is set.
    pub fn with_stop_flag(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: flag, ..self }
    }

    /// Takes CSV cells as they are. Otherwise it takes off the `'` that guards a formula.
    pub fn keeping_formula_guards(self) -> Self {
        Self { removes_guards: false, ..self }
    }

    /// Writes a record to `out`, which messages call `name`, for each row of `input`, and returns their number.
    ///
    /// The input's first bytes tell Parquet and JSON Lines from CSV. A value that does not fit its field is an error.
    pub fn encode(&self, input: Input, out: impl Write, name: &str) -> Result<u64> {
        let columns = Columns::new(&self.layout.plans[0], self.layout.options.decimal_comma, self.removes_guards);
        let input = input.spooled()?;
        let rows = open_rows(&input, &columns).map_err(|error| error.about(input.name()))?;
        let count = self.write_rows((rows, input.name()), &columns, out, name)?;
        input.check_unchanged(None).map(|()| count)
    }

    /// As [`encode`](Self::encode), for the rows of Arrow batches. They are held only a few at a time.
    #[cfg(feature = "jsonl")]
    pub fn encode_batches(
        &self,
        batches: impl arrow_array::RecordBatchReader,
        out: impl Write,
        name: &str,
    ) -> Result<u64> {
        let columns = Columns::new(&self.layout.plans[0], self.layout.options.decimal_comma, false);
        let schema = batches.schema();
        let rows = arrow::rows(&schema, batches.map(|batch| batch.map_err(Error::external)), &columns)?;
        self.write_rows((rows, "the table"), &columns, out, name)
    }

    /// `source` is what messages call the rows.
    fn write_rows(
        &self,
        (mut rows, source): (Rows<'_>, &str),
        columns: &Columns<'_>,
        out: impl Write,
        name: &str,
    ) -> Result<u64> {
        let mut wave = || {
            let chunk = |_| rows.by_ref().take(self.chunk_rows()).collect::<Vec<_>>();
            let chunks: Vec<_> =
                (0..rayon::current_num_threads()).map(chunk).take_while(|rows| !rows.is_empty()).collect();
            let frame = |rows: Vec<Result<Row>>| {
                let (mut writer, count) = (RecordWriter::new(&self.layout), rows.len() as u64);
                for row in rows {
                    let row = row?;
                    let written = columns.cells(&row).and_then(|cells| writer.write_row(cells));
                    written.map_err(|why| Error::data(format!("{}: {why}", row.place)).in_record(row.place.1, None))?;
                }
                Ok((writer.finish(), count))
            };
            chunks.into_par_iter().map(|rows| frame(rows).map_err(|error: Error| error.about(source))).collect()
        };
        self.write(&mut wave, out, name)
    }

    /// Writes `rows` made-up records whose values suit their fields' names. One seed always gives the same file.
    pub fn generate(&self, rows: u64, seed: u64, out: impl Write, name: &str) -> Result<()> {
        let generator = generate::Generator::new(&self.layout, seed);
        let mut starts = (0..rows).step_by(self.chunk_rows());
        let mut wave = || {
            let starts: Vec<u64> = starts.by_ref().take(4 * rayon::current_num_threads()).collect();
            let chunk = |start: u64| generator.chunk(start..rows.min(start + self.chunk_rows() as u64));
            starts.into_par_iter().map(chunk).collect()
        };
        self.write(&mut wave, out, name).map(drop)
    }

    fn chunk_rows(&self) -> usize {
        let longest = self.layout.framing.padded_length().unwrap_or(1);
        self.layout.batch_rows().min((4 << 20) / longest).max(1)
    }

    /// Writes the chunks of each wave in order, until a wave is empty.
    fn write(&self, wave: &mut dyn FnMut() -> Vec<Result<Framed>>, mut out: impl Write, name: &str) -> Result<u64> {
        let options = &self.layout.options;
        let failed = |error: io::Error| Error::writing(name, &error);
        let mut write_all = |out: &mut dyn Write| {
            let zeros = |count: usize, out: &mut dyn Write| io::copy(&mut io::repeat(0).take(count as u64), out);
            zeros(options.skip_head, out).map_err(failed)?;
            out.write_all(&self.layout.framing.file_header()).map_err(failed)?;
            let mut records = 0;
            for chunks in std::iter::repeat_with(&mut *wave).take_while(|chunks| !chunks.is_empty()) {
                if self.stop.load(Ordering::Relaxed) {
                    return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
                }
                for chunk in chunks {
                    let (bytes, count) = chunk?;
                    out.write_all(&bytes).map_err(failed)?;
                    records += count;
                }
            }
            zeros(options.skip_tail, out).map_err(failed).map(|_| records)
        };
        let records = if options.compression == Compression::Gzip {
            let mut zipped = GzEncoder::new(&mut out, flate2::Compression::default());
            write_all(&mut zipped).and_then(|records| zipped.try_finish().map(|()| records).map_err(failed))?
        } else {
            write_all(&mut out)?
        };
        out.flush().map_err(failed).map(|()| records)
    }
}

/// Rows as a file has them, not yet parsed into values.
type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;

fn open_rows<'a>(input: &Input, columns: &'a Columns<'a>) -> Result<Rows<'a>> {
    let bytes = input.window(Compression::Auto, &Arc::default())?;
    #[cfg(feature = "parquet")]
    if bytes.unread().starts_with(b"PAR1") {
        return parquet::rows(bytes, columns);
    }
    let mut text = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
    match text.fill_buf().map_err(Error::data)?.trim_ascii_start().first() {
        None | Some(b'{') => Ok(json::rows(text)),
        Some(b'[') => {
            Err(Error::data("it is a JSON array").with_help("write an object on each line, as `jq -c '.[]'` does"))
        }
        #[cfg(feature = "csv")]
        Some(_) => csv::rows(text, columns),
        #[cfg(not(feature = "csv"))]
        Some(_) => Err(Error::data(format!(
            "it is not JSON Lines with the columns {}",
            columns.names().collect::<Vec<_>>().join(", ")
        ))),
    }
}
