//! `${VAR}` and `${VAR:-default}` in string values.

use crate::core::problem::Problem;

/// It holds nothing of the value but a variable's name: the rest may be a password.
#[derive(Debug, PartialEq, Eq)]
pub enum Unexpanded {
    Unset(String),
    Malformed,
}

/// `$${` gives a plain `${`. What a variable holds is not expanded again.
pub fn expand(text: &str, env: &dyn Fn(&str) -> Option<String>) -> Result<String, Unexpanded> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (inner, after) = after.split_once('}').ok_or(Unexpanded::Malformed)?;
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(a, b)| (a, Some(b)));
        if !is_name(name) || inner.contains("${") {
            return Err(Unexpanded::Malformed);
        }
        let value = env(name).filter(|value| !value.is_empty() || default.is_none());
        expanded += value.as_deref().or(default).ok_or_else(|| Unexpanded::Unset(name.into()))?;
        rest = after;
    }
    Ok(expanded + rest)
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

impl From<Unexpanded> for Problem {
    fn from(cause: Unexpanded) -> Self {
        match cause {
            Unexpanded::Unset(name) => Self::new(format!("the variable {name} is not set"))
                .help(format!("set it in the environment, or write ${{{name}:-default}}")),
            Unexpanded::Malformed => Self::new("a `${` does not begin a variable").help(
                "write ${NAME} or ${NAME:-default}, or $${ for the two characters themselves",
            ),
        }
    }
}
