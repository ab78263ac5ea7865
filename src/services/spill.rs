//! Queues of items that need not fit in memory. What does not goes to a file that has no name.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::core::problem::Problem;

const QUEUE_BUFFER_BYTES: usize = 256 << 10;
const ALL_BUFFERS_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Spill {
    file: Option<File>,
    file_bytes: u64,
    queues: BTreeMap<usize, Extents>,
    buffered_bytes: usize,
}

#[derive(Default)]
struct Extents {
    /// Where in the file its items lie, and their length. The buffer's follow them.
    extents: VecDeque<(u64, usize)>,
    buffer: Vec<u8>,
}

impl Spill {
    pub fn push(&mut self, queue: usize, item: &impl Serialize) -> Result<(), Problem> {
        let buffer = &mut self.queues.entry(queue).or_default().buffer;
        let before = buffer.len();
        postcard::to_io(item, &mut *buffer).expect("a vector takes any item");
        self.buffered_bytes += buffer.len() - before;
        match buffer.len() > QUEUE_BUFFER_BYTES {
            _ if self.buffered_bytes > ALL_BUFFERS_BYTES => self.flush(),
            true => self.write(queue).map_err(failure),
            false => Ok(()),
        }
    }

    /// Frees its buffers.
    pub fn flush(&mut self) -> Result<(), Problem> {
        let queues = Vec::from_iter(self.queues.keys().copied());
        queues.into_iter().try_for_each(|queue| self.write(queue)).map_err(failure)
    }

    /// Takes the next few items of a queue, if it has any.
    pub fn pop<T: DeserializeOwned>(&mut self, queue: usize) -> Result<Option<Vec<T>>, Problem> {
        let Some(Extents { extents, buffer }) = self.queues.get_mut(&queue) else {
            return Ok(None);
        };
        let bytes = match extents.pop_front().zip(self.file.as_ref()) {
            Some(((start, length), file)) => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, start).map_err(failure)?;
                bytes
            }
            None => {
                self.buffered_bytes -= buffer.len();
                std::mem::take(buffer)
            }
        };
        let (mut rest, mut items) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            let item;
            (item, rest) =
                postcard::take_from_bytes(rest).map_err(io::Error::other).map_err(failure)?;
            items.push(item);
        }
        Ok((!items.is_empty()).then_some(items))
    }

    fn write(&mut self, queue: usize) -> io::Result<()> {
        let Extents { extents, buffer } = self.queues.entry(queue).or_default();
        let bytes = std::mem::take(buffer);
        if !bytes.is_empty() {
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
            self.file.insert(file).write_all_at(&bytes, self.file_bytes)?;
            extents.push_back((self.file_bytes, bytes.len()));
            self.file_bytes += bytes.len() as u64;
            self.buffered_bytes -= bytes.len();
        }
        Ok(())
    }
}

fn failure(cause: io::Error) -> Problem {
    let folder = std::env::temp_dir();
    Problem::new(format!(
        "what does not fit in memory can't be kept in {}: {cause}",
        folder.display()
    ))
    .help("set TMPDIR to a folder with room, or raise `flush.max_memory`")
}
