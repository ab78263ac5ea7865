//! Values at the edges of functions. The service tests compare many more with PostgreSQL.

use super::{Sample, assert_results};
use crate::core::value::FieldType;

#[test]
fn ints_divide_whole_and_decimals_to_twenty_places() {
    assert_results(&[
        ("-n / 2", "-3"),
        ("-n % 2", "-1"),
        ("-9223372036854775808 / -1", "overflow"),
        ("-9223372036854775808 % -1", "0"),
        ("1.0 / 3", "0.33333333333333333333"),
        ("10.0 / 3", "3.33333333333333330000"),
        ("-14.999993 / 999999999.999", "-0.00000001499999300002"),
        ("(fine - 0.499999999999999999999999999999) / huge = 0", "true"),
        ("huge / 0.5", "overflow"),
        ("floor(n) / 2", "3.50000000000000000000"),
        ("price % 0.5", "0.49"),
        ("n / 0", "DivisionByZero"),
        ("x / 0", "DivisionByZero"),
        ("none / 0", "null"),
    ]);
}

#[test]
fn a_half_rounds_away_from_zero_unless_it_is_a_float() {
    assert_results(&[
        ("round(-2.5)", "-3"),
        ("round(x * 25)", "2"),
        ("round(1250, -2)", "1300"),
        ("cast(2.5 as int)", "3"),
        ("cast(x * 25 as int)", "2"),
        ("cast(40000 as smallint)", "overflow"),
        ("cast('1.5' as int)", "Unreadable"),
    ]);
}

#[test]
fn positions_in_text_count_characters() {
    assert_results(&[
        ("length(name)", "5"),
        ("substr(name, 0, 3)", "Éa"),
        ("substr(name, 1, -1)", "NegativeLength"),
        ("left(name, -3) || right(name, -4)", "Éa%"),
        ("split_part('a,b,c', ',', -1)", "c"),
        ("split_part(name, '_', 0)", "ZeroPosition"),
    ]);
}

#[test]
fn a_pattern_takes_its_longest_match_unless_it_begins_lazily() {
    assert_results(&[
        ("regexp_substr('abc', 'a|ab')", "ab"),
        ("regexp_substr('a,b,c', '.*?,')", "a,"),
        ("regexp_substr('a,b,c', '(.*?),(.*)')", "a,"),
        ("regexp_substr('a,b,c', '(.*?),(.*)$')", "a,b,c"),
        ("regexp_substr('a,b,c', '(a|b).*?,')", "a,b,"),
        ("'ǅ' ~ '[[:upper:]]' and 'ǅ' ~ '[[:lower:]]'", "true"),
        ("'한' ~* '[[:upper:]]' and '한' !~ '[[:upper:]]'", "true"),
        ("regexp_replace('éb', 'b*', '-', 'g')", "-é--"),
        (r"regexp_replace('/users/12', '/(\w+)/\d+', '\1')", "users"),
    ]);
}

#[test]
fn calendars_go_by_the_zone() {
    assert_results(&[
        ("extract(day from ts)", "1"),
        ("date_trunc('month', ts)", "2026-11-30T15:00:00Z"),
        ("cast(ts as text)", "2026-12-01 01:00:00+09"),
    ]);
}

#[test]
fn text_past_a_limit_is_an_error() {
    let of_length = |bytes| Sample::of(&[("long", FieldType::Text, Some(&"a".repeat(bytes)))]);
    let (doubled, replaced) =
        ("length(long || long)", "length(regexp_replace(long, 'a', '', 'g'))");
    assert_eq!(of_length(1 << 19).result(doubled), "1048576");
    assert_eq!(of_length((1 << 19) + 1).result(doubled), "TooLong");
    assert_eq!(of_length(2000).result("replace(long, 'a', long)"), "TooLong");
    assert_eq!(of_length(1 << 16).result(replaced), "0");
    assert_eq!(of_length((1 << 16) + 1).result(replaced), "TooLongToSearch");
}
