//! What begins a payload, as each registry's serializers write it.

use prost_reflect::MessageDescriptor;
use prost_reflect::prost::encoding::{encode_varint, string};

use crate::core::decode::GLUE_MARK;
use crate::core::decode::avro::write_long;
use crate::core::decode::protobuf::{message_indexes, sorted_messages};

#[derive(Clone, Copy, Debug)]
pub enum Prefix {
    Confluent(u32),
    Apicurio2(u64),
    Apicurio3(u32),
    Glue(u128),
}

impl Prefix {
    /// In Protobuf it goes on to name the `message`.
    pub fn to_bytes(self, message: Option<&MessageDescriptor>) -> Vec<u8> {
        let mut out = match self {
            Self::Confluent(id) | Self::Apicurio3(id) => [&[0][..], &id.to_be_bytes()].concat(),
            Self::Apicurio2(id) => [&[0][..], &id.to_be_bytes()].concat(),
            Self::Glue(id) => [&[GLUE_MARK, 0][..], &id.to_be_bytes()].concat(),
        };
        match (self, message) {
            (_, None) => {}
            (Self::Confluent(_), Some(message)) => write_indexes(message, &mut out),
            (Self::Apicurio2(_) | Self::Apicurio3(_), Some(message)) => {
                write_name(message, &mut out)
            }
            (Self::Glue(_), Some(message)) => {
                let all = sorted_messages(&message.parent_file());
                encode_varint(all.iter().take_while(|it| *it != message).count() as u64, &mut out);
            }
        }
        out
    }
}

fn write_indexes(message: &MessageDescriptor, out: &mut Vec<u8>) {
    let indexes = Some(message_indexes(message)).filter(|it| it != &[0]).unwrap_or_default();
    for number in [indexes.len()].into_iter().chain(indexes) {
        write_long(number as i64, out);
    }
}

/// Apicurio's readers want the bare name, which for a nested message may be another's too.
fn write_name(message: &MessageDescriptor, out: &mut Vec<u8>) {
    let is_nested = message.parent_message().is_some();
    let name = String::from(if is_nested { message.full_name() } else { message.name() });
    encode_varint(string::encoded_len(1, &name) as u64, out);
    string::encode(1, &name, out);
}
