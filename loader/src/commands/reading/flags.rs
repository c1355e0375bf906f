//! The reading options as flags.

use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use nybble_codecs::{
    Alternatives, Anomaly, BinarySizes, BinarySpaces, ByteOrder, Compression, Float, Format, LowValues, NullDate,
    Occurs, Odo, OnError, PicN, ReadOptions, Varchar, When,
};
use nybble_diagnostics::{Error, Result};

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Reading options")]
pub(crate) struct ReadingFlags {
    /// The code page: cp037, IBM-1047, 1140, cp930, ascii, windows-1252, ... [default: cp037]
    #[arg(long, value_name = "PAGE")]
    encoding: Option<String>,

    /// How one record is told from the next [default: fixed]
    #[arg(long, ignore_case = true, value_parser = one_of::<Format>(Format::NAMES))]
    format: Option<Format>,

    /// The length of fixed records that are padded past the copybook
    #[arg(long, value_name = "N")]
    record_length: Option<usize>,

    /// With --format length-field, the field that counts the whole record
    #[arg(long, value_name = "NAME")]
    length_field: Option<String>,

    /// What to add to that field, if it does not count the whole record
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    length_adjustment: Option<i32>,

    /// Where a descriptor word has its length: the first two bytes, or the last two, low byte first [default: big]
    #[arg(long, value_name = "ORDER", ignore_case = true, value_parser = one_of::<ByteOrder>(ByteOrder::NAMES))]
    rdw_order: Option<ByteOrder>,

    /// A descriptor word's length leaves out its own four bytes
    #[arg(long)]
    rdw_excludes_header: bool,

    /// Bytes before the first record
    #[arg(long, value_name = "N")]
    skip_head: Option<usize>,

    /// Bytes after the last record
    #[arg(long, value_name = "N")]
    skip_tail: Option<usize>,

    /// Whether input is compressed [default: auto]
    #[arg(long, value_name = "KIND", ignore_case = true, value_parser = one_of::<Compression>(Compression::NAMES))]
    compression: Option<Compression>,

    /// The format of COMP-1 and COMP-2 [default: hex]
    #[arg(long, value_name = "KIND", ignore_case = true, value_parser = one_of::<Float>(Float::NAMES))]
    float: Option<Float>,

    /// The byte order of COMP-5 and IEEE floats [default: big]
    #[arg(long, value_name = "ORDER", ignore_case = true, value_parser = one_of::<ByteOrder>(ByteOrder::NAMES))]
    native_order: Option<ByteOrder>,

    /// The bytes that COMP takes: on z/OS, in GnuCOBOL, in Micro Focus COBOL [default: 2-4-8]
    #[arg(long, value_name = "SIZES", value_parser = one_of::<BinarySizes>(BinarySizes::NAMES))]
    binary_sizes: Option<BinarySizes>,

    /// Where the fields after an OCCURS DEPENDING ON are [default: slide]
    #[arg(long, value_name = "HOW", ignore_case = true, value_parser = one_of::<Odo>(Odo::NAMES))]
    odo: Option<Odo>,

    /// Where the fields after a Db2 VARCHAR are [default: padded]
    #[arg(long, value_name = "HOW", ignore_case = true, value_parser = one_of::<Varchar>(Varchar::NAMES))]
    varchar: Option<Varchar>,

    /// What OCCURS becomes [default: columns]
    #[arg(long, value_name = "HOW", ignore_case = true, value_parser = one_of::<Occurs>(Occurs::NAMES))]
    occurs: Option<Occurs>,

    /// What PIC N holds: UTF-16, or the code page's double-byte characters [default: national]
    #[arg(long, value_name = "KIND", ignore_case = true, value_parser = one_of::<PicN>(PicN::NAMES))]
    pic_n: Option<PicN>,

    /// DECIMAL-POINT IS COMMA
    #[arg(long)]
    decimal_comma: bool,

    /// Which REDEFINES alternative or 01 level a record holds; GROUP:* takes the rest. Repeatable
    #[arg(long, value_name = "GROUP:FIELD=V[,FIELD=V]")]
    when: Vec<When>,

    /// With no --when: read all alternatives only while they agree, or always, with null where invalid [default: agreeing]
    #[arg(long, value_name = "WHICH", ignore_case = true, value_parser = one_of::<Alternatives>(Alternatives::NAMES))]
    alternatives: Option<Alternatives>,

    /// What a COMP field of all spaces is, where that number is past its picture [default: invalid]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = one_of::<BinarySpaces>(BinarySpaces::NAMES))]
    binary_spaces: Option<BinarySpaces>,

