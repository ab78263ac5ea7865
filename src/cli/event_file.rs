//! The arguments that `preview` and `produce` share: a stream, a file of its events, and their key.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use indicatif::ProgressBar;

use super::progress_bar;
use crate::commands::input::Input;
use crate::config::{Plan, Stream};
use crate::core::decode::{Decoder, Encoding, OwnedRecord, Undecoded};
use crate::core::problem::Problem;
use crate::core::value::{Field, FieldType, Row, Source, Value};
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct EventFile {
    /// The stream, as the configuration names it
    stream: String,
    /// The events, one JSON object a line; - is standard input
    file: PathBuf,
    /// Take each record's key from this field, or from a path such as user.id
    #[arg(long, value_name = "FIELD")]
    key: Option<String>,
}

impl EventFile {
    pub fn stream<'a>(&self, plan: &'a Plan) -> Result<&'a Arc<Stream>> {
        plan.streams.iter().find(|stream| stream.name == self.stream).ok_or_else(|| {
            let names = plan.streams.iter().map(|stream| &stream.name);
            Error::Config(Box::new(Problem::unknown("stream", &self.stream, names).into()))
        })
    }

    /// Whether it can be read more than once, as a pipe can't.
    pub fn is_regular(&self) -> bool {
        self.file.as_os_str() != "-" && self.file.is_file()
    }

    /// The bar follows the reading.
    pub fn open(&self, activity: &'static str) -> Result<(Input, ProgressBar)> {
        let opened = self.is_regular().then(|| File::open(&self.file).ok()).flatten();
        let (input, bar) = match opened {
            Some(file) => {
                let bar = progress_bar::new(file.metadata().map_or(0, |it| it.len()), activity);
                (Input::from_reader(&self.file.display().to_string(), bar.wrap_read(file)), bar)
            }
            None => (Input::open(&self.file), ProgressBar::hidden()),
        };
        Ok((input.map_err(|error| Error::usage(error.to_string()))?, bar))
    }

    /// `encoding` is that of the file.
    pub fn keys(&self, stream: &Stream, encoding: &Encoding) -> Option<KeyFinder> {
        let name = self.key.as_ref()?;
        let is_it = |field: &&Field| field.name == *name && matches!(field.source, Source::Path(_));
        let field = stream.fields.iter().find(is_it).cloned();
        let field = field.unwrap_or_else(|| Field::new(name, FieldType::Text));
        let decoder = Decoder::new(encoding, Arc::new([field.clone()]), None);
        Some(KeyFinder { field, decoder, row: Row::new(1) })
    }
}

/// Finds events' keys.
pub struct KeyFinder {
    field: Field,
    decoder: Decoder,
    row: Row,
}

impl KeyFinder {
    /// The field's value as text; none where an optional field is null.
    pub fn of(&mut self, record: &OwnedRecord) -> std::result::Result<Option<Vec<u8>>, String> {
        if let Err(Undecoded::Bad(cause)) = self.decoder.decode(record, &mut self.row) {
            return Err(cause);
        }
        let name = &self.field.name;
        match self.row.get(0) {
            _ if self.row.faulty() != 0 => {
                Err(format!("the key {name} is invalid: {}", self.row.fault(0)))
            }
            Value::Null if self.field.optional => Ok(None),
            Value::Null => Err(format!("the key {name} is missing or null")),
            Value::Text(text) => Ok(Some(text.into())),
            value => Ok(Some(value.display(self.field.field_type.kind()).to_string().into())),
        }
    }
}
