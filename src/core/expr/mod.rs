//! SQL expressions, compiled.

mod aggregate;
mod calendar;
mod call;
mod canonical;
mod cast;
mod compile;
mod eval;
mod function;
mod like;
mod literal;
mod number;
mod regex;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod types;

use jiff::tz::TimeZone;

use crate::core::problem::Problem;
use crate::core::value::{Field, FieldSet, Kind, OwnedValue, Row};

pub use literal::parse_instant;

pub const MAX_DIGITS: u8 = 38;
pub const MAX_SCALE: u8 = 30;

/// What an expression is evaluated on.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub row: &'a Row,
    pub is_repeat: bool,
}

/// Why an expression has no value for an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error("the result does not fit its type")]
    Overflow,
    #[error("division by zero")]
    DivisionByZero,
    #[error("text can't be cast to that type, or does not fit it")]
    Unreadable,
    #[error("`substr` has a negative count")]
    NegativeLength,
    #[error("`split_part` has the position 0")]
    ZeroPosition,
    #[error("the result is longer than the limit of 1 MiB")]
    TooLong,
    #[error("text that is searched for several matches is longer than the limit of 64 KiB")]
    TooLongToSearch,
}

/// What an expression may refer to.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub fields: &'a [Field],
    /// The zone of calendars, and of a time literal that has no offset.
    pub time_zone: &'a TimeZone,
    /// Whether `is_repeat` is known.
    pub has_repeats: bool,
}

/// A type-checked expression. It displays in a canonical form, which is stored as part of a
/// rollup's definition.
#[derive(Clone, Debug)]
pub struct Expr {
    node: Node,
    kind: Kind,
}

/// `between`, the simple `case` and the negated forms are written with these.
#[derive(Clone, Debug)]
enum Node {
    Field {
        index: usize,
        name: String,
    },
    /// A field with `expr`.
    Computed {
        index: usize,
        name: String,
        inner: Box<Expr>,
        default: Option<OwnedValue>,
    },
    /// `text` is the literal, which stays as it is when the value is widened.
    Constant {
        value: OwnedValue,
        text: String,
    },
    IsRepeat,
    /// A number as the wider kind of this expression.
    Widen(Box<Expr>, TooWide),
    Negate(Box<Expr>),
    Arithmetic(Arithmetic, Box<[Expr; 2]>),
    Compare(Relation, Box<[Expr; 2]>),
    /// The list holds constants, sorted, distinct and not null.
    In(Box<Expr>, Vec<Expr>),
    Like(Box<Expr>, like::Pattern),
    IsNull(Box<Expr>),
    Not(Box<Expr>),
    Join(Junction, Vec<Expr>),
    /// Conditions with their results, then the `else`.
    Case(Vec<[Expr; 2]>, Box<Expr>),
    Coalesce(Vec<Expr>),
    /// With its name, or its operator.
    Call(&'static str, function::Function, Vec<Expr>),
}

/// What becomes of a decimal that passes 38 digits as it is widened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TooWide {
    Overflows,
    /// It still compares rightly with any decimal that fits.
    Saturates,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Relation {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Junction {
    And,
    Or,
}

impl Expr {
    pub fn parse(text: &str, scope: Scope<'_>) -> Result<Self, Problem> {
        compile::Compiler::new(scope).expr(&syntax::parse(text, scope.fields, &[])?)
    }

    /// Parses an expression that must be true, false or null.
    pub fn parse_condition(text: &str, scope: Scope<'_>) -> Result<Self, Problem> {
        types::expect(Self::parse(text, scope)?, Kind::Bool)
    }

    /// One of the scope's fields, which may be a computed one.
    pub fn of_field(index: usize, scope: Scope<'_>) -> Result<Self, Problem> {
        compile::Compiler::new(scope).field(index)
    }

    /// What a computed field is computed from.
    pub fn definition(&self) -> Option<&Self> {
        if let Node::Computed { inner, .. } = &self.node { Some(inner) } else { None }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The fields that it names, and those that they are computed from.
    pub fn fields(&self) -> FieldSet {
        let own = match &self.node {
            Node::Field { index, .. } | Node::Computed { index, .. } => 1 << index,
            _ => 0,
        };
        self.operands().fold(own, |set, operand| set | operand.fields())
    }

    /// Whether its value depends on the zone, other than through its literals.
    pub fn uses_zone(&self) -> bool {
        matches!(&self.node, Node::Call(_, function, _) if function.uses_zone())
            || self.operands().any(Self::uses_zone)
    }

    fn operands(&self) -> impl Iterator<Item = &Self> {
        let (several, last): (&[Self], _) = match &self.node {
            Node::Field { .. } | Node::Constant { .. } | Node::IsRepeat => (&[], None),
            Node::Computed { inner: operand, .. }
            | Node::Widen(operand, _)
            | Node::Negate(operand)
            | Node::In(operand, _)
            | Node::Like(operand, _)
            | Node::IsNull(operand)
            | Node::Not(operand) => (&[], Some(&**operand)),
            Node::Arithmetic(_, pair) | Node::Compare(_, pair) => (&pair[..], None),
            Node::Join(_, all) | Node::Coalesce(all) | Node::Call(_, _, all) => (all, None),
            Node::Case(arms, otherwise) => (arms.as_flattened(), Some(&**otherwise)),
        };
        several.iter().chain(last)
    }

    /// The value of a number literal.
    pub fn as_number(&self) -> Option<f64> {
        match &self.node {
            Node::Constant { text, .. } => text.parse().ok(),
            _ => None,
        }
    }
}

/// A call such as `sum(bytes) filter (where ok)`. The caller gives the function its meaning.
#[derive(Clone, Debug)]
pub struct AggregateCall {
    /// A position in the names that it was parsed with.
    pub function: usize,
    /// `None` for `*`.
    pub arguments: Option<Vec<Expr>>,
    pub filter: Option<Expr>,
}

impl AggregateCall {
    pub fn parse(text: &str, scope: Scope<'_>, names: &[&str]) -> Result<Self, Problem> {
        compile::Compiler::new(scope).aggregate(&syntax::parse(text, scope.fields, names)?, names)
    }
}
