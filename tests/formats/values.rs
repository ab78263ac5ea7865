//! What becomes of a value in each field type.

use bigdecimal::{BigDecimal, RoundingMode};
use tallyfold::core::value::{Field, OwnedValue, Raw, Row, TimeUnit, Value};

use crate::{assert_has, field};

/// What a row keeps, which must be what the general conversion gives.
fn kept(field: &Field, raw: Raw) -> Result<OwnedValue, String> {
    let mut row = Row::new(1);
    row.put(0, field, raw);
    let kept = if row.faulty() == 0 { Ok(row.get(0).into()) } else { Err(row.fault(0).into()) };
    assert_eq!(kept, field.convert(raw, &mut String::new()).map(OwnedValue::from), "{raw:?}");
    kept
}

fn shown(field: &Field, raw: Raw) -> String {
    match kept(field, raw) {
        Ok(value) => value.get().display(field.field_type.kind()).to_string(),
        Err(cause) => format!("!{cause}"),
    }
}

fn convert(type_name: &str, raw: Raw) -> String {
    shown(&field(&format!("x:{type_name}")), raw)
}

#[test]
fn what_has_one_meaning_is_accepted() {
    for (type_name, raw, expected) in [
        ("int", Raw::Text(b"42"), "42"),
        ("int", Raw::Number(b"42.0"), "42"),
        ("int", Raw::Number(b"4.2e1"), "42"),
        ("int", Raw::Number(b"9007199254740993.0"), "9007199254740993"),
        ("int", Raw::Number(b"-9223372036854775808"), "-9223372036854775808"),
        ("int", Raw::Double(2_f64.powi(62)), "4611686018427387904"),
        ("int", Raw::Number(b"0e999999999999999999999"), "0"),
        ("text", Raw::Int(42), "42"),
        ("text", Raw::Number(b"123456789012345678901234567890"), "123456789012345678901234567890"),
        ("text", Raw::Bool(true), "true"),
        ("text", Raw::Date(20_484), "2026-01-31"),
        ("text", Raw::Text("Kéy ".as_bytes()), "Kéy "),
        ("bool", Raw::Text(b"TRUE"), "true"),
        ("bool", Raw::Int(0), "false"),
        ("float", Raw::Text(b"1e-2"), "0.01"),
        ("float", Raw::Double(-0.0), "0"),
        ("float", Raw::Decimal { units: -125, scale: 2 }, "-1.25"),
        ("decimal.4.2", Raw::Double(2.675), "2.68"),
        ("decimal.12.10", Raw::Float(0.1), "0.1000000000"),
        ("decimal.4.2", Raw::Text(b"-.005"), "-0.01"),
        ("time", Raw::Text(b"2026-01-31 18:30:00+09:00"), "2026-01-31T09:30:00Z"),
        ("time", Raw::Text(b"1969-12-31T23:59:59.9999999Z"), "1969-12-31T23:59:59.999999Z"),
        ("ms", Raw::Text(b"2026-01-31T09:30:00Z"), "2026-01-31T09:30:00Z"),
        ("ms", Raw::Text(b"1769851800250"), "2026-01-31T09:30:00.25Z"),
        ("s", Raw::Double(1_769_851_800.123), "2026-01-31T09:30:00.123Z"),
        ("ns", Raw::Int(-1), "1969-12-31T23:59:59.999999Z"),
        ("s", Raw::Time(1_769_851_800_000, TimeUnit::Millis), "2026-01-31T09:30:00Z"),
    ] {
        assert_eq!(convert(type_name, raw), expected, "{raw:?} as {type_name}");
    }
}

#[test]
fn what_has_two_meanings_or_none_is_refused_with_its_cause() {
    for (type_name, raw, cause) in [
        ("int", Raw::Number(b"42.5"), "!42.5 is not an integer"),
        ("int", Raw::Text(b" "), "!\" \" is not an integer"),
        ("int", Raw::Number(b"9223372036854775808"), "does not fit a 64-bit int"),
        ("int", Raw::Number(b"1e999999999999999999999"), "does not fit a 64-bit int"),
        ("int", Raw::Double(f64::INFINITY), "is not an integer"),
        ("text", Raw::Number(b"1.50"), "several ways"),
        ("text", Raw::Text(b"a\0b"), "!\"a\\0b\" holds a NUL"),
        ("text", Raw::Text(b"caf\xe9"), "not valid UTF-8"),
        ("bool", Raw::Int(2), "not true or false"),
        ("float", Raw::Double(f64::NAN), "not a finite number"),
        ("float", Raw::Text(b"inf"), "not a finite number"),
        ("float", Raw::Number(b"1e999"), "not a finite number"),
        ("decimal.4.2", Raw::Number(b"99.995"), "does not fit decimal(4,2)"),
        ("decimal.38.0", Raw::Decimal { units: i128::MIN, scale: 0 }, "does not fit"),
        ("decimal.4.2", Raw::Double(f64::NAN), "not a finite number"),
        ("time", Raw::Int(1_769_851_800), "it looks like seconds, which is timestamp_s"),
        ("s", Raw::Int(1_769_851_800_000), "1 to 9999; it looks like milliseconds"),
        ("ms", Raw::Int(1_769_851_800_000_000_000), "1 to 9999; it looks like nanoseconds"),
        ("ms", Raw::Int(i64::MAX), "outside the years 1 to 9999"),
        ("time", Raw::Text(b"0000-12-31T00:00:00Z"), "outside the years 1 to 9999"),
        ("time", Raw::Text(b"2026-01-31T09:30:00"), "set `time_zone`"),
        ("time", Raw::LocalTime(0, TimeUnit::Millis), "set `time_zone`"),
        ("time", Raw::Text(b"2026-02-30T09:30:00Z"), "is not a time"),
    ] {
        assert_has(convert(type_name, raw), cause);
    }
}

