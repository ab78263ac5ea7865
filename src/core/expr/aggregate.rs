//! The call that a measure is.

use sqlparser::ast;

use super::AggregateCall;
use super::call::arguments;
use super::compile::Compiler;
use crate::core::problem::Problem;
use crate::core::value::Kind;

impl Compiler<'_> {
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
