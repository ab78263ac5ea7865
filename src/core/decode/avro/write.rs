//! Avro's numbers and runs of bytes, written.

pub fn write_long(number: i64, out: &mut Vec<u8>) {
    prost_reflect::prost::encoding::encode_varint((number << 1 ^ number >> 63) as u64, out);
}

pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend(bytes);
}
