//! The configuration's text.

use std::path::{Path, PathBuf};

use super::choose::Use;
use super::profile::Profile;
use crate::config::Names;
use crate::core::decode::Format;
use crate::core::value::FieldType;

/// Kafka properties with these endings may hold a credential.
const SECRET_SIGNS: [&str; 9] =
    ["password", "secret", "passphrase", ".pem", ".config", "token", "extensions", "query", "_key"];
const MAX_UNUSED_LISTED: usize = 60;
/// Leaves room for a measure's prefix within a column's 50 bytes.
const MAX_NAME_BYTES: usize = 36;

/// The sections that name services. No secret is in their text.
pub struct Services {
    pub text: String,
    /// The variables that stand for secrets, with their values.
    pub secrets: Vec<(String, String)>,
}

pub struct Topic<'a> {
    pub name: &'a str,
    pub schemas: &'a [PathBuf],
    pub message: Option<&'a str>,
}

impl Services {
    pub fn new(brokers: &str, topic: &str, properties: &[(String, String)]) -> Self {
        let text = format!(
            "# Written by `tallyfold init` from a sample of the topic. Read it over, and then:\n\
             #\n\
             #   tallyfold check    tries it on real events, and writes nothing\n\
             #   tallyfold run      creates the table and keeps it current\n\n\
             [kafka]\nbrokers = {}\ngroup = {}\n",
            quoted(brokers),
            quoted(&format!("tallyfold-{topic}")),
        );
        let mut services = Self { text, secrets: Vec::new() };
        if !properties.is_empty() {
            services.text += "\n[kafka.properties]\n";
        }
        for (name, value) in properties {
            let variable = format!("KAFKA_{}", identifier(name).to_uppercase());
            let is_secret = SECRET_SIGNS.iter().any(|sign| name.ends_with(sign));
            match name.ends_with(".location") && Path::new(value).exists() {
                true => services.set_path(name, Path::new(value)),
                false => {
                    services.set(name, value, (is_secret || has_login(value)).then_some(&variable))
                }
            }
        }
        services
    }

    /// With `has_url`, the variable is set now. A file must then never stand in for that database.
    pub fn add_database(&mut self, has_url: bool) {
        self.text += "\n[database]\n# postgres://, mysql:// or sqlite://.";
        self.text += match has_url {
            true => "\nurl = \"${DATABASE_URL}\"\n",
            false => {
                " Without the variable, a file beside this one.\n\
                 url = \"${DATABASE_URL:-sqlite://tallyfold.db}\"\n"
            }
        };
    }

    pub fn add_registry(&mut self, url: &str) {
        self.text += "\n[registry]\n";
        self.set("url", url, has_login(url).then_some("REGISTRY_URL"));
    }

    /// Adds a key to the last section. Given a `variable`, the text has that in place of the value,
    /// unless the value is itself only a variable.
    pub fn set(&mut self, name: &str, value: &str, variable: Option<&str>) {
        let inner = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let is_variable = inner.is_some_and(|inner| inner.chars().all(is_word_letter));
        let shown = match variable.filter(|_| !is_variable) {
            Some(variable) => {
                self.secrets.push((variable.into(), value.into()));
                format!("${{{variable}}}")
            }
            None => value.into(),
        };
        self.text += &format!("{} = {}\n", key(name), quoted(&shown));
    }

    pub fn set_path(&mut self, name: &str, path: &Path) {
        self.text += &format!("{} = {}\n", key(name), absolute(path));
    }
}

fn has_login(url: &str) -> bool {
    url.contains("://") && url.contains(['@', '?', '=', ';', '#'])
}

