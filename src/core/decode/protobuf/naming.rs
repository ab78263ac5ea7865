//! How each registry's frames name one of a file's messages.

use prost_reflect::{FileDescriptor, MessageDescriptor};

use super::schema::{message_named, outermost};
use crate::core::decode::Undecoded;
use crate::core::decode::cursor::Cursor;
use crate::core::decode::framing::{Frame, MessageName};
use crate::core::value::excerpt;

/// `configured` is the stream's `message`, for a frame that names none.
pub(in crate::core::decode) fn framed_message(
    file: &FileDescriptor,
    frame: &Frame<'_>,
    configured: Option<&str>,
) -> Result<MessageDescriptor, Undecoded> {
    let (found, place) = match frame.message {
        MessageName::First => (message_at(file, &[0]), "at [0]".into()),
        MessageName::Indexes(bytes) => {
            let mut input = Cursor(bytes);
            let indexes = Vec::from_iter(std::iter::from_fn(|| Some(input.count().ok()? as usize)));
            (message_at(file, &indexes), format!("at {indexes:?}"))
        }
        MessageName::Sorted(position) => {
            (sorted_messages(file).into_iter().nth(position as usize), format!("at {position}"))
        }
        MessageName::Unnamed => match configured {
            Some(name) => (message_named(file, name), format!("that alone is named {name:?}")),
            None => (
                outermost(&Vec::from_iter(file.messages())),
                "that holds all the others, and the event names none; set the stream's `message`, or `key_message` for a key".into(),
            ),
        },
        MessageName::Named(name) => (
            by_last_names(file, &String::from_utf8_lossy(name)),
            format!("that alone is named {}", excerpt(name)),
        ),
    };
    found.ok_or_else(|| Undecoded::Bad(format!("{} has no message {place}", frame.id)))
}

/// All of a file's messages, the nested ones too, in the order of their full names.
pub fn sorted_messages(file: &FileDescriptor) -> Vec<MessageDescriptor> {
    let all = file.parent_pool().all_messages();
    let mut own = Vec::from_iter(all.filter(|message| message.parent_file() == *file));
    own.sort_by(|a, b| a.full_name().cmp(b.full_name()));
    own
}

/// A Java class has another package than its message, and a bare name has none. So it is the
/// message that shares the most last names with it, or of several the one that is not nested.
fn by_last_names(file: &FileDescriptor, name: &str) -> Option<MessageDescriptor> {
    let fit = |message: &MessageDescriptor| {
        let pairs = message.full_name().rsplit('.').zip(name.rsplit(['.', '$']));
        (pairs.take_while(|(its, given)| its == given).count(), message.parent_message().is_none())
    };
    let mut all = sorted_messages(file);
    let best = all.iter().map(fit).max().filter(|(shared, _)| *shared > 0)?;
    all.retain(|message| fit(message) == best);
    all.pop().filter(|_| all.is_empty())
}

/// The message that a frame's indexes lead to.
pub fn message_at(file: &FileDescriptor, indexes: &[usize]) -> Option<MessageDescriptor> {
    let (first, nested) = indexes.split_first()?;
    let outer = file.messages().nth(*first)?;
    nested.iter().try_fold(outer, |outer, index| outer.child_messages().nth(*index))
}

/// The inverse of [`message_at`].
pub fn message_indexes(message: &MessageDescriptor) -> Vec<usize> {
    let (mut indexes, position) = match message.parent_message() {
        Some(outer) => {
            (message_indexes(&outer), outer.child_messages().position(|other| other == *message))
        }
        None => (Vec::new(), message.parent_file().messages().position(|other| other == *message)),
    };
    indexes.extend(position);
    indexes
}
