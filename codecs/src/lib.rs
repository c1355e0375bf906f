//! Mainframe files to Arrow and back: copybooks, EBCDIC, COMP-3 and record framing, with every digit validated.
//!
//! ```
//! use arrow_array::{cast::AsArray, types::Decimal128Type};
//! use nybble_codecs::{Copybook, Decoder, Event, Input, ReadOptions};
//!
//! let options = ReadOptions::default();
//! let copybook = Copybook::parse(
//!     "01 SALE.
//!         05 STORE  PIC X(2).
//!         05 AMOUNT PIC S9(3)V99 COMP-3.",
//!     &options,
//! )?;
//! let file = Input::from_bytes("sales", vec![0xD5, 0xE8, 0x01, 0x25, 0x0D]);
//! for event in Decoder::new(&copybook, &options)?.read([file]) {
//!     if let Event::Batch(batch) = event? {
//!         assert_eq!(batch.rows["store"].as_string::<i32>().value(0), "NY");
//!         assert_eq!(batch.rows["amount"].as_primitive::<Decimal128Type>().value_as_string(0), "-12.50");
//!     }
//! }
//! # Ok::<(), nybble_codecs::Error>(())
//! ```
//!
//! A [`Copybook`] and [`ReadOptions`] compile once into a [`Decoder`]. One thread cuts each [`Input`] into runs of
//! whole records, rayon decodes each run into a batch, and the [`Reader`] yields them in file order. [`Writer`] writes
//! batches out, [`Encoder`] makes records, and an [`Inspection`] works out how a file should be read. A [`Split`] is
//! a part of a file for another thread, process or machine.
#![cfg_attr(not(test), warn(unused_crate_dependencies))]
#![warn(missing_docs)]

mod append;
mod copybook;
mod decode;
#[cfg(feature = "csv")]
mod delimited;
#[doc(hidden)]
pub mod durable;
mod encode;
#[cfg(any(feature = "csv", feature = "jsonl", feature = "parquet"))]
mod formula;
mod framing;
mod hex;
mod input;
mod inspect;
mod json_lines;
mod kernel;
mod limits;
#[cfg(feature = "tabular")]
mod mend;
mod options;
#[cfg(any(feature = "arrow-ipc", feature = "csv", feature = "jsonl", feature = "parquet"))]
mod output;
mod plan;
#[cfg(test)]
#[path = "../tests/api/property.rs"]
mod property;
mod read;
mod spelling;
mod split;
#[cfg(feature = "tabular")]
pub mod tabular;
mod text;
mod value;

pub use copybook::{Copybook, Disk, Entry, Library};
pub use decode::{Batch, ColumnOrigin, Decoder, Event, FileSummary, Reader, Reject, Reshaper, Shape, Table, Total};
pub use encode::Encoder;
pub use input::{Content, Input, Object};
pub use inspect::{ColumnProfile, FieldView, Inspection, Reading, RecordView};
pub use kernel::Simd;
#[cfg(feature = "tabular")]
pub use mend::{Mended, Mending};
pub use nybble_diagnostics::{Error, ErrorKind, Result};
pub use options::{
    Alternatives, Anomaly, BinarySizes, BinarySpaces, ByteOrder, ChildTable, Compression, ControlTotals, Float, Format,
    LowValues, NullDate, Occurs, Odo, OnError, PicN, ReadOptions, RecordType, Spelling, TabularOptions, Varchar, When,
    Widths,
};
#[cfg(feature = "parquet")]
#[doc(hidden)]
pub use output::{GroupEncoder, RowGroup};
#[cfg(any(feature = "arrow-ipc", feature = "csv", feature = "jsonl", feature = "parquet"))]
pub use output::{OutputFormat, Writer};
pub use spelling::{command_line, option_values, toml_lines};
pub use split::Split;
pub use text::cp037_byte;
