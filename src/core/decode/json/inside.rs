//! JSON inside text.

use std::borrow::Cow;

use jiter::Jiter;

use super::walk::Walk;
use crate::core::decode::wanted::{PlaceId, Wanted};
use crate::core::value::Row;

/// How many texts may lie in each other. Each is read once more than the one around it.
const MAX_TEXT_DEPTH: u8 = 4;

/// Follows the paths that go on from a place into its text. The error completes "text, which".
pub(in crate::core::decode) fn read_inside(
    text: &[u8],
    place: PlaceId,
    wanted: &Wanted,
    row: &mut Row,
) -> Result<(), &'static str> {
    if matches!(text, b"" | b"-") {
        return Ok(());
    } else if row.finds.text_depth == MAX_TEXT_DEPTH {
        return Err("lies inside more than the limit of 4 texts");
    }
    row.finds.text_depth += 1;
    let read = Walk::new(text, wanted, row, &mut Vec::new()).whole(place, false);
    row.finds.text_depth -= 1;
    read.map_err(|_| {
        wanted.unset(place, row);
        "holds no JSON object or array"
    })
}

/// What a JSON string holds, if that is all there is and it may hold objects. Else it stays.
pub fn unquoted(json: &[u8]) -> Cow<'_, [u8]> {
    let mut json = Cow::Borrowed(json);
    for _ in 0..MAX_TEXT_DEPTH {
        if !json.trim_ascii_start().starts_with(b"\"") {
            break;
        }
        let mut parser = Jiter::new(&json);
        let inner = parser.next_str().map(Vec::from).ok().filter(|_| parser.finish().is_ok());
        match inner.as_deref().map(<[u8]>::trim_ascii_start) {
            Some([b'{' | b'[' | b'"', ..]) => json = inner.unwrap_or_default().into(),
            _ => break,
        }
    }
    json
}
