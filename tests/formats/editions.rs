//! Protobuf editions, against what `editions/generate.py` records of Google's own tools.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tallyfold::core::decode::{Encoding, Format, describe_schemas};

use crate::{Probe, assert_has, encoded, encoding};

const FIELDS: &str = "usual:int unusual:int text:text color:text part.amount:int \
                      other_part.amount:int parts.k.amount:int chosen:int";

#[test]
fn editions_are_read_and_written_as_by_googles_library_from_text_and_from_descriptors() {
    let golden: Value = serde_json::from_str(include_str!("editions/golden.json")).unwrap();
    for (name, text, when_empty) in [
        (
            "explicit",
            include_str!("editions/explicit.proto"),
            "NULL|0|NULL|NULL|NULL|NULL|NULL|NULL",
        ),
        ("implicit", include_str!("editions/implicit.proto"), "0|NULL||NONE|NULL|NULL|NULL|NULL"),
    ] {
        let payload = BASE64_STANDARD.decode(golden[name]["payload"].as_str().unwrap()).unwrap();
        for schema in [text, golden[name]["descriptor"].as_str().unwrap()] {
            let encoding = encoding(Format::Protobuf, &[schema]);
            let mut probe = Probe::new(&encoding, FIELDS);
            assert_eq!(probe.read(&payload), "1|2|a|BLUE|3|4|5|6", "{schema}");
            assert_eq!(probe.read([]), when_empty, "{schema}");
            assert_eq!(encoded(&encoding, &golden["event"].to_string()), payload, "{schema}");
            let usual = &describe_schemas(&encoding)[0].leaves[0];
            assert_eq!(usual.nullable, name == "explicit");
        }
    }
}

fn refusal(text: &str) -> String {
    Encoding::from_texts(Format::Protobuf, &[("a.proto", text)], None).unwrap_err()
}

#[test]
fn a_later_edition_is_refused_by_name() {
    assert_has(refusal("edition = '2026'; message M {}"), "edition \"2026\"");
    // The syntax `editions`, and the edition 1002.
    let descriptor = BASE64_STANDARD.encode(b"\x62\x08editions\x70\xea\x07");
    assert_has(refusal(&descriptor), "edition \"number 1002\"");
}

#[test]
fn a_mistake_in_an_edition_is_shown_at_its_line() {
    let text = "edition =\n'2023';\nmessage M { reserved a,\nb;\nint32 = 1; }";
    assert_has(refusal(text), "a.proto, line 5");
}

#[test]
fn a_map_that_is_spelled_out_is_never_delimited() {
    let text = "edition = '2023'; option features.message_encoding = DELIMITED;
        message M { repeated .M.PartsEntry parts = 1; message Part { int32 n = 1; }
            message PartsEntry { option map_entry = true; string key = 1; Part value = 2; } }";
    let mut probe = Probe::new(&encoding(Format::Protobuf, &[text]), "parts.k.n:int");
    assert_eq!(probe.read([10, 7, 10, 1, b'k', 18, 2, 8, 7]), "7");
}

#[test]
fn the_words_of_editions_are_still_names() {
    let text = "edition = '2024'; message local { int32 default = 1; }
        message M { local message = 1; int32 reserved = 2; string export = 3 [json_name = '; reserved a;']; }";
    let mut probe =
        Probe::new(&encoding(Format::Protobuf, &[text]), "message.default:int reserved:int");
    assert_eq!(probe.read([10, 2, 8, 7, 16, 8]), "7|8");
}

#[test]
fn custom_options_need_no_definition_anywhere() {
    let text = "syntax = 'proto2'; option (a) = 1; enum E { option (b) = 1; X = 0 [(c).d = 'e']; }
        message M { option (f) = { g: 1 }; oneof o { option (h) = 1; int32 n = 1 [(i) = true]; }
            extensions 9 to 10 [(j) = 1]; enum F { option (k) = 1; Y = 0 [(l) = 1]; } }
        extend M { optional int32 x = 9 [(m) = 1]; }
        service S { option (n) = 1; rpc Call(M) returns (M) { option (o) = 1; } }";
    assert_eq!(Probe::new(&encoding(Format::Protobuf, &[text]), "n:int").read([8, 7]), "7");
}
