//! From text to sqlparser's tree.

use sqlparser::ast;
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Word};

use super::call::FUNCTIONS;
use crate::core::problem::Problem;
use crate::core::value::Field;

pub const MAX_DEPTH: usize = 64;
const MAX_BYTES: usize = 64 << 10;
/// The parser does not count `a + b + c` as nesting, so this is what bounds its tree's depth.
const MAX_SYMBOLS: usize = 2000;

/// PostgreSQL's precedence on plain SQL's tokens: its own would read `<-` in `a<-1` as one.
#[derive(Debug)]
struct Subset;

impl Dialect for Subset {
    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || letter == '_'
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn allow_extract_custom(&self) -> bool {
        true
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }

    /// Names have lost their keyword by now, so a faulty `case` is not retried as one.
    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        keyword != Keyword::NoKeyword
    }

    /// Plain SQL would bind `||` like `*`, and `~` like `=`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::{ExclamationMarkTilde, ExclamationMarkTildeAsterisk, Tilde, TildeAsterisk};
        let is_other = matches!(
            parser.peek_token_ref().token,
            Token::StringConcat
                | Tilde
                | TildeAsterisk
                | ExclamationMarkTilde
                | ExclamationMarkTildeAsterisk
        );
        is_other.then(|| Ok(self.prec_value(Precedence::PgOther)))
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        PostgreSqlDialect {}.prec_value(precedence)
    }
}

pub fn too_deep() -> Problem {
    Problem::new(format!("the expression is nested more than {MAX_DEPTH} deep"))
}

pub fn parse(text: &str, fields: &[Field], aggregates: &[&str]) -> Result<ast::Expr, Problem> {
    if text.len() > MAX_BYTES {
        return Err(Problem::new(format!("the expression is longer than {MAX_BYTES} bytes")));
    }
    let invalid = |cause: &str| Problem::new(format!("invalid SQL: {}", without_location(cause)));
    let tokens = Tokenizer::new(&Subset, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| invalid(&error.message))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let is_symbol = |token: &&TokenWithSpan| {
        !matches!(token.token, Token::Number(..) | Token::SingleQuotedString(_) | Token::Comma)
    };
    if tokens.iter().filter(is_symbol).count() > MAX_SYMBOLS {
        let message = format!("the expression has more than {MAX_SYMBOLS} names and operators");
        return Err(Problem::new(message).help("write a long list of values with `in (...)`"));
    }
    mark_names(&mut tokens, fields, aggregates)?;

    let mut parser =
        Parser::new(&Subset).with_recursion_limit(2 * MAX_DEPTH).with_tokens_with_locations(tokens);
    let tree = parser.parse_expr().map_err(|error| match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => invalid(&cause),
    })?;
    match parser.peek_token().token {
        Token::EOF => Ok(tree),
        extra => Err(invalid(&format!("unexpected `{extra}` after the expression"))),
    }
}

/// The parser counts lines within the expression, which reads as a line of the file.
fn without_location(cause: &str) -> &str {
    cause.rsplit_once(" at Line: ").map_or(cause, |(cause, _)| cause)
}

/// Takes the keyword out of each word that stands where a value is due, so that fields may be
/// called `order`, `user` or `end`.
fn mark_names(
    tokens: &mut [TokenWithSpan],
    fields: &[Field],
    aggregates: &[&str],
) -> Result<(), Problem> {
    let mut value_is_due = true;
    let mut last_keyword = Keyword::NoKeyword;
    for position in 0..tokens.len() {
        let next = tokens.get(position + 1).map_or(Token::EOF, |next| next.token.clone());
        let names_type = position > 0 && tokens[position - 1].token == Token::DoubleColon
            || last_keyword == Keyword::AS;
        let word = match &mut tokens[position].token {
            Token::Word(word) => word,
            other => {
                value_is_due = !matches!(
                    other,
                    Token::Number(..) | Token::SingleQuotedString(_) | Token::RParen
                );
                if *other != Token::LParen {
                    last_keyword = Keyword::NoKeyword;
                }
                continue;
            }
        };
        if names_type {
            // Such as `double precision`, which is a value's end as a whole.
            let goes_on = matches!(word.keyword, Keyword::DOUBLE);
            (value_is_due, last_keyword) =
                (false, if goes_on { Keyword::AS } else { Keyword::NoKeyword });
            continue;
        }
        let is_field = fields.iter().any(|field| field.name == word.value);
        if value_is_due && !starts_a_value(word.keyword, last_keyword, &next, is_field) {
            word.keyword = Keyword::NoKeyword;
            match next {
                Token::LParen => check_function(word, aggregates)?,
                _ => word.quote_style = Some('"'),
            }
        }
        last_keyword = word.keyword;
        value_is_due = match word.keyword {
            Keyword::NoKeyword | Keyword::NULL | Keyword::TRUE | Keyword::FALSE => false,
            Keyword::IS | Keyword::END => false,
            Keyword::NOT => value_is_due,
            _ => true,
        };
    }
    Ok(())
}

/// Whether a keyword keeps its meaning where a value is due.
fn starts_a_value(keyword: Keyword, last: Keyword, next: &Token, is_field: bool) -> bool {
    match keyword {
        Keyword::NULL | Keyword::TRUE | Keyword::FALSE => true,
        Keyword::NOT | Keyword::CASE | Keyword::DISTINCT if !is_field => true,
        Keyword::NOT | Keyword::CASE => matches!(
            next,
            Token::Word(_)
                | Token::LParen
                | Token::Minus
                | Token::Number(..)
                | Token::SingleQuotedString(_)
        ),
        Keyword::WHEN => last == Keyword::CASE,
        Keyword::WHERE => last == Keyword::FILTER,
        Keyword::CAST | Keyword::EXTRACT | Keyword::TRIM => *next == Token::LParen,
        Keyword::BOTH | Keyword::LEADING | Keyword::TRAILING => last == Keyword::TRIM && !is_field,
        Keyword::FROM => {
            let sides = [Keyword::TRIM, Keyword::BOTH, Keyword::LEADING, Keyword::TRAILING];
            last == Keyword::DISTINCT || sides.contains(&last) && !is_field
        }
        _ => false,
    }
}

fn check_function(word: &Word, aggregates: &[&str]) -> Result<(), Problem> {
    let known = aggregates.iter().copied().chain(FUNCTIONS.map(|(name, _)| name)).chain(["trim"]);
    if known.clone().any(|name| name.eq_ignore_ascii_case(&word.value)) {
        return Ok(());
    }
    Err(Problem::unknown("function", &word.value, known))
}