    /// Records that are all low-values: stop if 512 bytes of them end the file, skip them, or keep them [default: stop]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = one_of::<LowValues>(LowValues::NAMES))]
    low_values: Option<LowValues>,

    /// Signs of a damaged or misread file that are real data in this one
    #[arg(long, value_name = "SIGN", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = one_of::<Anomaly>(Anomaly::NAMES))]
    accept: Vec<Anomaly>,

    /// What becomes of a record with an invalid field [default: fail]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = one_of::<OnError>(OnError::NAMES))]
    on_error: Option<OnError>,

    /// The most records to reject before failing [default: 1000]
    #[arg(long, value_name = "N")]
    max_rejects: Option<u64>,

    /// A folder of COPY members, searched after the copybook's own. Repeatable
    #[arg(long, value_name = "FOLDER")]
    copy_path: Vec<PathBuf>,

    /// Text to replace in the copybook, as in :TAG:=CUST. Repeatable
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
    replacing: Vec<(String, String)>,

    /// Fields that hold dates or times, as in SALE-DATE=YYYYMMDD
    #[arg(long, value_name = "FIELD=FORMAT", value_delimiter = ',', value_parser = pair)]
    dates: Vec<(String, String)>,

    /// The dates that stand for no date
    #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = one_of::<NullDate>(NullDate::NAMES))]
    null_dates: Vec<NullDate>,

    /// Each nullable Db2 field's indicator: a field, or `before` or `after` for a byte that the copybook omits
    #[arg(long, value_name = "FIELD=INDICATOR", value_delimiter = ',', value_parser = pair)]
    null_indicators: Vec<(String, String)>,

    /// Fields that have a code page of their own
    #[arg(long, value_name = "FIELD=PAGE", value_delimiter = ',', value_parser = pair)]
    field_encodings: Vec<(String, String)>,

    /// Fields and groups to keep as bytes
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    raw: Vec<String>,

    /// The columns to read, in order [default: all]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    columns: Vec<String>,

    /// New names for columns
    #[arg(long, value_name = "OLD=NEW", value_delimiter = ',', value_parser = pair)]
    rename: Vec<(String, String)>,

    /// Fields whose bytes and values no message may show
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    sensitive: Vec<String>,
}

impl ReadingFlags {
    pub(crate) fn options(&self) -> Result<ReadOptions> {
        let flags = self.clone();
        let mut options = ReadOptions::default();
        options.encoding = flags.encoding;
        options.format = flags.format.unwrap_or_default();
        options.record_length = flags.record_length;
        options.length_field = flags.length_field;
        options.length_adjustment = flags.length_adjustment.unwrap_or_default();
        options.binary_sizes = flags.binary_sizes.unwrap_or_default();
        options.rdw_order = flags.rdw_order.unwrap_or_default();
        options.rdw_excludes_header = flags.rdw_excludes_header;
        options.skip_head = flags.skip_head.unwrap_or_default();
        options.skip_tail = flags.skip_tail.unwrap_or_default();
        options.compression = flags.compression.unwrap_or_default();
        options.float = flags.float.unwrap_or_default();
        options.native_order = flags.native_order.unwrap_or_default();
        options.odo = flags.odo.unwrap_or_default();
        options.varchar = flags.varchar.unwrap_or_default();
        options.occurs = flags.occurs.unwrap_or_default();
        options.pic_n = flags.pic_n.unwrap_or_default();
        options.decimal_comma = flags.decimal_comma;
        options.when = flags.when;
        options.alternatives = flags.alternatives.unwrap_or_default();
        options.binary_spaces = flags.binary_spaces.unwrap_or_default();
        options.low_values = flags.low_values.unwrap_or_default();
        options.accept = flags.accept;
        options.on_error = flags.on_error.unwrap_or_default();
        options.max_rejects = flags.max_rejects;
        options.copy_path = flags.copy_path;
        options.null_dates = flags.null_dates;
        options.raw = flags.raw;
        options.columns = flags.columns;
        options.sensitive = flags.sensitive;
        for (flag, pairs, map) in [
            ("replacing", flags.replacing, &mut options.replacing),
            ("dates", flags.dates, &mut options.dates),
            ("null-indicators", flags.null_indicators, &mut options.null_indicators),
            ("field-encodings", flags.field_encodings, &mut options.field_encodings),
            ("rename", flags.rename, &mut options.rename),
        ] {
            for (name, value) in pairs {
                if map.insert(name.clone(), value).is_some() {
                    return Err(Error::usage(format!("--{flag} names {name} twice")));
                }
            }
        }
        Ok(options)
    }
}

fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = nybble_diagnostics::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names.iter().copied()).try_map(|name| name.parse())
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it needs the form NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
