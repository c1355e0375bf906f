//! The options whose value is one of a few words.

use std::str::FromStr;

use nybble_diagnostics::Error;
use serde::{Deserialize, Deserializer};

use super::literals::Literals;

/// An enum that users choose by name, in any letter case. The first variant is the default.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident {
        $(#[$first_doc:meta])* $first:ident = $first_text:literal,
        $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
        #[non_exhaustive]
        pub enum $name {
            $(#[$first_doc])*
            #[default]
            #[strum(to_string = $first_text)]
            $first,
            $($(#[$variant_doc])* #[strum(to_string = $text)] $variant,)*
        }

        impl $name {
            /// The names that parse, the default first.
            pub const NAMES: &[&str] = &[$first_text, $($text),*];
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                match text.to_ascii_lowercase().replace('_', "-").as_str() {
                    $first_text => Ok(Self::$first),
                    $($text => Ok(Self::$variant),)*
                    _ => Err($crate::Error::options(format!("{text:?} is not one of {}", Self::NAMES.join(", ")))),
                }
            }
        }

        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "enum": Self::NAMES })
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use choice;

choice! {
    /// How one record is told from the next.
    Format {
        /// All of one length (RECFM=F, FB).
        Fixed = "fixed",
        /// Each after a record descriptor word (RECFM=V).
        Rdw = "rdw",
        /// In blocks with descriptor words (RECFM=VB, VBS).
        Bdw = "bdw",
        /// Lines.
        Text = "text",
        /// No prefix: the record's counters or type give its length.
        Odo = "odo",
        /// A field holds the length of the whole record.
        LengthField = "length-field",
        /// Each after a four-byte length, as z/OSMF and Zowe download records.
        LengthPrefix = "length-prefix",
        /// A Micro Focus sequential file of variable records.
        MfVariable = "mf-variable",
        /// A Micro Focus relative file.
        MfRelative = "mf-relative",
        /// The segments of an IMS unload.
        Ims = "ims",
    }
}

choice! {
    /// Byte order.
    ByteOrder {
        /// High byte first, as on z/OS.
        Big = "big",
        /// Low byte first, as on x86.
        Little = "little",
    }
}

choice! {
    /// The format of COMP-1 and COMP-2.
    Float {
        /// IBM hexadecimal floating point.
        Hex = "hex",
        /// IEEE 754.
        Ieee = "ieee",
    }
}

choice! {
    /// The bytes that COMP and COMP-5 take, which depend on the compiler.
    BinarySizes {
        /// Two, four or eight, as on z/OS.
        Ibm = "2-4-8",
        /// One for up to two digits, as in GnuCOBOL.
        FromOneByte = "1-2-4-8",
        /// The fewest that hold the digits, as in Micro Focus COBOL.
        Fewest = "1-8",
    }
}

choice! {
    /// Where the fields after a table of varying length are.
    Odo {
        /// Right after the last occurrence, as on z/OS.
        Slide = "slide",
        /// After room for the most occurrences.
        Padded = "padded",
    }
}

choice! {
    /// Where the fields after a Db2 VARCHAR are.
    Varchar {
        /// After room for the longest text.
        Padded = "padded",
        /// Right after the text, as UNLOAD with NOPAD writes them.
        Slide = "slide",
    }
}

choice! {
    /// What OCCURS becomes.
    Occurs {
        /// A column for each occurrence.
        Columns = "columns",
        /// An Arrow list.
        List = "list",
    }
}

choice! {
    /// What `PIC N` without a USAGE holds: the compiler's NSYMBOL option.
    PicN {
        /// UTF-16.
        National = "national",
        /// The code page's double-byte characters.
        Dbcs = "dbcs",
    }
}

choice! {
    /// What becomes of a record with an invalid field.
    OnError {
        /// Reading stops.
        Fail = "fail",
        /// The record is set aside.
        Reject = "reject",
        /// The field is null.
        Null = "null",
    }
}

choice! {
    /// Whether input is compressed.
    Compression {
        /// Gzip, bzip2, zstd, zip or XMIT, if it starts as one does.
        Auto = "auto",
        /// Not compressed.
        None = "none",
        /// Gzip.
        Gzip = "gzip",
    }
}

choice! {
    /// What a copybook's widths count in lines of UTF-8.
    Widths {
        /// Whichever each file fits.
        Auto = "auto",
        /// Bytes.
        Bytes = "bytes",
        /// Characters.
        Characters = "characters",
    }
}

/// A date that stands for no date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NullDate {
    /// Every digit is 0.
    Zeros,
    /// Every digit is 9.
    Nines,
    /// Any time of this day, counted from 1970.
    Day(i32),
}

impl FromStr for NullDate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let day = |format| chrono::NaiveDate::parse_from_str(text, format).ok().filter(|_| text.len() >= 8);
        match &*text.to_ascii_lowercase() {
            "zeros" => Ok(Self::Zeros),
            "nines" => Ok(Self::Nines),
            _ => (day("%Y-%m-%d").filter(|_| text.find('-') == Some(4)).or_else(|| day("%Y%m%d")))
                .map(|day| Self::Day(day.to_epoch_days()))
                .ok_or_else(|| Error::options(format!("{text:?} is not zeros, nines or a date such as 9999-12-31"))),
        }
    }
}

impl<'de> Deserialize<'de> for NullDate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Literals::deserialize(deserializer)?.one()?.parse().map_err(serde::de::Error::custom)
    }
}

choice! {
    /// What a COMP field of all spaces is, where that number has more digits than its picture.
    BinarySpaces {
        /// Invalid.
        Invalid = "invalid",
        /// Null: the field was never set.
        Null = "null",
        /// The number that the bytes spell, such as 16448.
        Number = "number",
    }
}

choice! {
    /// How REDEFINES alternatives and 01 levels are read where no rule chooses among them.
    Alternatives {
        /// All are read as long as they agree: none is invalid, and no two make different numbers of the same bytes.
        Agreeing = "agreeing",
        /// All are read, and a field that is invalid is null.
        All = "all",
    }
}

choice! {
    /// What becomes of records that are all low-values.
    LowValues {
        /// They are rows, but reading stops if 512 bytes or more of them end a file.
        Stop = "stop",
        /// They are skipped and counted, wherever they are.
        Skip = "skip",
        /// They are rows.
        Keep = "keep",
    }
}

choice! {
    /// A sign of a damaged or misread file, which stops a read unless it is accepted.
    Anomaly {
        /// The last line is short, and has no line end.
        ShortLastLine = "short-last-line",
        /// The first record looks like a header.
        Header = "header",
        /// The last record looks like a trailer.
        Trailer = "trailer",
        /// Text looks like ASCII in an EBCDIC code page, or the reverse.
        ForeignText = "foreign-text",
        /// A four-digit year is below 1000.
        EarlyYears = "early-years",
        /// A row of a CSV file has fewer cells than the header.
        ShortRows = "short-rows",
    }
}
