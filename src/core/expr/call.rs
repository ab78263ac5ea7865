//! Function calls, and the operators and forms that stand for one.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::calendar::{TIME_PARTS, TRUNCATIONS};
use super::compile::{Compiled, Compiler, unsupported};
use super::eval::scale_of;
use super::function::Function;
use super::number::Rounding;
use super::regex::{Choice, Regex};
use super::types::widen;
use super::{Expr, MAX_SCALE, Node, TooWide, cast, like, literal};
use crate::core::problem::Problem;
use crate::core::value::Kind::{self, Bool, Int, Text, Time};
use crate::core::value::{FieldType, Value};

/// Each with its arguments, as a message shows them.
pub const FUNCTIONS: [(&str, &str); 27] = [
    ("abs", "number"),
    ("btrim", "text [, characters]"),
    ("cast", "value as type"),
    ("ceil", "number"),
    ("ceiling", "number"),
    ("coalesce", "value, ..."),
    ("date_trunc", "'day', time"),
    ("extract", "hour from time"),
    ("floor", "number"),
    ("greatest", "value, ..."),
    ("least", "value, ..."),
    ("left", "text, count"),
    ("length", "text"),
    ("lower", "text"),
    ("ltrim", "text [, characters]"),
    ("md5", "text"),
    ("nullif", "value, other"),
    ("regexp_replace", "text, 'pattern', replacement [, 'flags']"),
    ("regexp_substr", "text, 'pattern' [, start [, nth [, 'flags' [, group]]]]"),
    ("replace", "text, old, new"),
    ("right", "text, count"),
    ("round", "number [, places]"),
    ("rtrim", "text [, characters]"),
    ("split_part", "text, separator, position"),
    ("starts_with", "text, start"),
    ("substr", "text, start [, count]"),
    ("upper", "text"),
];

