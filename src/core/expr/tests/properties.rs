//! Random expressions against naive references.

use bigdecimal::BigDecimal;
use fastrand::Rng;

use super::Sample;
use crate::core::value::FieldType;

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn words(random: &mut Rng, choices: &[&str], most: usize, separator: &str) -> String {
    let count = random.usize(..=most);
    (0..count).map(|_| pick(random, choices)).collect::<Vec<_>>().join(separator)
}

fn naive_like(pattern: &[char], text: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|skipped| naive_like(rest, &text[skipped..])),
        ['_', rest @ ..] => !text.is_empty() && naive_like(rest, &text[1..]),
        ['\\', letter, rest @ ..] | [letter, rest @ ..] => {
            text.first() == Some(letter) && naive_like(rest, &text[1..])
        }
    }
}

#[test]
fn like_agrees_with_backtracking() {
    let (mut random, sample) = (Rng::with_seed(1), Sample::of(&[]));
    let letters = |text: &str| text.chars().collect::<Vec<_>>();
    for _ in 0..10_000 {
        let pattern = words(&mut random, &["a", "a", "é", "%", "%", "_", "\\%"], 6, "");
        let text = words(&mut random, &["a", "a", "é", "🎧", "%"], 7, "");
        let expected = naive_like(&letters(&pattern), &letters(&text));
        let condition = format!("'{text}' like '{pattern}'");
        assert_eq!(sample.result(&condition), expected.to_string(), "{condition}");
    }
}

#[test]
fn like_does_not_backtrack_over_many_wildcards() {
    let sample = Sample::of(&[("text", FieldType::Text, Some(&"a".repeat(100_000)))]);
    assert_eq!(sample.result(&format!("text like '{}%b%'", "%a_".repeat(100))), "false");
}

#[test]
fn decimals_agree_with_unbounded_arithmetic() {
    let mut random = Rng::with_seed(2);
    for _ in 0..2000 {
        let [(a, a_scale), (b, b_scale)] = [(); 2].map(|()| {
            let (limit, scale) = (10_i128.pow(random.u32(1..=38)), random.u8(..=15));
            (BigDecimal::new(random.i128(1 - limit..limit).into(), scale.into()), scale)
        });
        let sample = Sample::of(&[
            ("a", FieldType::Decimal { precision: 38, scale: a_scale }, Some(&a.to_string())),
            ("b", FieldType::Decimal { precision: 38, scale: b_scale }, Some(&b.to_string())),
            ("nearest", FieldType::Float, Some(&a.to_string())),
        ]);
        assert_eq!(sample.result("a < b"), (a < b).to_string(), "{a} < {b}");
        assert_eq!(sample.result("a = nearest"), "true", "{a}");

        let fits = |number: &BigDecimal, scale: u8| number.with_scale(scale.into()).digits() <= 38;
        let scale = a_scale.max(b_scale);
        let operands_fit = fits(&a, scale) && fits(&b, scale);
        for (text, exact, all_fit) in [
            ("a + b", &a + &b, operands_fit && fits(&(&a + &b), scale)),
            ("a - b", &a - &b, operands_fit && fits(&(&a - &b), scale)),
            ("a * b", &a * &b, fits(&(&a * &b), a_scale + b_scale)),
        ] {
            let result = sample.result(text).parse::<BigDecimal>().ok();
            assert_eq!(result, all_fit.then_some(exact), "{text} of {a} and {b}");
        }
    }
}

/// Replaces each `#` of a random form with a number, and each `?` with a condition.
fn expression(random: &mut Rng, hole: char, depth: usize) -> String {
    let forms: &[&str] = match (hole, depth) {
        ('#', 0) => &["n", "none", "price", "x", "end", "-2", "0.50", "1e2", "(null + 1)"],
        ('#', _) => &[
            "# + #",
            "# - (#)",
            "# * #",
            "- #",
            "coalesce(#, #)",
            "case when ? then # end",
            "case # when # then # else # end",
        ],
        (_, 0) => &["ok", "is_repeat", "false", "null", "name like '%a%'", "ts > '2026-01-01'"],
        _ => &[
            "? and ?",
            "? or (?)",
            "not ?",
            "# <= #",
            "# is not null",
            "# not in (#, #)",
            "# between # and #",
        ],
    };
    let form = pick(random, forms);
    let fill = |letter| match letter {
        '#' | '?' => {
            let depth = random.usize(..depth);
            expression(random, letter, depth)
        }
        _ => letter.to_string(),
    };
    form.chars().map(fill).collect()
}

#[test]
fn the_canonical_form_means_the_same_and_is_its_own() {
    let (mut random, sample) = (Rng::with_seed(3), Sample::usual());
    for round in 0..2000 {
        let text = expression(&mut random, ['#', '?'][round % 2], 4);
        let canonical = sample.parse(&text).expect(&text).to_string();
        assert_eq!(sample.parse(&canonical).expect(&canonical).to_string(), canonical, "{text}");
        assert_eq!(sample.result(&canonical), sample.result(&text), "{text}");
    }
}

#[test]
fn any_run_of_words_is_evaluated_or_refused() {
    let (mut random, sample) = (Rng::with_seed(4), Sample::usual());
    let vocabulary = "n x name ts ok 1 2.5 'a' null ( ) , * - < = . :: [ not in like escape is and \
                      between case when then else end lower coalesce filter where over at \" \
                      / || ~ cast as text trim from left";
    let vocabulary: Vec<_> = vocabulary.split(' ').collect();
    let texts = (0..30_000).map(|_| words(&mut random, &vocabulary, 7, " "));
    let results = texts.filter(|text| sample.parse(text).is_ok()).map(|text| sample.result(&text));
    assert!(results.filter(|result| result != "overflow").count() > 500);
}
