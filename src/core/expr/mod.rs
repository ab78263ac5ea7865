//! SQL expressions, compiled.

mod call;
mod canonical;
mod compile;
mod eval;
mod like;
mod literal;
mod syntax;
#[cfg(test)]
mod tests;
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

/// A result did not fit its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow;

/// What an expression may refer to.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub fields: &'a [Field],
    /// The zone of a time literal that has no offset.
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
    Lower(Box<Expr>),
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

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The fields that it reads.
    pub fn fields(&self) -> FieldSet {
        let of = |all: &[Self]| all.iter().fold(0, |set, expr| set | expr.fields());
        match &self.node {
            Node::Field { index, .. } => 1 << index,
            Node::Constant { .. } | Node::IsRepeat => 0,
            Node::Widen(operand, _)
            | Node::Negate(operand)
            | Node::In(operand, _)
            | Node::Like(operand, _)
            | Node::IsNull(operand)
            | Node::Not(operand)
            | Node::Lower(operand) => operand.fields(),
            Node::Arithmetic(_, pair) | Node::Compare(_, pair) => of(&pair[..]),
            Node::Join(_, operands) | Node::Coalesce(operands) => of(operands),
            Node::Case(arms, otherwise) => of(arms.as_flattened()) | otherwise.fields(),
        }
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
