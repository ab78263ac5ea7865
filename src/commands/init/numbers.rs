//! Which numbers are worth measuring, and the type that holds each without loss.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::profile::{Profile, is_nearly_all};
use super::words::{LABEL, LEVEL, MONEY, OWNER, PERSON, POSITION, QUANTITY, THING, TIME, WAIT};
use crate::core::decode::{ANY_DECIMAL, Format};
use crate::core::value::{FieldType, Root};

const MAX_PRECISION: usize = 38;
const MAX_SCALE: usize = 24;
const MIN_WHOLE_DIGITS: usize = 16;
/// With more places than this, a number that is no money was computed as a float.
const MOST_WRITTEN_PLACES: usize = 9;

/// In the order in which they get a place among the measures.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quantity {
    Money,
    Count,
    /// A duration, whose tail matters.
    Wait,
    /// It means nothing when it is added up.
    Level,
    /// It may as well be a code, so it is summed only where nothing else is.
    Unnamed,
}

/// Gives a quantity its type. Any other value is left as it is.
pub fn refine(profile: &mut Profile, format: Format) -> Option<Quantity> {
    if matches!(profile.field.field_type, FieldType::Bool | FieldType::Timestamp(_)) {
        return None;
    }
    let numbers = Vec::from_iter(profile.filled().filter_map(digits));
    let strays = profile.filled().count() - numbers.len();
    if !is_nearly_all(numbers.len(), numbers.len() + strays) {
        mark_unscaled_decimal(profile);
        return None;
    }
    let whole = numbers.iter().map(|it| it.0).max()?;
    let places = numbers.iter().map(|it| it.1).max()?;
    let quantity = quantity_of(profile, places)?;
    let is_summed = !matches!(quantity, Quantity::Wait | Quantity::Level);
    // JSON and text have no schema, so a 10 there may be followed by a 10.5.
    let is_untyped = format == Format::Json || profile.field.field_type == FieldType::Text;
    let is_whole = places == 0 && profile.field.field_type != FieldType::Float && whole <= 18;
    let is_exact = quantity == Quantity::Money
        || profile.field.field_type == ANY_DECIMAL
        || is_summed && is_untyped && places <= MOST_WRITTEN_PLACES;
    profile.field.field_type = match profile.field.field_type {
        own @ FieldType::Decimal { .. } if own != ANY_DECIMAL => own,
        FieldType::Int if !is_untyped => FieldType::Int,
        own if own != ANY_DECIMAL && is_whole && is_counted(profile, quantity) => FieldType::Int,
        _ if is_exact && whole + places.min(MAX_SCALE) <= MAX_PRECISION => {
            profile
                .doubts
                .push(format!("digits past the scale are rounded; the sample needs {places}"));
            decimal(whole, places)
        }
        _ => FieldType::Float,
    };
    match (strays, is_summed) {
        (0, _) => {}
        (_, true) => profile
            .doubts
            .push(format!("{strays} sampled events have no number here, and are rejected")),
        (_, false) => {
            profile.obstacle = Some("some values are no numbers, and would reject their events")
        }
    }
    Some(quantity)
}

fn is_counted(profile: &Profile, quantity: Quantity) -> bool {
    match quantity {
        Quantity::Money => profile.name.has("cents micros minor"),
        Quantity::Count | Quantity::Unnamed => true,
        Quantity::Wait | Quantity::Level => false,
    }
}

fn quantity_of(profile: &Profile, places: usize) -> Option<Quantity> {
    let name = &profile.name;
    let is_entity = [OWNER, THING, PERSON].iter().any(|list| name.ends_in(list));
    let is_label = name.is_id() || name.ends_in(LABEL) || name.ends_in(POSITION);
    Some(match () {
        _ if profile.leaf.path.root != Root::Payload => return None,
        _ if is_label && !name.has("per") => return None,
        _ if name.ends_in(LEVEL) => Quantity::Level,
        _ if name.ends_in(WAIT) => Quantity::Wait,
        _ if name.is_money() && (name.ends_in(MONEY) || !name.has("tokens count")) => {
            Quantity::Money
        }
        _ if name.has(LEVEL) && !name.ends_in(QUANTITY) => Quantity::Level,
        _ if name.has(WAIT) => Quantity::Wait,
        _ if name.has(QUANTITY) => Quantity::Count,
        _ if name.has(LABEL) || name.has(POSITION) || name.ends_in(TIME) => return None,
        _ if name.is_plural() => Quantity::Count,
        _ if places == 0 && (is_entity || looks_like_ids(profile)) => return None,
        _ => Quantity::Unnamed,
    })
}

/// Ids lie close together: they are serial numbers, or all have the same many digits.
fn looks_like_ids(profile: &Profile) -> bool {
    let numbers = Vec::from_iter(profile.filled().flat_map(str::parse::<i128>));
    let (Some(least), Some(most)) = (numbers.iter().min(), numbers.iter().max()) else {
        return false;
    };
    let spread = most.saturating_sub(*least);
    let is_serial = numbers.len() >= 5
        && profile.distinct() == numbers.len()
        && spread < 2 * numbers.len() as i128;
    is_serial || *least >= 100_000 && spread < *least || *least >= 1 << 40
}

/// Values that are small today leave the most doubt about tomorrow's places.
fn decimal(whole: usize, places: usize) -> FieldType {
    let spare = if places > 4 { 6 } else { 2 };
    let scale = (places.max(2) + spare).min(MAX_SCALE).min(MAX_PRECISION - whole);
    let precision = (scale + MIN_WHOLE_DIGITS.max(whole + 4)).min(MAX_PRECISION);
    FieldType::Decimal { precision: precision as u8, scale: scale as u8 }
}

/// How many digits a number has before its point and after it. `007` is a code, and no number.
fn digits(text: &str) -> Option<(usize, usize)> {
    text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (whole, exponent) = (whole.trim_start_matches('-'), exponent.parse::<i16>().ok()? as isize);
    let is_code = whole.starts_with('+') || whole.len() > 1 && whole.starts_with('0');
    let shifted = |digits: &str, by| digits.len().saturating_add_signed(by);
    (!is_code).then(|| (shifted(whole, exponent), shifted(fraction, -exponent)))
}

/// Without its schema, Kafka Connect's decimal could be 1999, 19.99 or 1.999.
fn mark_unscaled_decimal(profile: &mut Profile) {
    let is_base64 =
        profile.filled().all(|text| text.len() <= 24 && BASE64_STANDARD.decode(text).is_ok());
    let is_padded = profile.filled().any(|text| text.ends_with('='));
    let is_named = profile.name.ends_in(MONEY) || profile.name.ends_in(QUANTITY);
    if is_base64 && (is_padded || is_named && profile.distinct() > 8) && !profile.name.is_id() {
        profile.field.field_type = FieldType::Decimal { precision: 18, scale: 2 };
        profile.field.base64_scale = Some(2);
        profile.obstacle = Some(
            "it seems a decimal in base64, whose scale the events don't give: write the column's own",
        );
    }
}
