//! A stream's format and local writer schemas.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Format, avro, protobuf};
use crate::core::value;

/// How a stream's records are read.
#[derive(Clone, Debug)]
pub struct Encoding {
    pub format: Format,
    pub avro: Arc<[avro::LocalSchema]>,
    pub protobuf: Option<protobuf::LocalSchema>,
    /// The name of the Protobuf message, if the stream gives one.
    pub message: Option<String>,
    pub key: KeyEncoding,
    /// The path to the elements that are events. It ends in `[]`.
    pub unnest: Option<value::Path>,
}

#[derive(Clone, Debug)]
pub enum KeyEncoding {
    Text,
    /// Big-endian, as Kafka's own serializers write numbers.
    Int,
    Structured(Box<Encoding>),
}

impl Encoding {
    /// An encoding with no local schemas: JSON, or a format whose schemas are in the registry.
    pub fn without_schemas(format: Format) -> Self {
        Self {
            format,
            avro: Arc::new([]),
            protobuf: None,
            message: None,
            key: KeyEncoding::Text,
            unnest: None,
        }
    }

    /// `message` names the Protobuf message of unframed payloads, where the files hold several.
    pub fn load(
        format: Format,
        schemas: &[PathBuf],
        message: Option<&str>,
    ) -> Result<Self, String> {
        let files = schemas.iter().map(|path| Ok((path.as_path(), read_text(path)?)));
        Self::parse(format, &files.collect::<Result<Vec<_>, String>>()?, message)
    }

    /// Like [`Encoding::load`], from each file's name and text.
    pub fn from_texts(
        format: Format,
        schemas: &[(&str, &str)],
        message: Option<&str>,
    ) -> Result<Self, String> {
        let files = schemas.iter().map(|&(name, text)| (Path::new(name), text.to_owned()));
        Self::parse(format, &files.collect::<Vec<_>>(), message)
    }

    fn parse(
        format: Format,
        files: &[(&Path, String)],
        message: Option<&str>,
    ) -> Result<Self, String> {
        let mut encoding =
            Self { message: message.map(String::from), ..Self::without_schemas(format) };
        if message.is_some() && format != Format::Protobuf {
            return Err("`message` is only for format = \"protobuf\"; remove it".into());
        }
        match format {
            Format::Json if files.is_empty() => {}
            Format::Json => return Err("JSON is read without `schemas`; remove them".into()),
            Format::Avro => encoding.avro = avro::LocalSchema::parse_all(files)?.into(),
            Format::Protobuf if files.is_empty() => {}
            Format::Protobuf => {
                encoding.protobuf = Some(protobuf::LocalSchema::parse(files, message)?)
            }
        }
        Ok(encoding)
    }
}

pub fn read_text(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| {
            DecodeReaderBytesBuilder::new().strip_bom(true).build(file).read_to_string(&mut text)
        })
        .map_err(|error| format!("can't read {}: {error}", path.display()))?;
    Ok(text)
}
