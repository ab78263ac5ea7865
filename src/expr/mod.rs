//! SQL expressions, compiled.

use crate::value::{FieldSet, Kind, Row, Value};

/// What an expression is evaluated on.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub row: &'a Row,
    pub is_repeat: bool,
}

/// A result did not fit its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow;

/// A type-checked expression. It displays in a canonical form, which is stored as part of a
/// rollup's definition.
#[derive(Clone, Debug)]
pub struct Expr {}

impl Expr {
    pub fn kind(&self) -> Kind {
        todo!()
    }

    /// The fields that it reads.
    pub fn fields(&self) -> FieldSet {
        todo!()
    }

    pub fn eval<'a>(&'a self, _event: Event<'a>) -> Result<Value<'a>, Overflow> {
        todo!()
    }

    /// Whether a condition is true; null is not.
    pub fn holds(&self, _event: Event<'_>) -> Result<bool, Overflow> {
        todo!()
    }
}

impl std::fmt::Display for Expr {
    fn fmt(&self, _out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        todo!()
    }
}