pub fn stream_and_rollup(topic: &Topic<'_>, format: Format, chosen: Vec<(Profile, Use)>) -> String {
    let mut columns = Names::of_columns(true, true);
    columns.add("is_repeat").expect("it is the first");
    let mut measures = vec![(unique(&mut columns, "events"), "count(*)".to_owned())];
    let (mut time, mut keys, mut fields, mut unused) = (None, Vec::new(), Vec::new(), Vec::new());
    for (profile, usage) in &chosen {
        let name = unique(&mut columns, &Vec::from_iter(profile.leaf.path.keys()).join("_"));
        let declaration = declaration(&name, profile, *usage);
        let functions: &[_] = match usage {
            Use::Sum => &[("total", "sum", "")],
            Use::Level => &[("avg", "avg", ""), ("max", "max", "")],
            Use::Wait => &[("avg", "avg", ""), ("p99", "approx_percentile", ", 0.99")],
            Use::Distinct => &[("distinct", "approx_count_distinct", "")],
            Use::Time | Use::Key | Use::None => &[],
        };
        for (prefix, function, rest) in functions {
            let column = unique(&mut columns, &format!("{prefix}_{}", identifier(&name)));
            measures.push((column, format!("{function}({}{rest})", in_sql(&name))));
        }
        match usage {
            Use::Time => time = Some(quoted(&name)),
            Use::Key => keys.push(quoted(&name)),
            _ => {}
        }
        match usage {
            Use::None => unused.push(format!("# {declaration}\n")),
            _ => fields.push(declaration + "\n"),
        }
    }

    let stream = identifier(topic.name);
    let mut text = format!("\n[streams.{}]\n", key(&stream));
    text += &format!("topic = {}\nformat = \"{format}\"\n", quoted(topic.name));
    if !topic.schemas.is_empty() {
        let files: Vec<_> = topic.schemas.iter().map(|file| absolute(file)).collect();
        text += &format!("schemas = [{}]\n", files.join(", "));
    }
    text.extend(topic.message.map(|name| format!("message = {}\n", quoted(name))));
    text += &match time {
        Some(time) => {
            format!("# When an event happened, which decides its bucket.\ntime = {time}\n")
        }
        None => {
            "# No field looked like the event's time, so the record's timestamp is used.\n".into()
        }
    };
    text += &format!(
        "\n# An event that lacks a field is rejected, unless the field has a ? or a default.\n\
         [streams.{}.fields]\n{}",
        key(&stream),
        fields.concat()
    );
    if !unused.is_empty() {
        unused.truncate(MAX_UNUSED_LISTED);
        text += &format!("# Also in the events:\n{}", unused.concat());
    }

    let table = key(&unique(&mut Names::of_tables(), &format!("{}_daily", shortened(&stream))));
    text += &format!(
        "\n# The table: a row for each bucket and key.\n\
         [rollups.{table}]\nstream = {}\n\
         bucket = \"day\" # or minute, hour, week, month\n\
         time_zone = \"UTC\"\n\
         group_by = [{}]\n\n\
         [rollups.{table}.measures]\n",
        quoted(&stream),
        keys.join(", "),
    );
    text.extend(measures.iter().map(|(name, sql)| format!("{} = {}\n", key(name), quoted(sql))));
    text
}

fn declaration(name: &str, profile: &Profile, usage: Use) -> String {
    let is_optional = profile.may_be_null() && !matches!(usage, Use::Time | Use::Key);
    let field_type = format!("\"{}{}\"", profile.field_type, if is_optional { "?" } else { "" });
    let path = profile.leaf.path.to_string();
    let mut details = Vec::from_iter((path != name).then(|| format!("from = {}", quoted(&path))));
    if usage == Use::Key && profile.may_be_null() {
        details.push(match profile.field_type {
            FieldType::Text => "default = \"\"".into(),
            FieldType::Bool => "default = false".into(),
            _ => "default = 0".into(),
        });
    }
    let mut remark = String::new();
    if profile.leaf.needs_time_zone && profile.field_type == FieldType::Timestamp(None) {
        details.push("time_zone = \"UTC\"".into());
        remark = " # these times have no offset: is UTC right?".into();
    } else if usage == Use::Key {
        remark = format!(" # distinct values in the sample: {}", profile.distinct.len());
    }
    match details.is_empty() {
        true => format!("{} = {field_type}{remark}", key(name)),
        false => {
            format!("{} = {{ type = {field_type}, {} }}{remark}", key(name), details.join(", "))
        }
    }
}

/// `wanted` if it can be a name in every database, and else the nearest that can.
fn unique(taken: &mut Names, wanted: &str) -> String {
    let plain = shortened(&identifier(wanted)).replace("tallyfold_", "");
    let plain = plain.trim_start_matches('_');
    let numbered = (2..).map(|number| format!("{plain}{number}"));
    let mut candidates = [wanted.into(), plain.into()].into_iter().chain(numbered);
    candidates.find(|name: &String| taken.add(name).is_ok()).expect("numbers don't run out")
}

fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

fn identifier(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty());
    Some(words.collect::<Vec<_>>().join("_")).filter(|it| !it.is_empty()).unwrap_or("field".into())
}

fn is_word_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn in_sql(name: &str) -> String {
    let is_plain = name.chars().all(is_word_letter)
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !["null", "true", "false", "not", "case", "all", "distinct"]
            .contains(&name.to_lowercase().as_str());
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

fn key(name: &str) -> String {
    if name.chars().all(is_word_letter) { name.into() } else { quoted(name) }
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// Nobody knows yet which folder the file will be saved in.
fn absolute(path: &Path) -> String {
    quoted(&std::path::absolute(path).unwrap_or(path.into()).to_string_lossy())
}
