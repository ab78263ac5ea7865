//! Exact arithmetic on numbers written in decimal. Nothing here passes through a float.

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// `None` past what an `i128` holds, and for a negative exponent.
#[inline]
pub fn power_of_ten(exponent: i64) -> Option<i128> {
    POWERS_OF_TEN.get(usize::try_from(exponent).ok()?).copied()
}

/// The units and scale of a number with no sign, no exponent and at most 18 characters.
#[inline]
pub(super) fn short_decimal(text: &[u8]) -> Option<(i64, u8)> {
    if !text.first()?.is_ascii_digit() || text.len() > 18 {
        return None;
    }
    let (mut units, mut scale) = (0, None);
    for (index, byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
            b'.' if scale.is_none() => scale = Some((text.len() - index - 1) as u8),
            _ => return None,
        }
    }
    Some((units, scale.unwrap_or(0)))
}

/// A number cut off after some decimal place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Scaled {
    negative: bool,
    /// Saturates, at a value that no field type holds.
    magnitude: i128,
    /// Whether anything was cut off, and whether that was half a unit or more.
    inexact: bool,
    half: bool,
}

impl Scaled {
    /// Reads `[+-]digits[.digits][e[+-]digits]` in units of 10^-`scale`.
    pub fn parse(text: &[u8], scale: i64) -> Option<Self> {
        let (negative, text) = split_sign(text);
        let (whole, text) = split_digits(text);
        let (fraction, text) = text.strip_prefix(b".").map_or((&[][..], text), split_digits);
        let exponent = match text {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => parse_exponent(exponent)?,
            _ => return None,
        };
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let mut number = Self { negative, magnitude: 0, inexact: false, half: false };
        let mut places_left = whole.len() as i64 + exponent + scale;
        for digit in whole.iter().chain(fraction).map(|digit| digit - b'0') {
            if places_left <= 0 {
                number.inexact |= digit != 0;
                number.half |= places_left == 0 && digit >= 5;
            } else if number.magnitude < POWERS_OF_TEN[37] {
                number.magnitude = number.magnitude * 10 + i128::from(digit);
            } else {
                number.magnitude = i128::MAX;
            }
            places_left -= 1;
        }
        number.magnitude = shift_left(number.magnitude, places_left);
        Some(number)
    }

    /// `units` times 10^`shift`.
    #[inline]
    pub fn shifted(units: i128, shift: i64) -> Self {
        let (negative, magnitude) = (units < 0, units.saturating_abs());
        if shift >= 0 {
            let magnitude = shift_left(magnitude, shift);
            return Self { negative, magnitude, inexact: false, half: false };
        }
        let Some(unit) = power_of_ten(-shift) else {
            return Self { negative, magnitude: 0, inexact: units != 0, half: false };
        };
        let rest = magnitude % unit;
        Self { negative, magnitude: magnitude / unit, inexact: rest != 0, half: rest >= unit / 2 }
    }

    pub fn exact(self) -> Option<i128> {
        (!self.inexact).then(|| self.signed(false))
    }

    /// Rounds half away from zero, as SQL's cast does.
    pub fn rounded(self) -> i128 {
        self.signed(self.half)
    }

    pub fn floor(self) -> i128 {
        self.signed(self.negative && self.inexact)
    }

    fn signed(self, away_from_zero: bool) -> i128 {
        let magnitude = self.magnitude.saturating_add(away_from_zero.into());
        if self.negative { -magnitude } else { magnitude }
    }
}

#[inline]
fn shift_left(magnitude: i128, places: i64) -> i128 {
    if places <= 0 {
        return magnitude;
    }
    magnitude.saturating_mul(power_of_ten(places).unwrap_or(i128::MAX))
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    // Far more places than the longest event has digits.
    const LIMIT: i64 = 1 << 40;
    let (negative, text) = split_sign(text);
    let (digits @ [_, ..], []) = split_digits(text) else { return None };
    let size = digits.iter().fold(0, |size, digit| LIMIT.min(size * 10 + i64::from(digit - b'0')));
    Some(if negative { -size } else { size })
}

/// A JSON number that is at most 18 digits and their sign.
#[inline]
pub fn small_int(number: &[u8]) -> Option<i64> {
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    let mut all = Some(digits).filter(|digits| digits.len() <= 18)?.iter();
    let size = all.try_fold(0, |size, digit| {
        digit.is_ascii_digit().then(|| size * 10 + i64::from(digit - b'0'))
    })?;
    Some(if digits.len() < number.len() { -size } else { size })
}
