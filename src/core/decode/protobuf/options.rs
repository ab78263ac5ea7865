//! Custom options and features. The few that matter are read here, and the compiler sees none: it
//! would want their definitions imported, which a registry does not.

use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
    UninterpretedOption,
};
use protox::file::File;

use super::tokens::{is_string, tokens};

/// The end of the option's name, whose start depends on the file's package.
pub const TAGS: &str = "field_meta.tags";

/// The values given to an option such as `features.field_presence`, whether by that name or inside
/// `features = { … }`.
pub fn values(options: &[UninterpretedOption], name: &str) -> Vec<String> {
    let (outer, key) = name.rsplit_once('.').unwrap_or_default();
    let values = options.iter().flat_map(|option| {
        let parts: Vec<_> = option.name.iter().map(|part| part.name_part.as_str()).collect();
        let written = format!(".{}", parts.join("."));
        match &option.aggregate_value {
            Some(text) if written.ends_with(&format!(".{outer}")) => values_of_key(text, key),
            None if written.ends_with(&format!(".{name}")) => Vec::from_iter(plain_value(option)),
            _ => Vec::new(),
        }
    });
    values.collect()
}

pub fn field_values(field: &FieldDescriptorProto, name: &str) -> Vec<String> {
    field.options.iter().flat_map(|options| values(&options.uninterpreted_option, name)).collect()
}

fn plain_value(option: &UninterpretedOption) -> Option<String> {
    let text = option.string_value.as_deref().map(|bytes| String::from_utf8_lossy(bytes).into());
    text.or_else(|| option.identifier_value.clone())
}

/// `text` is a message in Protobuf's text format, without its braces.
fn values_of_key(text: &str, wanted: &str) -> Vec<String> {
    let tokens = tokens(text);
    let (mut values, mut key, mut depth) = (Vec::new(), "", 0);
    for (index, &(_, token)) in tokens.iter().enumerate() {
        match (token, tokens.get(index + 1)) {
            ("{" | "<", _) => depth += 1,
            ("}" | ">", _) => depth -= 1,
            _ if depth > 0 => {}
            (_, Some((_, ":" | "{" | "<"))) => key = token,
            (":" | "," | ";" | "[" | "]", _) => {}
            _ if key != wanted => {}
            _ if is_string(token) => values.extend(unquoted(token)),
            _ => values.push(token.into()),
        }
    }
    values
}

/// The parser knows the escapes.
fn unquoted(string: &str) -> Option<String> {
    let file = File::from_source("", &format!("option it = {string};")).ok()?;
    plain_value(file.file_descriptor_proto().options.as_ref()?.uninterpreted_option.first()?)
}

/// Visits each message with its full name, nested ones too.
pub fn each_message(
    file: &mut FileDescriptorProto,
    mut visit: impl FnMut(&str, &mut DescriptorProto),
) {
    let package = file.package().to_owned();
    let mut pending: Vec<_> =
        file.message_type.iter_mut().map(|it| (package.clone(), it)).collect();
    while let Some((scope, message)) = pending.pop() {
        let name = format!("{scope}.{}", message.name()).trim_start_matches('.').to_owned();
        visit(&name, message);
        pending.extend(message.nested_type.iter_mut().map(|inner| (name.clone(), inner)));
    }
}

/// Each kind of element has its own type of options.
macro_rules! keep_standard {
    ($elements:expr) => {
        for options in $elements.into_iter().filter_map(|element| element.options.as_mut()) {
            options.uninterpreted_option.retain(|option| {
                option.name.first().is_some_and(|it| !it.is_extension && it.name_part != "features")
            });
        }
    };
}

pub fn remove_custom(file: &mut FileDescriptorProto) {
    fn in_enums(enums: &mut [EnumDescriptorProto]) {
        keep_standard!(enums.iter_mut().flat_map(|it| &mut it.value));
        keep_standard!(enums);
    }
    each_message(file, |_, message| {
        in_enums(&mut message.enum_type);
        keep_standard!(message.field.iter_mut().chain(&mut message.extension));
        keep_standard!(&mut message.oneof_decl);
        keep_standard!(&mut message.extension_range);
        keep_standard!([message]);
    });
    in_enums(&mut file.enum_type);
    keep_standard!(&mut file.extension);
    keep_standard!(file.service.iter_mut().flat_map(|it| &mut it.method));
    keep_standard!(&mut file.service);
    keep_standard!([file]);
}
