//! An expression's canonical text.
//!
//! It is stored in users' databases and compared to find a change of meaning. Any change to what
//! is written here makes an unchanged configuration look changed.

use std::fmt::{Display, Formatter, Result};

use super::function::Function;
use super::{Arithmetic, Expr, Junction, Node, Relation, literal};

/// Field names that would read as syntax without quotes.
const QUOTED: [&str; 7] = ["case", "distinct", "false", "not", "null", "true", "when"];

impl Display for Expr {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match &self.node {
            Node::Field { name, .. } | Node::Computed { name, .. } => match is_plain(name) {
                true => out.write_str(name),
                false => write!(out, "\"{}\"", name.replace('"', "\"\"")),
            },
            Node::Constant { text, .. } => out.write_str(text),
            Node::IsRepeat => out.write_str("is_repeat"),
            Node::Widen(operand, _) => operand.fmt(out),
            Node::Negate(operand) => write!(out, "-({operand})"),
            Node::Arithmetic(operator, pair) => {
                let symbol = match operator {
                    Arithmetic::Add => " + ",
                    Arithmetic::Subtract => " - ",
                    Arithmetic::Multiply => " * ",
                    Arithmetic::Divide => " / ",
                    Arithmetic::Remainder => " % ",
                };
                out.write_str(&joined(pair.iter().map(Operand), symbol))
            }
            Node::Compare(comparison, pair) => {
                let symbol = match comparison {
                    Relation::Equal => " = ",
                    Relation::NotEqual => " <> ",
                    Relation::Less => " < ",
                    Relation::LessOrEqual => " <= ",
                    Relation::Greater => " > ",
                    Relation::GreaterOrEqual => " >= ",
                };
                out.write_str(&joined(pair.iter().map(Operand), symbol))
            }
            Node::In(operand, list) => {
                write!(out, "{} in ({})", Operand(operand), joined(list, ", "))
            }
            Node::Like(operand, pattern) => {
                write!(out, "{} like {}", Operand(operand), literal::quote(&pattern.to_string()))
            }
            Node::IsNull(operand) => write!(out, "{} is null", Operand(operand)),
            Node::Not(operand) => write!(out, "not {}", Operand(operand)),
            Node::Join(junction, operands) => {
                let word = if *junction == Junction::And { " and " } else { " or " };
                out.write_str(&joined(operands.iter().map(Operand), word))
            }
            Node::Case(arms, otherwise) => {
                out.write_str("case")?;
                for [condition, result] in arms {
                    write!(out, " when {condition} then {result}")?;
                }
                write!(out, " else {otherwise} end")
            }
            Node::Coalesce(choices) => write!(out, "coalesce({})", joined(choices, ", ")),
            Node::Call(name, function, arguments) => match (function, &arguments[..]) {
                (Function::Cast(cast), [value]) => {
                    write!(out, "cast({value} as {})", cast.type_name())
                }
                (Function::Extract(..), [part, time]) => {
                    write!(out, "extract({} from {time})", part.to_string().trim_matches('\''))
                }
                _ if is_operator(name) => {
                    out.write_str(&joined(arguments.iter().map(Operand), &format!(" {name} ")))
                }
                _ => write!(out, "{name}({})", joined(arguments, ", ")),
            },
        }
    }
}

/// In parentheses if it has an operator of its own, so that precedence plays no part.
struct Operand<'a>(&'a Expr);

impl Display for Operand<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match &self.0.node {
            Node::Widen(inner, _) => Self(inner).fmt(out),
            Node::Call(name, ..) if !is_operator(name) => self.0.fmt(out),
            Node::Field { .. }
            | Node::Computed { .. }
            | Node::Constant { .. }
            | Node::IsRepeat
            | Node::Case(..)
            | Node::Coalesce(_) => self.0.fmt(out),
            _ => write!(out, "({})", self.0),
        }
    }
}

fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn is_operator(name: &str) -> bool {
    matches!(name, "||" | "~" | "~*" | "ilike")
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !QUOTED.contains(&name)
}
