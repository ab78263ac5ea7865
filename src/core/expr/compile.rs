//! From sqlparser's tree to a typed one.

use std::cmp::Ordering;

use sqlparser::ast::{self, BinaryOperator, TrimWhereField, UnaryOperator};

use super::like::Pattern;
use super::syntax::{self, MAX_DEPTH, too_deep};
use super::types::{arithmetic, common_kind, convert, expect};
use super::{Arithmetic, Expr, Junction, Node, Relation, Scope, TooWide, cast, literal};
use crate::core::problem::Problem;
use crate::core::value::{Kind, Source};

/// `between` and `case x when` repeat their operand, so nesting them multiplies the nodes.
const MAX_NODES: usize = 20_000;

pub struct Compiler<'a> {
    pub scope: Scope<'a>,
    /// The computed fields that are being compiled, the outermost first.
    within: Vec<usize>,
    depth: usize,
    nodes: usize,
}

pub type Compiled = Result<Expr, Problem>;

impl<'a> Compiler<'a> {
    pub fn new(scope: Scope<'a>) -> Self {
        Self { scope, within: Vec::new(), depth: 0, nodes: 0 }
    }

    pub fn expr(&mut self, tree: &ast::Expr) -> Compiled {
        self.depth += 1;
        self.nodes += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if self.nodes > MAX_NODES {
            return Err(Problem::new(format!("the expression has more than {MAX_NODES} parts")));
        }
        let compiled = self.by_form(tree);
        self.depth -= 1;
        compiled
    }

    pub fn typed(&mut self, tree: &ast::Expr, kind: Kind) -> Compiled {
        expect(self.expr(tree)?, kind)
    }

    /// Compiles values that stand for one another, such as the results of a `case`.
    pub fn alike(&mut self, trees: &[&ast::Expr]) -> Result<(Vec<Expr>, Kind), Problem> {
        let all: Vec<_> = trees.iter().map(|tree| self.expr(tree)).collect::<Result<_, _>>()?;
        let kind = common_kind(&all);
        Ok((self.convert_all(all, kind)?, kind))
    }

    fn convert_all(&self, all: Vec<Expr>, kind: Kind) -> Result<Vec<Expr>, Problem> {
        let zone = self.scope.time_zone;
        all.into_iter().map(|expr| convert(expr, kind, TooWide::Overflows, zone)).collect()
    }

