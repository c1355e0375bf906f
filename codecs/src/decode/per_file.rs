//! What one file settles that the options leave open.

use nybble_diagnostics::Result;

use super::{Layout, widths};
use crate::input::{DataSet, Input};
use crate::options::{Format, ReadOptions, Widths};

impl Layout {
    /// Each file's lines must be looked at before it is read.
    pub(super) fn has_open_widths(&self) -> bool {
        self.options.widths == Widths::Auto && self.options.format == Format::Text && self.may_count_characters()
    }

    /// The layout for one file, if that is another. `data_set` is what its wrapper says of its records.
    pub(crate) fn for_file(&self, input: &Input, data_set: Option<DataSet>) -> Result<Option<Self>> {
        if let Some(layout) = self.for_data_set(data_set).map_err(|error| error.about(input.name()))? {
            return Ok(Some(layout));
        }
        self.counting(self.has_open_widths() && widths::of_file(self, input)? != Widths::Bytes)
    }

    /// The layout for a file whose widths are known, if that is another.
    pub(super) fn counting(&self, characters: bool) -> Result<Option<Self>> {
        if !characters {
            return Ok(None);
        }
        self.reframed(ReadOptions { widths: Widths::Characters, ..self.options.clone() }).map(Some)
    }

    pub(crate) fn for_data_set(&self, data_set: Option<DataSet>) -> Result<Option<Self>> {
        let mut options = self.options.clone();
        let flags = match (data_set, options.format) {
            (Some(DataSet::Variable), Format::Ims) | (None, _) => return Ok(None),
            (Some(DataSet::Variable), _) => {
                (options.format, options.record_length, options.widths) = (Format::Rdw, None, Widths::Auto);
                (options.rdw_order, options.rdw_excludes_header) = Default::default();
                "--format rdw".to_owned()
            }
            // Any other format is of a file that was uploaded into fixed records.
            (Some(DataSet::Fixed(length)), Format::Fixed) if options.record_length.is_none() => {
                options.record_length = Some(length);
                format!("--record-length {length}")
            }
            (Some(DataSet::Fixed(_)), _) => return Ok(None),
        };
        let layout = self.reframed(options).map_err(|error| {
            nybble_diagnostics::Error::data(format!("it is an XMIT file whose data set needs {flags}: {error}"))
                .with_help("the copybook may be another file's")
        })?;
        Ok((layout.framing != self.framing).then_some(Self { unstated_framing: Some(flags), ..layout }))
    }

    fn reframed(&self, options: ReadOptions) -> Result<Self> {
        Ok(Self { framing: self.framing_for(&options)?, options, ..self.clone() })
    }
}