type Trees<'a> = &'a [&'a ast::Expr];

fn called(name: &'static str, function: Function, arguments: Vec<Expr>, kind: Kind) -> Compiled {
    Ok(Expr { node: Node::Call(name, function, arguments), kind })
}

impl Compiler<'_> {
    pub fn function(&mut self, call: &ast::Function) -> Compiled {
        let trees = arguments(call)?.unwrap_or_default();
        match call.filter {
            Some(_) if known(&call.name.to_string()).is_ok() => Err(unsupported(call)),
            _ => self.call(&call.name.to_string(), &trees),
        }
    }

    pub fn call(&mut self, name: &str, trees: Trees<'_>) -> Compiled {
        let (name, usage) = known(name)?;
        let (function, kinds, kind): (_, &[Kind], _) = match (name, trees.len()) {
            ("lower", 1) => (Function::Lower, &[Text], Text),
            ("upper", 1) => (Function::Upper, &[Text], Text),
            ("md5", 1) => (Function::Md5, &[Text], Text),
            ("length", 1) => (Function::Length, &[Text], Int),
            ("btrim" | "ltrim" | "rtrim", 1 | 2) => {
                (Function::Trim { start: name != "rtrim", end: name != "ltrim" }, &[Text; 2], Text)
            }
            ("substr", 2 | 3) => (Function::Substr, &[Text, Int, Int], Text),
            ("left", 2) => (Function::Left, &[Text, Int], Text),
            ("right", 2) => (Function::Right, &[Text, Int], Text),
            ("replace", 3) => (Function::Replace, &[Text; 3], Text),
            ("split_part", 3) => (Function::SplitPart, &[Text, Text, Int], Text),
            ("starts_with", 2) => (Function::StartsWith, &[Text; 2], Bool),
            ("regexp_replace", 3 | 4) => {
                (Function::RegexpReplace(self.regex(trees[1], trees.get(3))?), &[Text; 4], Text)
            }
            ("regexp_substr", 2..=6) => (
                Function::RegexpSubstr(self.regex_of_substr(trees)?),
                &[Text, Text, Int, Int, Text, Int],
                Text,
            ),
            ("date_trunc", 2) => {
                let (_, unit) =
                    choose("unit", &self.text_literal(trees[0], "a unit")?, &TRUNCATIONS)?;
                (Function::DateTrunc(unit, self.scope.time_zone.clone()), &[Text, Time], Time)
            }
            ("abs", 1) => {
                let number = self.expr(trees[0])?.expect_number()?;
                return called(name, Function::Abs, vec![number.clone()], number.kind);
            }
            ("round", 1 | 2) => return self.rounded(name, Rounding::Nearest, trees),
            ("ceil" | "ceiling", 1) => return self.rounded("ceil", Rounding::Up, trees),
            ("floor", 1) => return self.rounded(name, Rounding::Down, trees),
            ("coalesce" | "greatest" | "least", 1..) | ("nullif", 2) => {
                let (choices, kind) = self.alike(trees)?;
                return match name {
                    "greatest" => called(name, Function::Greatest, choices, kind),
                    "least" => called(name, Function::Least, choices, kind),
                    "nullif" => called(name, Function::NullIf, choices, kind),
                    _ => Ok(Expr { node: Node::Coalesce(choices), kind }),
                };
            }
            _ => return Err(Problem::new(format!("`{name}` is called like {name}({usage})"))),
        };
        let arguments = trees.iter().zip(kinds).map(|(tree, kind)| self.typed(tree, *kind));
        called(name, function, arguments.collect::<Result<_, _>>()?, kind)
    }

    /// An int gives a decimal, which like PostgreSQL's float leaves a fraction when it is divided.
    fn rounded(&mut self, name: &'static str, way: Rounding, trees: Trees<'_>) -> Compiled {
        let number = self.expr(trees[0])?.expect_number()?;
        let most = i64::from(MAX_SCALE);
        let places = trees.get(1).map(|tree| self.int_literal(tree, "the places", -most..=most));
        let (places, argument) = places.transpose()?.unzip();
        if number.kind == Kind::Float && places.is_some() {
            return Err(Problem::new("a float can't be rounded to places")
                .help(format!("write round(cast({:.80} as numeric), ...)", number.to_string())));
        }
        let places = places.unwrap_or(0);
        let [operand_kind, kind] = [scale_of(number.kind), places.max(0) as u8].map(|scale| {
            if number.kind == Kind::Float { number.kind } else { Kind::Decimal { scale } }
        });
        let arguments =
            [widen(number, operand_kind, TooWide::Overflows)?].into_iter().chain(argument);
        called(name, Function::Round(way, places), arguments.collect(), kind)
    }

    /// One side may be of any type.
    pub fn concat(&mut self, left: &ast::Expr, right: &ast::Expr) -> Compiled {
        let pair = [self.expr(left)?, self.expr(right)?];
        if pair.iter().all(|side| side.kind != Text) {
            return Err(Problem::new("one side of `||` must be text").help("write cast(x as text)"));
        }
        let as_text = pair.into_iter().map(|side| match side.kind {
            Text => Ok(side),
            _ => cast::to_field_type(side, FieldType::Text, self.scope.time_zone),
        });
        called("||", Function::Concat, as_text.collect::<Result<_, _>>()?, Text)
    }

    pub fn matches(
        &mut self,
        text: &ast::Expr,
        pattern: &ast::Expr,
        ignores_case: bool,
    ) -> Compiled {
        let (name, flags) = if ignores_case { ("~*", "i") } else { ("~", "") };
        let regex = Regex::new(&self.text_literal(pattern, "a pattern")?, flags)?;
        let arguments = vec![self.typed(text, Text)?, self.expr(pattern)?];
        called(name, Function::Matches(Box::new(regex)), arguments, Bool)
    }

    pub fn ilike(&mut self, operand: Expr, pattern: &like::Pattern) -> Compiled {
        let lowered = pattern.to_string();
        let lowered = String::from_iter(lowered.chars().filter_map(|it| it.to_lowercase().next()));
        let function = Function::ILike(like::Pattern::parse(&lowered, None)?);
        called("ilike", function, vec![operand, literal::text(&lowered)?], Bool)
    }

    pub fn extract(&mut self, part: &ast::DateTimeField, time: &ast::Expr) -> Compiled {
        let (name, part) =
            choose("part of a time", part.to_string().trim_matches(['"', '\'']), &TIME_PARTS)?;
        let arguments = vec![literal::text(name)?, self.typed(time, Time)?];
        let function = Function::Extract(part, self.scope.time_zone.clone());
        called("extract", function, arguments, Kind::Decimal { scale: part.scale() })
    }

    fn regex(
        &mut self,
        pattern: &ast::Expr,
        flags: Option<&&ast::Expr>,
    ) -> Result<Box<Regex>, Problem> {
        let flags = flags.map(|flags| self.text_literal(flags, "flags")).transpose()?;
        Regex::new(&self.text_literal(pattern, "a pattern")?, &flags.unwrap_or_default())
            .map(Box::new)
    }

    fn regex_of_substr(&mut self, trees: Trees<'_>) -> Result<Box<Regex>, Problem> {
        let mut regex = self.regex(trees[1], trees.get(4))?;
        if regex.choice.takes_all {
            return Err(Problem::new("`regexp_substr` gives one match, so it has no flag `g`"));
        }
        let mut number = |at: usize, what, least| {
            let given =
                trees.get(at).map(|tree| self.int_literal(tree, what, least..=i32::MAX.into()));
            given.map_or(Ok(least), |given| given.map(|(number, _)| number))
        };
        let (start, nth) =
            (number(2, "the start", 1)?, number(3, "the match's number", 1)? as usize);
        regex.choice =
            Choice { start, nth, group: number(5, "the group", 0)? as usize, ..regex.choice };
        Ok(regex)
    }

    pub fn text_literal(&mut self, tree: &ast::Expr, what: &str) -> Result<String, Problem> {
        match self.expr(tree)?.constant() {
            Some(Value::Text(text)) => Ok(String::from_utf8_lossy(text).into()),
            _ => Err(Problem::new(format!("{what} must be text in single quotes"))),
        }
    }

    fn int_literal(
        &mut self,
        tree: &ast::Expr,
        what: &str,
        range: std::ops::RangeInclusive<i64>,
    ) -> Result<(i64, Expr), Problem> {
        let expr = self.expr(tree)?;
        match expr.constant() {
            Some(Value::Int(number)) if range.contains(&number) => Ok((number, expr)),
            _ => Err(Problem::new(format!(
                "{what} must be written as a number from {} to {}",
                range.start(),
                range.end()
            ))),
        }
    }
}

