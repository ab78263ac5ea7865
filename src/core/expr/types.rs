//! Type checks and SQL's implicit conversions.

use jiff::tz::TimeZone;

use super::eval::{self, scale_of};
use super::number::QUOTIENT_SCALE;
use super::{Arithmetic, Expr, MAX_DIGITS, MAX_SCALE, Node, TooWide, literal};
use crate::core::problem::Problem;
use crate::core::value::{Kind, Value};

impl Expr {
    pub(super) fn constant(&self) -> Option<Value<'_>> {
        match &self.node {
            Node::Constant { value, .. } => Some(value.get()),
            _ => None,
        }
    }

    pub(super) fn is_null(&self) -> bool {
        self.constant() == Some(Value::Null)
    }

    /// Refuses all but an int, a float or a decimal.
    pub fn expect_number(self) -> Result<Self, Problem> {
        match self.kind {
            Kind::Int | Kind::Float | Kind::Decimal { .. } => Ok(self),
            _ if self.is_null() => Ok(Self { kind: Kind::Int, ..self }),
            _ => Err(mismatch(&self, "a number")),
        }
    }
}

pub fn describe(kind: Kind) -> &'static str {
    match kind {
        Kind::Bool => "true or false",
        Kind::Int => "an int",
        Kind::Float => "a float",
        Kind::Decimal { .. } => "a decimal",
        Kind::Time => "a timestamp",
        Kind::Text => "text",
    }
}

fn mismatch(expr: &Expr, wanted: &str) -> Problem {
    let (shown, found) = (expr.to_string(), describe(expr.kind));
    Problem::new(format!("`{shown:.80}` is {found}, but must be {wanted} here"))
}

pub fn expect(expr: Expr, kind: Kind) -> Result<Expr, Problem> {
    if expr.kind == kind || expr.is_null() {
        return Ok(Expr { kind, ..expr });
    }
    Err(mismatch(&expr, describe(kind)))
}

/// The kind in which these can be compared or stand for one another. Text literals and nulls
/// follow the rest.
pub fn common_kind<'a>(all: impl IntoIterator<Item = &'a Expr>) -> Kind {
    let decides = |expr: &&Expr| !matches!(expr.constant(), Some(Value::Null | Value::Text(_)));
    let kinds = all.into_iter().filter(decides).map(|expr| expr.kind);
    let wider = |first, second| match (first, second) {
        (Kind::Int | Kind::Decimal { .. }, Kind::Float) => Kind::Float,
        (Kind::Int | Kind::Decimal { .. }, Kind::Decimal { scale }) => {
            Kind::Decimal { scale: scale.max(scale_of(first)) }
        }
        _ => first,
    };
    kinds.reduce(wider).unwrap_or(Kind::Text)
}

/// Converts to a kind that [`common_kind`] chose.
pub fn convert(
    expr: Expr,
    kind: Kind,
    too_wide: TooWide,
    zone: &TimeZone,
) -> Result<Expr, Problem> {
    match (expr.kind, kind, expr.constant()) {
        (_, Kind::Time, Some(Value::Text(text))) => {
            literal::time(&String::from_utf8_lossy(text), zone)
        }
        (Kind::Int | Kind::Decimal { .. }, Kind::Float | Kind::Decimal { .. }, _) => {
            widen(expr, kind, too_wide)
        }
        _ => expect(expr, kind),
    }
}

pub fn widen(expr: Expr, kind: Kind, too_wide: TooWide) -> Result<Expr, Problem> {
    let node = match expr.node {
        _ if expr.kind == kind => return Ok(expr),
        Node::Constant { value, text } => {
            let value = eval::widen(value.get(), expr.kind, kind, too_wide).map_err(|_| {
                let scale = scale_of(kind);
                Problem::new(format!("{text} has over {MAX_DIGITS} digits at a scale of {scale}"))
            })?;
            Node::Constant { value: value.into(), text }
        }
        _ => Node::Widen(Box::new(expr), too_wide),
    };
    Ok(Expr { node, kind })
}

pub fn arithmetic(operator: Arithmetic, left: Expr, right: Expr) -> Result<Expr, Problem> {
    let (left, right) = (left.expect_number()?, right.expect_number()?);
    let mut kind = match common_kind([&left, &right]) {
        Kind::Text => Kind::Int,
        number => number,
    };
    let mut operand_kinds = [kind; 2];
    if operator == Arithmetic::Remainder && kind == Kind::Float {
        return Err(Problem::new("a float has no remainder").help("cast it to numeric or bigint"));
    }
    if let (Arithmetic::Multiply | Arithmetic::Divide, Kind::Decimal { scale: larger }) =
        (operator, kind)
    {
        let scales = [scale_of(left.kind), scale_of(right.kind)];
        let is_product = operator == Arithmetic::Multiply;
        let scale = if is_product { scales[0] + scales[1] } else { larger.max(QUOTIENT_SCALE) };
        if scale > MAX_SCALE {
            return Err(Problem::new(format!(
                "the product has {scale} digits after the point; the most is {MAX_SCALE}"
            ))
            .help("declare the fields with a smaller scale, or `round` a factor"));
        }
        operand_kinds = scales.map(|scale| Kind::Decimal { scale });
        kind = Kind::Decimal { scale };
    }
    let left = widen(left, operand_kinds[0], TooWide::Overflows)?;
    let right = widen(right, operand_kinds[1], TooWide::Overflows)?;
    Ok(Expr { node: Node::Arithmetic(operator, Box::new([left, right])), kind })
}