#[test]
fn a_time_with_no_offset_is_read_in_its_fields_zone() {
    let berlin =
        Field { time_zone: jiff::tz::TimeZone::get("Europe/Berlin").ok(), ..field("x:time") };
    assert_eq!(shown(&berlin, Raw::Text(b"2026-07-01 12:00:00")), "2026-07-01T10:00:00Z");
    assert_eq!(shown(&berlin, Raw::Text(b"2026-07-01T12:00:00Z")), "2026-07-01T12:00:00Z");
    assert_eq!(shown(&berlin, Raw::Text(b"2026-10-25T02:30:00")), "2026-10-25T00:30:00Z");
    assert_eq!(shown(&berlin, Raw::LocalTime(0, TimeUnit::Micros)), "1969-12-31T23:00:00Z");
    assert_eq!(shown(&berlin, Raw::Text(b"2026-07-01T12:00[Asia/Seoul]")), "2026-07-01T03:00:00Z");
    assert_eq!(shown(&berlin, Raw::Date(20_484)), "2026-01-30T23:00:00Z");
}

#[test]
fn a_cause_quotes_only_a_short_escaped_part_of_the_value() {
    let cause = convert("int", Raw::Text("\x1b[2J\n".repeat(10_000).as_bytes()));
    assert!(cause.len() < 150 && !cause.contains(char::is_control), "{cause}");
}

#[test]
fn decimals_round_as_a_big_number_library_does() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..8000 {
        let mut digits = |most| -> String {
            (0..random.usize(1..=most))
                .map(|_| char::from(*random.choice(b"00145599").unwrap()))
                .collect()
        };
        let (whole, fraction) =
            if round % 2 == 0 { (digits(40), digits(35)) } else { (digits(12), digits(9)) };
        let sign = random.choice(["", "-"]).unwrap();
        let exponent =
            if round % 3 == 0 { format!("e{}", random.i8(-45..10)) } else { String::new() };
        let text = format!("{sign}{whole}.{fraction}{exponent}");
        let scale = random.i64(0..=30);
        let number: BigDecimal = text.parse().unwrap();
        let rounded = number.with_scale_round(scale, RoundingMode::HalfUp);
        let expected = (rounded.digits() <= 38)
            .then(|| Value::Decimal(rounded.as_bigint_and_exponent().0.try_into().unwrap()));
        let field = field(&format!("x:decimal.38.{scale}"));
        let mut raws = vec![Raw::Number(text.as_bytes())];
        let (units, own_scale) = number.as_bigint_and_exponent();
        if let (Ok(units), Ok(scale)) = (units.try_into(), own_scale.try_into()) {
            raws.push(Raw::Decimal { units, scale });
        }
        for raw in raws {
            assert_eq!(kept(&field, raw).ok(), expected.map(Into::into), "{raw:?} at {scale}");
        }
    }
}

#[test]
fn times_read_as_a_calendar_library_reads_them() {
    let (mut random, time) = (fastrand::Rng::with_seed(2), field("x:time"));
    for _ in 0..20_000 {
        let mut text = format!(
            "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}{}",
            random.u16(1970..2200),
            random.u8(..14),
            random.u8(..33),
            random.u8(..25),
            random.u8(..61),
            random.u8(..62),
            &".0123456789"[..random.usize(..12)],
            random.choice(["Z", "+00:00", "+05:45", "-00:30"]).unwrap(),
        )
        .into_bytes();
        if random.u8(..4) == 0 {
            text = crate::damaged(&text, b"0:-/ Z.x\xff", &mut random);
        }
        // These are null, or spellings that the library lacks.
        if text.is_empty() || text.contains(&b' ') {
            continue;
        }
        let expected = jiff::fmt::temporal::DateTimeParser::new().parse_timestamp(&text).ok();
        let expected =
            expected.map(|time| Value::Time(time.as_nanosecond().div_euclid(1000) as i64));
        assert_eq!(
            kept(&time, Raw::Text(&text)).ok(),
            expected.map(Into::into),
            "{}",
            text.escape_ascii()
        );
    }
}
