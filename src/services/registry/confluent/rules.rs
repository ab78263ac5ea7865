//! A schema's rule set, and which of its rules matter to a client that runs none.

use std::collections::HashMap;

use serde::Deserialize;

use crate::core::decode::{Reach, Rule, Rules};
use crate::core::value::excerpt;

/// Migration rules are left out: they turn an event into another version, and each is read as its
/// own.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleSet {
    domain_rules: Option<Vec<StoredRule>>,
    /// These work on the payload's bytes.
    encoding_rules: Option<Vec<StoredRule>>,
    enable_at: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct Metadata {
    tags: Option<HashMap<String, Vec<String>>>,
}

#[derive(Deserialize)]
struct StoredRule {
    name: Option<String>,
    kind: Option<String>,
    mode: Option<String>,
    #[serde(rename = "type")]
    executor: Option<String>,
    tags: Option<Vec<String>>,
    expr: Option<String>,
    disabled: Option<bool>,
}

impl RuleSet {
    /// The error says why none of the schema's events can be read.
    pub fn into_rules(self, metadata: Metadata) -> Result<Rules, String> {
        let is_enabled = self.enable_at.as_deref() != Some("NONE");
        let transforms = |rules: Option<Vec<StoredRule>>| {
            rules.into_iter().flatten().filter(|rule| is_enabled && rule.transforms())
        };
        if let Some(rule) = transforms(self.encoding_rules).next() {
            let label = rule.label();
            return Err(format!("its rule {label} changes the whole payload, and no rule is run"));
        }
        let rules: Vec<_> = transforms(self.domain_rules).collect();
        Ok(Rules {
            for_readers: rules.iter().filter_map(StoredRule::for_readers).collect(),
            for_writers: rules.iter().find(|it| !it.has_mode("READ")).map(StoredRule::label),
            tags: metadata.tags.into_iter().flatten().collect(),
        })
    }
}

impl StoredRule {
    fn transforms(&self) -> bool {
        self.disabled != Some(true) && self.kind.as_deref() != Some("CONDITION")
    }

    fn has_mode(&self, mode: &str) -> bool {
        self.mode.as_deref() == Some(mode)
    }

    fn label(&self) -> String {
        let [name, executor] =
            [&self.name, &self.executor].map(|it| excerpt(it.as_deref().unwrap_or("").as_bytes()));
        format!("{name} of type {executor}")
    }

    fn for_readers(&self) -> Option<Rule> {
        let executor = self.executor.as_deref().unwrap_or_default().to_uppercase();
        let encrypts = executor.starts_with("ENCRYPT");
        // What only the writer changes is the same for every reader.
        if self.has_mode("WRITE") && !encrypts {
            return None;
        }
        let tags = self.tags.clone().unwrap_or_default();
        let keeps_nulls = encrypts && !tags.is_empty();
        let reach = match executor.as_str() {
            "CEL_FIELD" => Reach::Fields { tags, name: self.guarded_name() },
            "CEL" | "JSONATA" => Reach::Event,
            _ if tags.is_empty() => Reach::Event,
            _ => Reach::Fields { tags, name: None },
        };
        Some(Rule { label: self.label(), reach, keeps_nulls })
    }

    /// The field of an expression that begins with the guard `name == 'field' ;`.
    fn guarded_name(&self) -> Option<String> {
        let (guard, _) = self.expr.as_ref()?.split_once(';')?;
        let quoted = guard.trim().strip_prefix("name")?.trim().strip_prefix("==")?.trim();
        let name = quoted.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])?;
        (!name.contains(['\'', '"', '\\'])).then(|| name.into())
    }
}
