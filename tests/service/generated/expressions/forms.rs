//! Writes random expressions, each for tallyfold and for PostgreSQL.
//!
//! In a form, `$` and a letter is a hole, and only PostgreSQL gets what is between `«` and `»`.
//! That is where the two differ by choice. So is an operand between `‹` and `›`, which here must fit
//! the result's scale. Every part reads a field, since PostgreSQL computes constant parts
//! beforehand, also those that it would never reach.

use fastrand::Rng;
use tallyfold::core::expr::{Expr, Scope};
use tallyfold::core::value::Kind;

#[derive(Default)]
pub struct Written {
    pub ours: String,
    pub theirs: String,
}

const INTS: &[&str] = &[
    "$I $+ $I",
    "$I / $I",
    "$I % $I",
    "$I $+ 3 * $I / 2 % 5",
    "- $I",
    "abs($I)",
    "length($T)",
    "cast($A as bigint)",
    "cast($A as int)",
    "cast($N as smallint)",
    "cast($B as int)",
    "$E::bigint",
];

const DECIMALS: &[&str] = &[
    "‹$D› + ‹$E›",
    "‹$E› - ‹$D›",
    "$D * $E",
    "$E $+ 0.25",
    "«round(»$D / $E«, 20)»",
    "«round(»$I / $D«, 20)»",
    "«round(»$E / 7.0«, 20)»",
    "‹$D› % ‹$E›",
    "$I % 2.5",
    "- $D",
    "abs($D)",
    "$r($D)",
    "$r($I«::numeric»)",
    "round($E, $k)",
    "cast($A as numeric(10,2))",
    "cast($A as decimal(38,12))",
    "cast($E as numeric)",
    "extract($p from $W)",
    "extract($p from $W)",
    "coalesce(‹$D›, ‹$I›)",
    "greatest(‹$I›, ‹$D›, 1.5)",
];

const FLOATS: &[&str] = &[
    "$F $+ $N",
    "$F / $N",
    "$N / $F",
    "- $F",
    "abs($F)",
    "$r($F)",
    "cast($A as float)",
    "cast($N as double precision)",
    "least($F, $E)",
];

const TEXTS: &[&str] = &[
    "$T || $T",
    "$T || $N || 'x'",
    "$I + 1 || $T",
    "$B || $T",
    "$T || $W",
    "cast($N as text)",
    "cast($B as text)",
    "cast($W as text)",
    "lower($T)",
    "upper($T)",
    "trim($T)",
    "trim($s $S from $T)",
    "trim($s from $T)",
    "btrim($T, $S)",
    "ltrim($T, $S)",
    "rtrim($T)",
    "substr($T, $K)",
    "substr($T, $K, $K)",
    "left($T, $K)",
    "right($T, $K)",
    "replace($T, $S, $T)",
    "split_part($T, $S, $K)",
    "md5($T)",
    "regexp_substr($T, '$R')",
    "regexp_substr($T, '$R', $n, $n, '$f')",
    "regexp_substr($T, '$G', 1, 1, '', $n)",
    "regexp_replace($T, '$R', '-')",
    "regexp_replace($T, '$G', $S)",
    "regexp_replace($T, '$R', '<\\&>', 'g$f')",
    "regexp_replace($T, '$G', '\\2-\\1\\\\', 'g')",
];

const CONDITIONS: &[&str] = &[
    "$N $= $N",
    "$T $= $T",
    "$W $= $W",
    "$B $= $B",
    "$W $= '2024-03-31 12:00'",
    "$E $!between $E and $E",
    "$I $!in (1, 2, 7)",
    "$T $!in ('a', $T)",
    "$A is $!null",
    "not $B",
    "$B and $B",
    "$B or $B and not $B",
    "$T $!like '$L'",
    "$T $!ilike '$L'",
    "$T $~ '$R'",
    "$T || $S $~ '$R'",
    "starts_with($T, $S)",
    "cast($T as boolean)",
    "cast($K as boolean)",
];

const TIMES: &[&str] = &["date_trunc('$u', $W)", "cast(cast($W as text) as timestamptz)"];

/// `$*` is of the same type as the whole.
const CHOICES: &[&str] = &[
    "coalesce($*, $*)",
    "greatest($*, $*)",
    "least($*, $*, $*)",
    "nullif($*, $*)",
    "case when $B then $* else $* end",
    "case $K when 1 then $* when 2 then $* end",
];

/// Patterns whose groups can match in only one way.
const GROUPED: &[&str] =
    &[r"^/([^/]+)/(\d+)", "(a+)(b*)", "(a)|(b)", r"(\w+)\W(\w*)", "^(.*?),(.*)", "(.)(.)?", "a."];

const ATOMS: &str = r"a a b b , é É . . \d \w \W \s [ab] [^a] [a-z] [[:alpha:]] [[:upper:]] [[:lower:]] []a] \. / 1";

