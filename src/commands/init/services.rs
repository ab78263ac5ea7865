//! The sections of the configuration that name services.

use std::path::Path;

use super::spelling::{absolute, identifier, is_word_letter, key, quoted};

/// Kafka properties with these endings may hold a credential.
const SECRET_SIGNS: [&str; 9] =
    ["password", "secret", "passphrase", ".pem", ".config", "token", "extensions", "query", "_key"];

/// The sections that name services. No secret is in their text.
pub struct Services {
    pub text: String,
    /// The variables that stand for secrets, with their values.
    pub secrets: Vec<(String, String)>,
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

    pub fn add_registry(&mut self, url: Option<&str>) {
        self.text += "\n[registry]\n";
        url.into_iter()
            .for_each(|url| self.set("url", url, has_login(url).then_some("REGISTRY_URL")));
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