    fn by_form(&mut self, tree: &ast::Expr) -> Compiled {
        match tree {
            ast::Expr::Nested(inner) => self.expr(inner),
            ast::Expr::Identifier(name) => self.name(&name.value),
            ast::Expr::Value(value) => match &value.value {
                ast::Value::Null => Ok(literal::null()),
                ast::Value::Boolean(flag) => Ok(literal::flag(*flag)),
                ast::Value::Number(digits, false) => literal::number(digits),
                ast::Value::SingleQuotedString(text) => literal::text(text),
                _ => Err(unsupported(tree)),
            },
            ast::Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                Ok(negated_if(true, self.typed(expr, Kind::Bool)?))
            }
            ast::Expr::UnaryOp { op: UnaryOperator::Plus, expr } => {
                self.expr(expr)?.expect_number()
            }
            ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => self.minus(expr),
            ast::Expr::BinaryOp { left, op, right } => self.binary(tree, left, op, right),
            ast::Expr::IsNull(operand) | ast::Expr::IsNotNull(operand) => {
                let is_null = condition(Node::IsNull(Box::new(self.expr(operand)?)));
                Ok(negated_if(matches!(tree, ast::Expr::IsNotNull(_)), is_null))
            }
            ast::Expr::Between { expr, negated, low, high } => {
                let above = self.compare(Relation::GreaterOrEqual, expr, low)?;
                let below = self.compare(Relation::LessOrEqual, expr, high)?;
                Ok(negated_if(*negated, join(Junction::And, vec![above, below])))
            }
            ast::Expr::In { expr, target: ast::InTarget::List(list), negated, global: false } => {
                Ok(negated_if(*negated, self.within(expr, list)?))
            }
            ast::Expr::Like { negated, any: false, expr, pattern, escape_char }
            | ast::Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                let operand = self.typed(expr, Kind::Text)?;
                let escape = escape_char.as_ref().map(|tree| self.text_literal(tree, "an escape"));
                let (escape, pattern) =
                    (escape.transpose()?, self.text_literal(pattern, "a pattern")?);
                let pattern = Pattern::parse(&pattern, escape.as_deref())?;
                let matches = match tree {
                    ast::Expr::Like { .. } => condition(Node::Like(Box::new(operand), pattern)),
                    _ => self.ilike(operand, &pattern)?,
                };
                Ok(negated_if(*negated, matches))
            }
            ast::Expr::Cast { expr, data_type, format: None, .. } => {
                cast::to_sql_type(self.expr(expr)?, data_type, self.scope.time_zone)
            }
            ast::Expr::Extract { field, expr, .. } => self.extract(field, expr),
            ast::Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "btrim",
                };
                let signs =
                    trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call(name, &Vec::from_iter([&**expr].into_iter().chain(signs)))
            }
            ast::Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            ast::Expr::Function(function) => self.function(function),
            ast::Expr::CompoundIdentifier(_) => Err(unsupported(tree)
                .help("declare a field that has this path as its `from`, and use its name")),
            _ => Err(unsupported(tree)),
        }
    }

    /// A computed field is compiled wherever it is used, since its calendar is the rollup's.
    pub fn field(&mut self, index: usize) -> Compiled {
        let Scope { fields, time_zone, has_repeats } = self.scope;
        let (field, name) = (&fields[index], fields[index].name.clone());
        let Source::Computed { sql, is_cast } = &field.source else {
            return Ok(Expr { node: Node::Field { index, name }, kind: field.field_type.kind() });
        };
        if let Some(first) = self.within.iter().position(|outer| *outer == index) {
            let circle = self.within[first..].iter().map(|outer| &*fields[*outer].name);
            let circle = Vec::from_iter(circle.chain([&*name])).join("` uses `");
            return Err(Problem::new(format!("a field is computed from itself: `{circle}`"))
                .help("give the field that is read from the event another name, and `from`"));
        }
        self.within.push(index);
        self.scope.has_repeats = false;
        let mut inner = self.expr(&syntax::parse(sql, fields, &[])?)?;
        self.scope.has_repeats = has_repeats;
        self.within.pop();
        if *is_cast {
            inner = cast::to_field_type(inner, field.field_type, time_zone)?;
        }
        let (kind, default) = (inner.kind, field.default.clone());
        Ok(Expr { node: Node::Computed { index, name, inner: Box::new(inner), default }, kind })
    }

    fn name(&mut self, name: &str) -> Compiled {
        let Scope { fields, has_repeats, .. } = self.scope;
        let means_repeat = name.eq_ignore_ascii_case("is_repeat");
        match fields.iter().position(|field| field.name == name) {
            Some(_) if means_repeat && has_repeats => {
                Err(Problem::new("`is_repeat` is both a field and the verdict of `repeats`")
                    .help("give the field another name, and `from = \"is_repeat\"`"))
            }
            Some(index) => self.field(index),
            None if means_repeat && has_repeats => Ok(condition(Node::IsRepeat)),
            None if means_repeat => Err(Problem::new(
                "`is_repeat` is known only in the measures of a rollup that has `repeats`",
            )
            .help("to leave repeats out of a whole rollup, set `drop = true` in its `repeats`")),
            None => {
                let names = fields.iter().map(|field| field.name.as_str());
                Err(Problem::unknown(
                    "field",
                    name,
                    names.chain(has_repeats.then_some("is_repeat")),
                ))
            }
        }
    }

    fn minus(&mut self, tree: &ast::Expr) -> Compiled {
        let mut bare = tree;
        while let ast::Expr::Nested(inner) = bare {
            bare = inner;
        }
        // The least int has no positive counterpart, so the sign is read with the digits.
        if let ast::Expr::Value(value) = bare
            && let ast::Value::Number(digits, false) = &value.value
        {
            return literal::number(&format!("-{digits}"));
        }
        let operand = self.expr(tree)?.expect_number()?;
        Ok(Expr { kind: operand.kind, node: Node::Negate(Box::new(operand)) })
    }

    fn binary(
        &mut self,
        whole: &ast::Expr,
        left: &ast::Expr,
        operator: &BinaryOperator,
        right: &ast::Expr,
    ) -> Compiled {
        let mut calculate = |operator| arithmetic(operator, self.expr(left)?, self.expr(right)?);
        let comparison = match operator {
            BinaryOperator::Plus => return calculate(Arithmetic::Add),
            BinaryOperator::Minus => return calculate(Arithmetic::Subtract),
            BinaryOperator::Multiply => return calculate(Arithmetic::Multiply),
            BinaryOperator::Divide => return calculate(Arithmetic::Divide),
            BinaryOperator::Modulo => return calculate(Arithmetic::Remainder),
            BinaryOperator::And => return self.chain(Junction::And, operator, whole),
            BinaryOperator::Or => return self.chain(Junction::Or, operator, whole),
            BinaryOperator::Eq => Relation::Equal,
            BinaryOperator::NotEq => Relation::NotEqual,
            BinaryOperator::Lt => Relation::Less,
            BinaryOperator::LtEq => Relation::LessOrEqual,
            BinaryOperator::Gt => Relation::Greater,
            BinaryOperator::GtEq => Relation::GreaterOrEqual,
            BinaryOperator::StringConcat => return self.concat(left, right),
            BinaryOperator::PGRegexMatch => return self.matches(left, right, false),
            BinaryOperator::PGRegexIMatch => return self.matches(left, right, true),
            BinaryOperator::PGRegexNotMatch | BinaryOperator::PGRegexNotIMatch => {
                let ignores_case = *operator == BinaryOperator::PGRegexNotIMatch;
                return Ok(negated_if(true, self.matches(left, right, ignores_case)?));
            }
            _ => return Err(unsupported(whole)),
        };
        self.compare(comparison, left, right)
    }

    /// `a or b or c` is one level, however long.
    fn chain(
        &mut self,
        junction: Junction,
        operator: &BinaryOperator,
        mut rest: &ast::Expr,
    ) -> Compiled {
        let mut trees = Vec::new();
        while let ast::Expr::BinaryOp { left, op, right } = rest
            && op == operator
        {
            trees.push(&**right);
            rest = left;
        }
        trees.push(rest);
        let operands = trees.iter().rev().map(|tree| self.typed(tree, Kind::Bool));
        Ok(join(junction, operands.collect::<Result<_, _>>()?))
    }

    fn compare(&mut self, comparison: Relation, left: &ast::Expr, right: &ast::Expr) -> Compiled {
        let pair = [self.expr(left)?, self.expr(right)?];
        let kind = common_kind(&pair);
        let [left, right] =
            pair.map(|side| convert(side, kind, TooWide::Saturates, self.scope.time_zone));
        Ok(condition(Node::Compare(comparison, Box::new([left?, right?]))))
    }

    fn within(&mut self, tree: &ast::Expr, list: &[ast::Expr]) -> Compiled {
        let operand = self.expr(tree)?;
        let items: Vec<_> = list.iter().map(|item| self.expr(item)).collect::<Result<_, _>>()?;
        if items.iter().any(|item| item.constant().is_none() || item.is_null()) {
            let matches = list.iter().map(|item| self.compare(Relation::Equal, tree, item));
            return Ok(join(Junction::Or, matches.collect::<Result<_, _>>()?));
        }
        let kind = common_kind([&operand].into_iter().chain(&items));
        let mut items = self.convert_all(items, kind)?;
        items.sort_by(|a, b| a.constant().partial_cmp(&b.constant()).unwrap_or(Ordering::Equal));
        items.dedup_by(|a, b| a.constant() == b.constant());
        let operand = convert(operand, kind, TooWide::Saturates, self.scope.time_zone)?;
        Ok(condition(Node::In(Box::new(operand), items)))
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        arms: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Compiled {
        let null = ast::Expr::value(ast::Value::Null);
        let results = arms.iter().map(|arm| &arm.result).chain([otherwise.unwrap_or(&null)]);
        let (mut results, kind) = self.alike(&results.collect::<Vec<_>>())?;
        let otherwise = results.pop().expect("the else was put last");
        let arms = arms.iter().zip(results).map(|(arm, result)| match operand {
            Some(operand) => Ok([self.compare(Relation::Equal, operand, &arm.condition)?, result]),
            None => Ok([self.typed(&arm.condition, Kind::Bool)?, result]),
        });
        let arms = arms.collect::<Result<_, Problem>>()?;
        Ok(Expr { node: Node::Case(arms, Box::new(otherwise)), kind })
    }
}

fn condition(node: Node) -> Expr {
    Expr { node, kind: Kind::Bool }
}

fn negated_if(negated: bool, operand: Expr) -> Expr {
    if negated { condition(Node::Not(Box::new(operand))) } else { operand }
}

/// Flattens `a and (b and c)`, so that such parentheses leave no trace in the canonical form.
fn join(junction: Junction, operands: Vec<Expr>) -> Expr {
    let mut flat = Vec::new();
    for operand in operands {
        match operand.node {
            Node::Join(inner, operands) if inner == junction => flat.extend(operands),
            _ => flat.push(operand),
        }
    }
    if flat.len() == 1 { flat.remove(0) } else { condition(Node::Join(junction, flat)) }
}

pub fn unsupported(tree: &impl ToString) -> Problem {
    Problem::new(format!("`{:.80}` is not in the supported subset of SQL", tree.to_string())).help(
        "use comparisons, and, or, not, in, between, like, ~, is null, + - * / % ||, case, and functions",
    )
}