pub fn any(random: &mut Rng, scope: Scope<'_>) -> Written {
    let (hole, depth) =
        (pick(random, &['I', 'D', 'D', 'F', 'T', 'T', 'T', 'B', 'B', 'W']), random.u8(1..4));
    value(random, scope, hole, depth)
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn word(random: &mut Rng, words: &'static str) -> &'static str {
    pick(random, &Vec::from_iter(words.split(' ')))
}

fn value(random: &mut Rng, scope: Scope<'_>, hole: char, depth: u8) -> Written {
    let (fields, forms) = match hole {
        'I' => ("i j", INTS),
        'D' => ("price price wide", DECIMALS),
        'F' => ("x y", FLOATS),
        'T' => ("s t", TEXTS),
        'B' => ("p q", CONDITIONS),
        'W' => ("began ended", TIMES),
        // An exact number, any number, or anything that can be cast to one.
        _ => {
            let among = &['I', 'D', 'F', 'T'][..2 + "ENA".find(hole).unwrap()];
            let hole = pick(random, among);
            return value(random, scope, hole, depth);
        }
    };
    if depth == 0 {
        let field = word(random, fields);
        return Written { ours: field.into(), theirs: field.into() };
    }
    let forms = if random.u8(..8) == 0 { CHOICES } else { forms };
    let alike = if hole == 'D' { "‹$D›".into() } else { format!("${hole}") };
    let form = pick(random, forms).replace("$*", &alike);
    let form = form.replace('‹', "«declared(»").replace('›', "«, #)»");
    let Written { ours, theirs } = fill(random, scope, &form, depth);
    let theirs = match Expr::parse(&ours, scope).map(|expr| expr.kind()) {
        Ok(Kind::Int) => format!("({theirs})::bigint"),
        Ok(Kind::Decimal { scale }) => {
            format!("declared({theirs}, #)").replace('#', &scale.to_string())
        }
        // There is no negative zero here.
        Ok(Kind::Float) => format!("(({theirs}) + 0)"),
        Ok(_) => format!("({theirs})"),
        Err(problem) if problem.message.contains("digits after the point") => {
            return value(random, scope, hole, depth);
        }
        Err(problem) => panic!("{ours}: {problem}"),
    };
    Written { ours: format!("({ours})"), theirs }
}

fn fill(random: &mut Rng, scope: Scope<'_>, form: &str, depth: u8) -> Written {
    let (mut whole, mut signs) = (Written::default(), form.chars());
    while let Some(sign) = signs.next() {
        let both = |text: String| Written { ours: text.clone(), theirs: text };
        let part = match (sign, (sign == '$').then(|| signs.next()).flatten()) {
            ('«', _) => {
                let theirs = signs.by_ref().take_while(|sign| *sign != '»').collect();
                Written { ours: String::new(), theirs }
            }
            (_, Some(hole)) if "IDFTBWENA".contains(hole) => {
                let depth = random.u8(..depth);
                value(random, scope, hole, depth)
            }
            (_, Some(hole)) => both(detail(random, hole)),
            (_, None) => both(sign.into()),
        };
        whole.ours += &part.ours;
        whole.theirs += &part.theirs;
    }
    whole
}

fn detail(random: &mut Rng, hole: char) -> String {
    let words = match hole {
        'R' => return pattern(random, 1),
        'G' => return pick(random, GROUPED).into(),
        'L' => {
            return (0..random.u8(..4)).map(|_| word(random, r"a A b É ß % % _ \_ \%")).collect();
        }
        '!' => return pick(random, &["", "not "]).into(),
        'K' => "small",
        'S' => "sign",
        '+' => "+ - *",
        '=' => "= <> < <= > >=",
        '~' => "~ ~* !~ !~*",
        'f' => "i c ",
        'k' => "-3 -1 0 1 2 8",
        'n' => "1 1 2 3",
        'r' => "round ceil ceiling floor",
        's' => "both leading trailing",
        'p' => "year isoyear quarter month week day doy dow isodow hour minute second epoch",
        'u' => "year quarter month week day hour minute second",
        _ => unreachable!("no form has ${hole}"),
    };
    word(random, words).into()
}

fn pattern(random: &mut Rng, depth: u8) -> String {
    let pieces = random.u8(1..4);
    let piece = |_| match random.u8(..if depth == 0 { 8 } else { 10 }) {
        0 => word(random, r"^ $ \y \m \M").into(),
        1..8 => format!("{}{}", word(random, ATOMS), word(random, "     * + ? {2} {1,2} *? +?")),
        _ => {
            let (left, right) = (pattern(random, depth - 1), pattern(random, depth - 1));
            format!("({left}|{right}){}", word(random, "  * + ?"))
        }
    };
    (0..pieces).map(piece).collect()
}
