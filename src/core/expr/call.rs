//! Function calls.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::compile::{Compiler, unsupported};
use super::{AggregateCall, Expr, Node};
use crate::core::problem::Problem;
use crate::core::value::Kind;

impl Compiler<'_> {
    pub fn function(&mut self, call: &ast::Function) -> Result<Expr, Problem> {
        let name = call.name.to_string().to_lowercase();
        let arguments = arguments(call)?.unwrap_or_default();
        match (name.as_str(), &arguments[..]) {
            ("lower" | "coalesce", _) if call.filter.is_some() => Err(unsupported(call)),
            ("lower", [text]) => {
                let text = self.typed(text, Kind::Text)?;
                Ok(Expr { node: Node::Lower(Box::new(text)), kind: Kind::Text })
            }
            ("lower", _) => Err(Problem::new("`lower` takes one argument")),
            ("coalesce", []) => Err(Problem::new("`coalesce` takes one argument or more")),
            ("coalesce", _) => {
                let (choices, kind) = self.alike(&arguments)?;
                Ok(Expr { node: Node::Coalesce(choices), kind })
            }
            _ => Err(Problem::new(format!("`{name}` can't be used inside an expression"))),
        }
    }

    pub fn aggregate(
        &mut self,
        tree: &ast::Expr,
        names: &[&str],
    ) -> Result<AggregateCall, Problem> {
        let no_aggregate = || {
            Problem::new(format!("a measure is one call of `{}`", names.join("`, `")))
                .help("calculate inside the call, as in sum(price * quantity), or in your query")
        };
        let call = match tree {
            ast::Expr::Nested(inner) => return self.aggregate(inner, names),
            ast::Expr::Function(call) => call,
            _ => return Err(no_aggregate()),
        };
        let name = call.name.to_string().to_lowercase();
        let function = names.iter().position(|known| *known == name).ok_or_else(no_aggregate)?;
        let compile = |trees: Vec<_>| trees.into_iter().map(|tree| self.expr(tree)).collect();
        let arguments = arguments(call)?.map(compile).transpose()?;
        let filter = call.filter.as_ref().map(|tree| self.typed(tree, Kind::Bool)).transpose()?;
        Ok(AggregateCall { function, arguments, filter })
    }
}

/// A call's arguments, or `None` for `*`. Any clause but `filter` is refused.
fn arguments(call: &ast::Function) -> Result<Option<Vec<&ast::Expr>>, Problem> {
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