fn known(name: &str) -> Result<(&'static str, &'static str), Problem> {
    choose("function", name, &FUNCTIONS)
        .map_err(|_| Problem::new(format!("`{name}` can't be used inside an expression")))
}

fn choose<T: Copy>(
    what: &str,
    name: &str,
    choices: &[(&'static str, T)],
) -> Result<(&'static str, T), Problem> {
    let found = choices.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.copied().ok_or_else(|| Problem::unknown(what, name, choices.iter().map(|it| it.0)))
}

/// A call's arguments, or `None` for `*`. Any clause but `filter` is refused.
pub fn arguments(call: &ast::Function) -> Result<Option<Vec<&ast::Expr>>, Problem> {
    let ast::Function {
        args: FunctionArguments::List(list),
        parameters: FunctionArguments::None,
        null_treatment: None,
        over: None,
        ..
    } = call
    else {
        return Err(unsupported(call));
    };
    if list.duplicate_treatment.is_some() {
        return Err(unsupported(call).help("count distinct values with approx_count_distinct(x)"));
    }
    if !list.clauses.is_empty() || !call.within_group.is_empty() {
        return Err(unsupported(call));
    }
    if let [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] = list.args[..] {
        return Ok(None);
    }
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(tree)) => Ok(tree),
        _ => Err(unsupported(call)),
    });
    plain.collect::<Result<_, _>>().map(Some)
}
